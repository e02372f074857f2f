"""Scratch files that carry raw arrays from the tasks of one stage to those of the next.

A spill's columns are each grouped by slot: a range of hashes, a bucket, whatever the next stage divides.
It opens with an index, int64 [slots + 1, columns], of the byte at which each slot starts in each column,
so that a task can fetch its own range of slots and nobody has to hold every spill's index.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dist_rte.data.ranged_file import fetch_each
from dist_rte.storage import Location

HASH_SLOT_BITS = 12
HASH_SLOTS = 2**HASH_SLOT_BITS  # a hash's slot is its highest bits
_SPILLS_AT_ONCE = 8


class SpillColumn(NamedTuple):
    values: np.ndarray
    borders: np.ndarray  # slot `i` is `values[borders[i]:borders[i + 1]]`


def borders_of(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def borders_of_hashes(ascending: np.ndarray) -> np.ndarray:
    """Return where each slot begins among sorted uint64 hashes, and then their number."""
    firsts = np.arange(HASH_SLOTS, dtype=np.uint64) << np.uint64(64 - HASH_SLOT_BITS)
    return np.append(ascending.searchsorted(firsts), len(ascending))


def write_spill(location: Location, *columns: SpillColumn) -> None:
    index = np.stack([column.borders.astype(np.int64) * column.values.itemsize for column in columns], axis=1)
    index += index.nbytes + borders_of([column.values.nbytes for column in columns])[:-1]
    write_arrays(location, index, *(column.values for column in columns))


def read_spills(
    locations: Sequence[Location], slots: range, *dtypes: DTypeLike
) -> Iterator[list[SpillColumn]]:
    """Yield each spill's columns, cut to a range of slots."""

    def read(location: Location) -> list[SpillColumn]:
        entry_bytes = 8 * len(dtypes)
        index = location.read(slots.start * entry_bytes, (slots.stop + 1) * entry_bytes)
        columns = []
        for starts, dtype in zip(
            np.frombuffer(index, np.int64).reshape(-1, len(dtypes)).T, dtypes, strict=True
        ):
            values = np.frombuffer(location.read(int(starts[0]), int(starts[-1])), dtype)
            columns.append(SpillColumn(values, (starts - starts[0]) // values.itemsize))
        return columns

    for first in range(0, len(locations), _SPILLS_AT_ONCE):
        yield from fetch_each(locations[0], read, locations[first : first + _SPILLS_AT_ONCE])


def write_arrays(location: Location, *arrays: np.ndarray) -> None:
    content = np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])
    location.write(content.data, durable=False)


def read_array(location: Location, dtype: DTypeLike) -> np.ndarray:
    return np.frombuffer(location.read(), dtype)


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, but in place and by sorting, which is many times faster than its hash table."""
    keys.sort()
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return keys[is_first]
