"""The one path by which every command reads triples from users' files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from dist_rte.data.forms import parquet, tsv
from dist_rte.data.forms.rows import NAME_COLUMNS, Piece
from dist_rte.data.given import Data, source_of
from dist_rte.data.sources import SourceFile, find_files, split_name
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location


@dataclass(frozen=True)
class _Form:
    read: Callable[[Piece], Iterator[pa.Table]]
    expansion: int  # roughly, the bytes of names that a byte of the file holds


_FORMS = {"tsv": _Form(tsv.read, expansion=1), "parquet": _Form(parquet.read, expansion=3)}


def read_triples(data: Data, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the text columns head, relation and tail of all rows, whatever their label, in input order."""
    for files in find_files(source_of(data)).values():
        for file in files:
            for table in read_piece(_piece(file, 0, file.size)):
                yield table.select(NAME_COLUMNS)


def read_piece(piece: Piece) -> Iterator[pa.Table]:
    """Yield checked, non-empty tables of a few megabytes, with a `label` column if the file has one."""
    return filter(len, _form_of(piece.location).read(piece))


def divide(files: list[SourceFile], share_bytes: int) -> list[list[Piece]]:
    """Cut large files and gather small ones, into shares of about `share_bytes` of names, in input order."""
    shares: list[list[Piece]] = []
    room = 0
    for file in files:
        expansion = _form_of(file.location).expansion
        step = max(1, file.size if split_name(file.location.name).compression else share_bytes // expansion)
        for start in range(0, max(1, file.size), step):
            piece = _piece(file, start, min(start + step, file.size))
            weight = (piece.stop - piece.start) * expansion
            if weight > room or not shares:
                shares.append([])
                room = share_bytes
            shares[-1].append(piece)
            room -= weight
    return shares


def _piece(file: SourceFile, start: int, stop: int) -> Piece:
    return Piece(file.location, file.size, start, stop, split_name(file.location.name).compression)


def _form_of(location: Location) -> _Form:
    return _FORMS[str(split_name(location.name).form)]
