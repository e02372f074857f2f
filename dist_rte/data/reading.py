"""Read users' triples, queries and names as Arrow tables. Every command reads through this module."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from dist_rte.data.forms import delimited, json_lines, memory, obo, openke, parquet, rdf
from dist_rte.data.forms.piece import Content, Piece, SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport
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
    """A file format's reader, and what is needed to divide its files among tasks."""

    read: Callable[[Piece, ReadReport], Iterator[pa.Table]]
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
    CHECKED_COPY: _Form(lambda piece, _: parquet.read(piece, ReadReport()), expansion=3),
}
_TABLE_FORMS = ("tsv", "csv", "parquet", "jsonl")


def read_triples(data: Data, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the text columns head, relation and tail of all rows, whatever their label, in input order."""
    report = ReadReport()
    splits = read_splits(source_of(data), reading or ReadingSettings(), report)
    for table in _reported(chain.from_iterable(splits.values()), report):
        yield table.select(NAME_COLUMNS)
    if report.literals:
        logger.warning("Left out %s triples whose tail is a literal", f"{report.literals:,}")


def read_queries(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the columns head, relation and tail of files of queries. A query's unknown part is null."""
    return _read_table(source, reading or ReadingSettings(), "queries")


def read_names(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the column `name` of files of names, which have a column called so or only one column."""
    return _read_table(source, reading or ReadingSettings(), "names")


def _read_table(source: Location, reading: ReadingSettings, content: Content) -> Iterator[pa.Table]:
    """Yield the rows of files of queries or of names, in input order. They must be in a tabular format."""
    report, files = ReadReport(), list(chain.from_iterable(find_files(source, reading).values()))
    for file in files:
        if file.form not in _TABLE_FORMS:
            raise InputError(f"{file.location} cannot hold {content}: give TSV, CSV, JSON Lines or Parquet")
    pieces = (Piece.whole(file, reading, content) for file in files)
    yield from _reported((table for piece in pieces for table in read_piece(piece, report)), report)


def read_splits(
    source: Source, reading: ReadingSettings, report: ReadReport
) -> dict[str, Iterator[pa.Table]]:
    """For each split, an iterator that reads its tables of triples when they are asked for."""
    if isinstance(source, Gathered):
        is_split = len(source.splits) > 1
        return {
            split: _read_part(part, f"the {split} data" if is_split else source.name, reading, report)
            for split, part in source.splits.items()
        }
    return {
        split: _read_files(files, reading, report) for split, files in find_files(source, reading).items()
    }


def read_piece(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield checked, non-empty tables of a few megabytes, with a `label` column if the file has one."""
    return filter(len, _FORMS[piece.file.form].read(piece, report))


def divide(files: list[SourceFile], share_bytes: int, reading: ReadingSettings) -> list[list[Piece]]:
    """Group the files into the pieces that each task reads, about `share_bytes` of names, in input order.

    Large files are cut into several pieces if their format allows it, and small files share a task.
    """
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


def _reported(tables: Iterator[pa.Table], report: ReadReport) -> Iterator[pa.Table]:
    """Yield the tables, and log the roles of each new set of columns, and at the end any skipped rows."""
    logged = 0
    for table in tables:
        log_layouts(islice(report.layouts.values(), logged, None))
        logged = len(report.layouts)
        yield table
    report.warn()


def _can_cut(file: SourceFile, reading: ReadingSettings) -> bool:
    """Whether several tasks can each read a byte range of the file."""
    is_plain = not (file.compression or reading.encoding)
    return file.form in ("parquet", CHECKED_COPY) or (_FORMS[file.form].has_a_row_a_line and is_plain)


def _read_part(part: object, origin: str, reading: ReadingSettings, report: ReadReport) -> Iterator[pa.Table]:
    """Read one split, given as triples in memory or as the location of its files."""
    if not isinstance(part, Location):
        return filter(len, memory.read(part, origin, reading, report))
    splits = find_files(part, reading)
    if len(splits) > 1:
        raise InputError(f"{part} is given as {origin}, but has splits of its own")
    return _read_files(splits["train"], reading, report)


def _read_files(files: list[SourceFile], reading: ReadingSettings, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the tables of one whole file after another."""
    for file in files:
        yield from read_piece(Piece.whole(file, reading), report)
