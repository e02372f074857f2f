"""A table of a prepared graph: checksummed Parquet files whose rows are numbered through."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from dist_rte.data.ranged_file import RangedFile, fetch_each
from dist_rte.errors import DamagedError
from dist_rte.storage import Location
from dist_rte.storage.documents import Record

Result = TypeVar("Result")

_ROWS_PER_REQUEST = 2**19


class StoredFile(Record):
    """Parquet's page checksums do not cover the footer, so it has one of its own."""

    name: str = Field(pattern=r"^[a-z_]+-\d+\.parquet$")
    rows: int
    bytes: int
    crc32: int
    footer_bytes: int
    footer_crc32: int


def write_table(location: Location, table: pa.Table, borders: Sequence[int] = ()) -> StoredFile:
    """Write one file, starting a new row group at each of `borders`."""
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
    location = folder / file.name
    with _reporting_damage(location):
        return _verified(location.read(), file.crc32)


def read_table(folder: Location, file: StoredFile) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(read_file(folder, file)), pre_buffer=False).read(use_threads=False)


class _Group(NamedTuple):
    file: StoredFile
    footer: pq.FileMetaData
    position: int

    @property
    def metadata(self) -> pq.RowGroupMetaData:
        return self.footer.row_group(self.position)


class StoredTable:
    """Reads chosen row groups, from any thread. It fetches the footers when it is made."""

    def __init__(self, folder: Location, files: Sequence[StoredFile]) -> None:
        self._folder = folder
        footers = fetch_each(folder, self._read_footer, files)
        self._groups = [
            _Group(file, footer, position)
            for file, footer in zip(files, footers, strict=True)
            for position in range(footer.num_row_groups)
        ]
        self.borders = np.cumsum([0, *(group.metadata.num_rows for group in self._groups)])

    def value_ranges(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value in each row group, as uint64."""
        statistics = [group.metadata.column(column).statistics for group in self._groups]
        lows, highs = [each.min for each in statistics], [each.max for each in statistics]
        return np.array(lows, np.uint64), np.array(highs, np.uint64)

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.borders, rows, side="right") - 1

    def visit(
        self, groups: np.ndarray, columns: Sequence[str], visitor: Callable[[range, pa.Table], Result]
    ) -> list[Result]:
        """Call `visitor` on each run of neighbours among the sorted `groups`, with the run's rows."""
        return fetch_each(
            self._folder, lambda run: visitor(run, self._read(run, columns)), self._runs(groups)
        )

    def _runs(self, groups: np.ndarray) -> list[range]:
        runs: list[range] = []
        for group in groups.tolist():
            follows = runs and runs[-1].stop == group and self._groups[group].position > 0
            if follows and self.borders[group + 1] - self.borders[runs[-1].start] <= _ROWS_PER_REQUEST:
                runs[-1] = range(runs[-1].start, group + 1)
            else:
                runs.append(range(group, group + 1))
        return runs

    def _read(self, run: range, columns: Sequence[str]) -> pa.Table:
        first, last = self._groups[run[0]], self._groups[run[-1]]
        location = self._folder / first.file.name
        opening, closing = first.metadata.column(0), last.metadata.column(last.footer.num_columns - 1)
        with _reporting_damage(location):
            source = RangedFile(location, first.file.bytes)
            source.fetch(opening.data_page_offset, closing.data_page_offset + closing.total_compressed_size)
            file = pq.ParquetFile(
                source, metadata=first.footer, pre_buffer=False, page_checksum_verification=True
            )
            table = file.read_row_groups(range(first.position, last.position + 1), columns, use_threads=False)
            if len(table) != self.borders[run.stop] - self.borders[run.start]:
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
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip()
        raise DamagedError(
            f"{location} is damaged ({cause}): delete the prepared folder, and run again"
        ) from None
