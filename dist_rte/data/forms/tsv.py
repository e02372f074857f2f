"""Tab-separated text without quoting: every character between two tabs is part of the name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.lines import line_number, read_lines
from dist_rte.data.forms.rows import (
    NAME_COLUMNS,
    Piece,
    RowError,
    as_text,
    checked_rows,
    find_columns,
    refuse_any,
    role_of,
)
from dist_rte.errors import InputError

_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class _Shape:
    """What the top of a file says about its rows."""

    columns: dict[str, int]
    width: int
    first_byte: int = 0  # of the first line below the header


def read(piece: Piece) -> Iterator[pa.Table]:
    shape = _find_shape(piece)
    for offset, lines in read_lines(piece):
        skipped = 0
        if offset < shape.first_byte:
            skipped = int(np.searchsorted(_line_starts(offset, lines), shape.first_byte))
        try:
            yield _parse(_trimmed(lines[skipped:]), shape)
        except RowError as error:
            raise _located(piece, offset, skipped + error.index, error) from None


def _trimmed(lines: pa.BinaryArray) -> pa.StringArray:
    """Drop line endings and trailing separators, and byte-order marks, which `cat` leaves in mid-file."""
    text = pc.ascii_rtrim(as_text(lines), "\t\r\n")
    if pc.starts_with(text, _BYTE_ORDER_MARK).true_count:
        return pc.utf8_ltrim(text, _BYTE_ORDER_MARK)
    return text


def _parse(lines: pa.StringArray, shape: _Shape) -> pa.Table:
    fields = pc.split_pattern(lines, "\t")
    starts, widths = fields.offsets.to_numpy()[:-1], fields.value_lengths().to_numpy()
    is_blank = pc.or_(pc.equal(pc.binary_length(lines), 0), pc.ascii_is_space(lines))
    kept = np.flatnonzero(~is_blank.to_numpy(zero_copy_only=False))
    starts, widths = starts[kept], widths[kept]
    try:
        misfits = np.flatnonzero((widths <= max(shape.columns.values())) | (widths > shape.width))
        if len(misfits):
            index = int(misfits[0])
            raise RowError(index, _misfit_cause(lines[kept[index]].as_py(), shape))
        return checked_rows({role: fields.values.take(starts + at) for role, at in shape.columns.items()})
    except RowError as error:
        raise RowError(int(kept[error.index]), str(error)) from None


def _misfit_cause(line: str, shape: _Shape) -> str:
    roles = ", ".join(sorted(shape.columns, key=shape.columns.__getitem__))
    found = line.count("\t") + 1
    return f"expected {shape.width} fields separated by tabs ({roles}), but found {found}: {line!r:.80}"


def _find_shape(piece: Piece) -> _Shape:
    """The first row of three fields or more decides: it is a header, below any title, or the first triple."""
    for offset, lines in read_lines(replace(piece, start=0, stop=piece.size)):
        try:
            text = _trimmed(lines)
            refuse_any(
                pc.match_substring(text[:1], "\r"), "lines must end in LF or CRLF, but not in CR alone"
            )
            index = pc.index(pc.greater(pc.count_substring(text, "\t"), 1), True).as_py()
        except RowError as error:
            raise _located(piece, offset, error.index, error) from None
        if index >= 0:
            try:
                return _shape_of(text[index].as_py().split("\t"), int(_line_starts(offset, lines)[index + 1]))
            except RowError as error:
                raise _located(piece, offset, index, error) from None
        if pc.match_substring_regex(text, r"\S").true_count:
            break
    return _shape_of(["", "", ""], 0)


def _shape_of(fields: list[str], next_line: int) -> _Shape:
    if columns := find_columns(fields):
        if fields[columns["head"]].startswith('"'):
            raise RowError(
                0, "the header is quoted, but quotes in TSV are part of a name: save it without them"
            )
        return _Shape(columns, len(fields), first_byte=next_line)
    if len({role_of(field) for field in fields if len(field) > 1} & set(NAME_COLUMNS)) > 1:
        raise RowError(0, "this may be a header or a triple: begin with the header head, relation, tail")
    roles = (*NAME_COLUMNS, "label")[: len(fields)]
    return _Shape({role: at for at, role in enumerate(roles)}, len(roles))


def _line_starts(offset: int, lines: pa.BinaryArray) -> np.ndarray:
    return np.cumsum(np.concatenate([[offset], pc.binary_length(lines).to_numpy()]))


def _located(piece: Piece, offset: int, index: int, error: RowError) -> InputError:
    return InputError(f"{piece.location}, line {line_number(piece, offset) + index}: {error}")
