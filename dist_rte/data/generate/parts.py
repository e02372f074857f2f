"""What the graph generators share: checks of their settings, and writing a graph as Parquet parts."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.listing import UNFINISHED_MARKER
from dist_rte.errors import InputError
from dist_rte.storage import Location


def write_parts(out: Location, tables: Iterable[pa.Table]) -> int:
    """Write each table as a Parquet file in the empty folder `out`, and return the number of rows.

    A marker file lies in the folder until the last part is written, so that nothing reads half a graph.
    """
    if out.exists() and (out.children() or out.details()["type"] != "directory"):
        raise InputError(f"{out} is not empty: choose a new folder")
    marker = out / UNFINISHED_MARKER
    marker.write(b"This graph is still being generated, or its generator was interrupted.\n")
    rows = 0
    for number, table in enumerate(tables):
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, use_dictionary=["relation"], write_statistics=False)
        (out / f"part-{number:06}.parquet").write(memoryview(sink.getvalue()))
        rows += len(table)
    marker.remove()
    return rows


def generator_for(seed: int) -> np.random.Generator:
    """Return a NumPy random generator for any integer seed, even a negative one."""
    return np.random.default_rng(seed % 2**64)


def require_between(setting: str, value: int, least: int, most: int) -> None:
    """Raise an InputError that names the setting unless `least <= value <= most`."""
    if not least <= value <= most:
        raise InputError(f"{setting} must be between {least:,} and {most:,}, but is {value:,}")
