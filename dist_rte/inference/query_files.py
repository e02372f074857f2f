"""Files of queries and of names, which unlike files of triples have blanks or a single column."""

from collections.abc import Iterator

import pyarrow as pa

from dist_rte.data.reading import read_table
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location


def read_queries(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the columns head, relation and tail, which are null where a query has a blank."""
    return read_table(source, reading or ReadingSettings(), "queries")


def read_names(source: Location, reading: ReadingSettings | None = None) -> Iterator[pa.Table]:
    """Yield the column `name`, from a table that has such a column or only one."""
    return read_table(source, reading or ReadingSettings(), "names")
