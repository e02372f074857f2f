"""What the stages of `prepare` share: an executor, a memory budget, and scratch files called spills.

A spill carries raw arrays from the tasks of one stage to those of the next. Each of its columns is grouped by
slot, which is the unit that the next stage divides among its tasks: a range of hashes, or a bucket. A spill
begins with an index, int64 [slots + 1, columns], of the byte at which each slot starts in each column. A task
can thus fetch only its own slots, and no process has to hold every spill's index.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from dist_rte.data.manifest import StoredFile
from dist_rte.data.ranged_file import fetch_each
from dist_rte.data.tables import write_table
from dist_rte.executor import Executor, Result, Task
from dist_rte.storage import Location

HASH_SLOT_BITS = 12
HASH_SLOTS = 2**HASH_SLOT_BITS  # a hash's slot is its highest bits

_SPILLS_AT_ONCE = 8
_LEAST_TASK_MB = 64  # Smaller tasks would spend their time on requests, so fewer run at once instead.
_MOST_TASK_MB = 1024  # Larger ones are no faster, and Arrow's text arrays end at 2 GB.
_WORTH_SHARING_BYTES = 2**24


@dataclass(frozen=True)
class Workspace:
    """The folder that a graph is prepared in, the executor of the tasks, and each machine's memory budget."""

    folder: Location
    executor: Executor
    memory_mb: int

    @property
    def spills(self) -> Location:
        """The folder of scratch files, which is deleted before the graph is committed."""
        return self.folder / "spills"

    @property
    def tasks_at_once(self) -> int:
        """The number of tasks that may run together within the memory budget."""
        return max(1, min(self.executor.slots, self.memory_mb // _LEAST_TASK_MB))

    @property
    def task_bytes(self) -> int:
        """The memory that one task may use."""
        return min(self.memory_mb // self.tasks_at_once, _MOST_TASK_MB) * 2**20

    def store(self, name: str, table: pa.Table, replacing: Sequence[StoredFile] = ()) -> list[StoredFile]:
        """Write a table of the graph as one file, or as none if it is empty, and return the files.

        The files in `replacing` are deleted first.
        """
        for file in replacing:
            (self.folder / file.name).remove()
        return [write_table(self.folder / f"{name}-00000.parquet", table)] if len(table) else []

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Yield `function(task)` for each task in order, running no more at once than memory allows."""
        wave = self.tasks_at_once if self.tasks_at_once < self.executor.slots else max(1, len(tasks))
        for first in range(0, len(tasks), wave):
            yield from self.executor.map(function, tasks[first : first + wave])

    def even_share(self, total_bytes: int) -> int:
        """Return the memory per task that divides `total_bytes` of work evenly, within the budget."""
        waves = max(1, -(-total_bytes // (self.task_bytes * self.tasks_at_once)))
        share = -(-total_bytes // (waves * self.tasks_at_once))
        return min(self.task_bytes, max(share, _WORTH_SHARING_BYTES))

    def divide(self, costs: np.ndarray, longest: int | None = None) -> list[range]:
        """Return consecutive ranges of slots, one for each task, given the bytes of memory for each slot.

        A range has at most `longest` slots, and at least one, even if that one exceeds the budget.
        """
        totals = np.concatenate([[0], np.cumsum(costs)])
        share = self.even_share(int(totals[-1]))
        ranges, start = [], 0
        while start < len(costs):
            balanced = np.searchsorted(totals, totals[start] + share)
            affordable = np.searchsorted(totals, totals[start] + self.task_bytes, side="right") - 1
            stop = max(start + 1, min(int(balanced), int(affordable), start + (longest or len(costs))))
            ranges.append(range(start, stop))
            start = stop
        return ranges


class SpillColumn(NamedTuple):
    """One array of a spill (a scratch file), whose values are grouped by slot."""

    values: np.ndarray
    borders: np.ndarray  # slot `i` is `values[borders[i]:borders[i + 1]]`


def borders_of(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return where each of consecutive groups of these sizes begins, and then their total."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def hash_slots(hashes: np.ndarray) -> np.ndarray:
    """Return the slot of each uint64 hash, which is its highest bits."""
    return (hashes >> (64 - HASH_SLOT_BITS)).astype(np.uint16)


def borders_of_hashes(ascending: np.ndarray) -> np.ndarray:
    """Return where each hash slot begins among sorted uint64 hashes, and then the number of hashes."""
    firsts = np.arange(HASH_SLOTS, dtype=np.uint64) << np.uint64(64 - HASH_SLOT_BITS)
    return np.append(ascending.searchsorted(firsts), len(ascending))


def write_spill(location: Location, *columns: SpillColumn) -> None:
    """Write columns with the same slots to a scratch file, from which any range of slots can be read."""
    index = np.stack([column.borders.astype(np.int64) * column.values.itemsize for column in columns], axis=1)
    index += index.nbytes + borders_of([column.values.nbytes for column in columns])[:-1]
    write_arrays(location, index, *(column.values for column in columns))


def read_spills(
    locations: Sequence[Location], slots: range, *dtypes: DTypeLike
) -> Iterator[list[SpillColumn]]:
    """Yield the columns of each scratch file, cut to a range of slots. `dtypes` has each column's type."""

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
    """Write the raw bytes of arrays, one after another, to a scratch file."""
    content = np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])
    location.write(content.data, durable=False)


def read_array(location: Location, dtype: DTypeLike) -> np.ndarray:
    """Return the whole of a scratch file as one read-only array of this type."""
    return np.frombuffer(location.read(), dtype)


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    """Sort `keys` in place, and return the distinct ones. It is many times faster than `np.unique`."""
    keys.sort()
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return keys[is_first]
