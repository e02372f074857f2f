"""The tables of a prepared graph. Each is several checksummed Parquet files, read as one."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.manifest import StoredFile
from dist_rte.data.ranged_file import RangedFile, fetch_each
from dist_rte.errors import DamagedError
from dist_rte.storage import Location

Result = TypeVar("Result")

_ROWS_PER_REQUEST = 2**19


def write_table(location: Location, table: pa.Table, borders: Sequence[int] = ()) -> StoredFile:
    """Write a table as one Parquet file, with a new row group at each of `borders`, and describe the file."""
    integers = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=False,
        column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        compression={name: "none" if name in integers else "zstd" for name in table.column_names},
        write_statistics=integers,
        write_page_checksum=True,
    ) as writer:
        for start, stop in pairwise(sorted({0, *borders, len(table)})):
            writer.write_table(table[start:stop], row_group_size=stop - start)
    content = memoryview(sink.getvalue())
    location.write(content)
    footer = content[-8 - int.from_bytes(content[-8:-4], "little") :]
    return StoredFile(
        name=location.name,
        rows=len(table),
        bytes=len(content),
        crc32=zlib.crc32(content),
        footer_bytes=len(footer),
        footer_crc32=zlib.crc32(footer),
    )


def read_file(folder: Location, file: StoredFile) -> bytes:
    """Return the bytes of a stored file. Raise a DamagedError if it is missing or its checksum differs."""
    location = folder / file.name
    with _reporting_damage(location):
        return _verified(location.read(), file.crc32)


def read_table(folder: Location, file: StoredFile) -> pa.Table:
    """Return all rows of a stored Parquet file, after verifying its checksum."""
    return pq.ParquetFile(pa.BufferReader(read_file(folder, file)), pre_buffer=False).read(use_threads=False)


class _RowGroup(NamedTuple):
    file: StoredFile
    footer: pq.FileMetaData
    position: int

    @property
    def metadata(self) -> pq.RowGroupMetaData:
        return self.footer.row_group(self.position)


class StoredTable:
    """Reads chosen row groups of a table that is stored as several Parquet files, from any thread.

    Row groups and rows are numbered through all the files, and `borders` has each group's first row and then
    the total. The files' footers are fetched when the object is made.
    """

    def __init__(self, folder: Location, files: Sequence[StoredFile]) -> None:
        self._folder = folder
        self._footers = fetch_each(folder, self._read_footer, files)
        self._groups = [
            _RowGroup(file, footer, position)
            for file, footer in zip(files, self._footers, strict=True)
            for position in range(footer.num_row_groups)
        ]
        self.borders = np.cumsum([0, *(group.metadata.num_rows for group in self._groups)])

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the table's columns. The table must have a file."""
        return self._footers[0].schema.to_arrow_schema()

    def read_rows(self, rows: range, columns: Sequence[str]) -> pa.Table:
        """Return the named columns of consecutive rows, reading only the row groups that have them."""
        if not rows:
            return self.schema.empty_table().select(columns)
        first, last = self.groups_of(np.array([rows[0], rows[-1]]))
        parts = self.visit(np.arange(first, last + 1), columns, lambda _, part: part)
        return pa.concat_tables(parts).slice(rows.start - self.borders[first], len(rows))

    def value_ranges(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest value that an integer column has in each row group, as uint64."""
        statistics = [group.metadata.column(column).statistics for group in self._groups]
        lows, highs = [each.min for each in statistics], [each.max for each in statistics]
        return np.array(lows, np.uint64), np.array(highs, np.uint64)

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of the row group that holds each of these rows."""
        return np.searchsorted(self.borders, rows, side="right") - 1

    def visit(
        self, groups: np.ndarray, columns: Sequence[str], visitor: Callable[[range, pa.Table], Result]
    ) -> list[Result]:
        """Read `columns` of the sorted row `groups`, and return what `visitor` returns for each batch.

        Neighbouring groups are read in one request. `visitor` gets their range and their rows, and may be
        called from several threads at once.
        """
        return fetch_each(
            self._folder, lambda batch: visitor(batch, self._read(batch, columns)), self._batches(groups)
        )

    def _batches(self, groups: np.ndarray) -> list[range]:
        """Return the sorted `groups` as ranges of neighbours in one file, each read in one request."""
        batches: list[range] = []
        for group in groups.tolist():
            follows = batches and batches[-1].stop == group and self._groups[group].position > 0
            if follows and self.borders[group + 1] - self.borders[batches[-1].start] <= _ROWS_PER_REQUEST:
                batches[-1] = range(batches[-1].start, group + 1)
            else:
                batches.append(range(group, group + 1))
        return batches

    def _read(self, batch: range, columns: Sequence[str]) -> pa.Table:
        first, last = self._groups[batch[0]], self._groups[batch[-1]]
        location = self._folder / first.file.name
        opening, closing = first.metadata.column(0), last.metadata.column(last.footer.num_columns - 1)
        with _reporting_damage(location):
            source = RangedFile(location, first.file.bytes)
            source.fetch(opening.data_page_offset, closing.data_page_offset + closing.total_compressed_size)
            file = pq.ParquetFile(
                source, metadata=first.footer, pre_buffer=False, page_checksum_verification=True
            )
            table = file.read_row_groups(range(first.position, last.position + 1), columns, use_threads=False)
            if len(table) != self.borders[batch.stop] - self.borders[batch.start]:
                raise OSError("rows are missing")
            return table

    def _read_footer(self, file: StoredFile) -> pq.FileMetaData:
        location = self._folder / file.name
        with _reporting_damage(location):
            source = RangedFile(location, file.bytes)
            source.seek(file.bytes - file.footer_bytes)
            footer = _verified(source.read(), file.footer_crc32)
            return pq.read_metadata(pa.BufferReader(footer))


def _verified(content: bytes, crc32: int) -> bytes:
    if zlib.crc32(content) != crc32:
        raise OSError("its checksum differs")
    return content


@contextmanager
def _reporting_damage(location: Location) -> Iterator[None]:
    """Turn an error from reading or decoding the file at `location` into a DamagedError with advice."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip()
        raise DamagedError(
            f"{location} is damaged ({cause}): delete the prepared folder, and run again"
        ) from None
