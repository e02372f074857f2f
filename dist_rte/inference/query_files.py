"""Files of queries and of names, which unlike files of triples have blanks or a single column."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.forms.columns import role_of
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.ranged_file import RangedFile
from dist_rte.data.sources import find_files
from dist_rte.errors import InputError
from dist_rte.inference.columns import as_column, side_by_side
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

_BUFFER_BYTES = 1 << 20


def read_queries(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Head, relation and tail, from Parquet that has at least two of them by their usual names."""

    def choose(names: Sequence[str]) -> dict[str, str] | None:
        found = {role: [name for name in names if role_of(name) == role] for role in NAME_COLUMNS}
        chosen = {role: role if role in rivals else rivals[0] for role, rivals in found.items() if rivals}
        is_clear = all(role in rivals or len(rivals) < 2 for role, rivals in found.items())
        return chosen if is_clear and len(chosen) >= 2 else None

    for columns in _read(source, choose, "one column each for two or three of head, relation and tail"):
        yield side_by_side(dict.fromkeys(NAME_COLUMNS) | columns)


def read_names(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """The column `name`: from text with a name on each line, or from Parquet."""
    if source.name.lower().endswith((".txt", ".tsv")):
        try:
            lines = source.read().decode("utf-8-sig").replace("\r\n", "\n").split("\n")
        except (FileNotFoundError, IsADirectoryError, UnicodeError) as error:
            raise InputError(f"cannot read {source} as UTF-8 text: {error}") from None
        yield pa.table({"name": as_column(filter(None, lines))})
        return

    def choose(names: Sequence[str]) -> dict[str, str] | None:
        return {"name": "name"} if "name" in names else {"name": names[0]} if len(names) == 1 else None

    yield from map(pa.table, _read(source, choose, "a column called name, or only one column"))


def _read(
    source: Location, choose: Callable[[Sequence[str]], dict[str, str] | None], needed: str
) -> Iterator[dict[str, pa.ChunkedArray]]:
    for file in (file for files in find_files(source).values() for file in files):
        try:
            parquet = pq.ParquetFile(
                RangedFile(file.location, file.size), buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            if (chosen := choose(names := parquet.schema_arrow.names)) is None:
                raise InputError(f"{file.location} needs {needed}, but has: {', '.join(names)}")
            for batch in parquet.iter_batches(columns=list(chosen.values()), use_threads=False):
                batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
                yield {role: as_column(batch[name]) for role, name in chosen.items()}
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {file.location} as Parquet: {error}") from None
