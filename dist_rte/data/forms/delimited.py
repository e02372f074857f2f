"""TSV, in which every character between two tabs is part of the name, and CSV, which has quotes."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.lines import decode, is_blank, read_lines
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.quoting import MISQUOTED, has_quotes, join_rows, split_quoted, without_empty_ends
from dist_rte.data.forms.rows import Sieve, Tally
from dist_rte.data.forms.shape import SEPARATORS, Shape, find_shape

logger = logging.getLogger(__name__)


def read(piece: Piece, tally: Tally) -> Iterator[pa.Table]:
    shape = find_shape(piece)
    if piece.start == 0:
        tally.title_lines += shape.title_lines
        if shape.header_lookalike:
            logger.warning(
                "%s begins with %.80r, which is read as a triple. If it is a header, give --header yes",
                *(piece.location, shape.header_lookalike),
            )
    for values, sieve in read_fields(piece, shape, tally):
        if shape.header and _holds(values, shape.header, shape.columns.positions):
            logger.warning("%s has its header again further down, where it is a triple", piece.location)
        yield shape.columns.checked(values, sieve)


def _holds(values: dict[str, pa.StringArray], row: list[str], positions: dict[str, int]) -> bool:
    heads = pc.equal(values["head"], row[positions["head"]]) if "head" in positions else None
    return bool(heads and heads.true_count) and all(
        pc.equal(values[role].filter(heads), row[at]).true_count for role, at in positions.items()
    )


def read_fields(
    piece: Piece, shape: Shape, tally: Tally
) -> Iterator[tuple[dict[str, pa.StringArray], Sieve]]:
    """Yield the fields at the shape's positions, with a sieve that has marked the rows that lack them."""
    blocks = (
        block.below(int(np.searchsorted(block.borders, shape.first_byte - block.offset)))
        if block.offset < shape.first_byte
        else block
        for block in read_lines(piece)
        if block.offset + len(block.content) > shape.first_byte
    )
    marked = (
        join_rows(blocks, SEPARATORS[shape.separator]) if shape.is_quoted else ((it, None) for it in blocks)
    )
    for block, is_misquoted in marked:
        rows, sieve = decode(block, piece, tally)
        if is_misquoted is not None:
            sieve.refuse(is_misquoted, MISQUOTED)
        yield _split(rows, shape, sieve), sieve


def _split(rows: pa.StringArray, shape: Shape, sieve: Sieve) -> dict[str, pa.StringArray]:
    separator, positions = SEPARATORS[shape.separator], shape.columns.positions
    rows = pc.ascii_trim_whitespace(rows) if separator == " " else pc.ascii_rtrim(rows, separator + "\r\n")
    if shape.is_quoted and has_quotes(rows):
        rows = without_empty_ends(rows, separator)
        sieve.ignore(is_blank(rows))
        readable = pc.if_else(sieve.is_out, "-", rows) if sieve.is_out.any() else rows
        widths, values = split_quoted(readable, separator, shape.width, positions)
    else:
        sieve.ignore(is_blank(rows))
        fields = pc.ascii_split_whitespace(rows) if separator == " " else pc.split_pattern(rows, separator)
        starts, widths = fields.offsets.to_numpy()[:-1], fields.value_lengths().to_numpy()
        values = {
            role: fields.values.take(starts + np.minimum(at, widths - 1)) for role, at in positions.items()
        }

    def misfit(index: int) -> str:
        roles = ", ".join(sorted(positions, key=positions.__getitem__))
        advice = ". If something else separates them, give --separator" if widths[index] == 1 else ""
        if widths[index] > shape.width and not shape.first_byte:
            advice = ". If the file has a header, give its names as --columns HEAD,RELATION,TAIL"
        return (
            f"expected {shape.width} fields separated by {shape.separator}s ({roles}), "
            f"but found {widths[index]}: {rows[index].as_py()!r:.80}{advice}"
        )

    sieve.refuse((widths <= max(positions.values())) | (widths > shape.width), misfit)
    return values
