"""The one path by which every command reads users' triples."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from dist_rte.data.forms import delimited, json_lines, memory, obo, openke, parquet, rdf
from dist_rte.data.forms.piece import Content, Piece, SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS, Tally
from dist_rte.data.given import Data, Gathered, Source, source_of
from dist_rte.data.plausibility import log_layouts
from dist_rte.data.sources import find_files
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

CHECKED_COPY = "copy"  # the form of Parquet files that hold rows which were read before


@dataclass(frozen=True)
class _Form:
    read: Callable[[Piece, Tally], Iterator[pa.Table]]
    has_a_row_a_line: bool = False
    expansion: int = 1  # roughly, the bytes of names that a byte of the file holds


_FORMS = {
    "tsv": _Form(delimited.read, has_a_row_a_line=True),
    "csv": _Form(delimited.read),
    "parquet": _Form(parquet.read, expansion=3),
    "jsonl": _Form(json_lines.read, has_a_row_a_line=True),
    "ntriples": _Form(rdf.read_statements, has_a_row_a_line=True),
    "nquads": _Form(rdf.read_statements, has_a_row_a_line=True),
    "turtle": _Form(rdf.read_document),
    "rdfxml": _Form(rdf.read_document),
    "obo": _Form(obo.read),
    "openke": _Form(openke.read),
    # These are our own files, so their layout is not one to report or to doubt.
    CHECKED_COPY: _Form(lambda piece, _: parquet.read(piece, Tally()), expansion=3),
}
_TABLE_FORMS = ("tsv", "csv", "parquet", "jsonl")


def read_triples(data: Data, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the text columns head, relation and tail of all rows, whatever their label, in input order."""
    tally = Tally()
    splits = read_splits(source_of(data), reading or ReadingSettings(), tally)
    for table in _reported(chain.from_iterable(splits.values()), tally):
        yield table.select(NAME_COLUMNS)
    if tally.literals:
        logger.warning("Left out %s triples whose tail is a literal", f"{tally.literals:,}")


def read_table(source: Location, reading: ReadingSettings, content: Content) -> Iterator[pa.Table]:
    """Yield the rows of files of queries or of names, in input order."""
    tally, files = Tally(), list(chain.from_iterable(find_files(source, reading).values()))
    for file in files:
        if file.form not in _TABLE_FORMS:
            raise InputError(f"{file.location} cannot hold {content}: give TSV, CSV, JSON Lines or Parquet")
    pieces = (Piece.whole(file, reading, content) for file in files)
    yield from _reported((table for piece in pieces for table in read_piece(piece, tally)), tally)


def read_splits(source: Source, reading: ReadingSettings, tally: Tally) -> dict[str, Iterator[pa.Table]]:
    """Each split's tables, which are read as they are asked for."""
    if isinstance(source, Gathered):
        is_split = len(source.splits) > 1
        return {
            split: _read_part(part, f"the {split} data" if is_split else source.name, reading, tally)
            for split, part in source.splits.items()
        }
    return {split: _read_files(files, reading, tally) for split, files in find_files(source, reading).items()}


def read_piece(piece: Piece, tally: Tally) -> Iterator[pa.Table]:
    """Yield checked, non-empty tables of a few megabytes, with a `label` column if the file has one."""
    return filter(len, _FORMS[piece.file.form].read(piece, tally))


def divide(files: list[SourceFile], share_bytes: int, reading: ReadingSettings) -> list[list[Piece]]:
    """Cut large files and gather small ones, into shares of about `share_bytes` of names, in input order."""
    shares: list[list[Piece]] = []
    room = 0
    for file in files:
        expansion = _FORMS[file.form].expansion
        step = max(1, share_bytes // expansion if _can_cut(file, reading) else file.size)
        for start in range(0, max(1, file.size), step):
            piece = Piece(file, start, min(start + step, file.size), reading)
            weight = (piece.stop - piece.start) * expansion
            if weight > room or not shares:
                shares.append([])
                room = share_bytes
            shares[-1].append(piece)
            room -= weight
    return shares


def _reported(tables: Iterator[pa.Table], tally: Tally) -> Iterator[pa.Table]:
    """The same tables. Each new layout is logged before its rows, and the bad rows at the end."""
    logged = 0
    for table in tables:
        log_layouts(islice(tally.layouts.values(), logged, None))
        logged = len(tally.layouts)
        yield table
    tally.warn()


def _can_cut(file: SourceFile, reading: ReadingSettings) -> bool:
    is_plain = not (file.compression or reading.encoding)
    return file.form in ("parquet", CHECKED_COPY) or (_FORMS[file.form].has_a_row_a_line and is_plain)


def _read_part(part: object, origin: str, reading: ReadingSettings, tally: Tally) -> Iterator[pa.Table]:
    if not isinstance(part, Location):
        return filter(len, memory.read(part, origin, reading, tally))
    splits = find_files(part, reading)
    if len(splits) > 1:
        raise InputError(f"{part} is given as {origin}, but has splits of its own")
    return _read_files(splits["train"], reading, tally)


def _read_files(files: list[SourceFile], reading: ReadingSettings, tally: Tally) -> Iterator[pa.Table]:
    for file in files:
        yield from read_piece(Piece.whole(file, reading), tally)
