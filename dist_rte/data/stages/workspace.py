"""Where the stages write, what runs their tasks, and how much memory a task may take."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dist_rte.data.tables import StoredFile, write_table
from dist_rte.executor import Executor
from dist_rte.storage import Location

Task = TypeVar("Task")
Result = TypeVar("Result")

_LEAST_TASK_MB = 64  # Smaller tasks would spend their time on requests, so fewer run at once instead.
_MOST_TASK_MB = 1024  # Larger ones are no faster, and Arrow's text arrays end at 2 GB.
_WORTH_SHARING_BYTES = 2**24


@dataclass(frozen=True)
class Workspace:
    folder: Location
    executor: Executor
    memory_mb: int

    @property
    def spills(self) -> Location:
        return self.folder / "spills"

    @property
    def tasks_at_once(self) -> int:
        return max(1, min(self.executor.slots, self.memory_mb // _LEAST_TASK_MB))

    @property
    def task_bytes(self) -> int:
        return min(self.memory_mb // self.tasks_at_once, _MOST_TASK_MB) * 2**20

    def store(self, name: str, table: pa.Table, replacing: Sequence[StoredFile] = ()) -> list[StoredFile]:
        """Write a table of the graph as one file, or as none if it is empty, and return the files."""
        for file in replacing:
            (self.folder / file.name).remove()
        return [write_table(self.folder / f"{name}-00000.parquet", table)] if len(table) else []

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        wave = self.tasks_at_once if self.tasks_at_once < self.executor.slots else max(1, len(tasks))
        for first in range(0, len(tasks), wave):
            yield from self.executor.map(function, tasks[first : first + wave])

    def even_share(self, total_bytes: int) -> int:
        """The memory per task, within the budget, that divides a stage's work evenly among the slots."""
        waves = max(1, -(-total_bytes // (self.task_bytes * self.tasks_at_once)))
        share = -(-total_bytes // (waves * self.tasks_at_once))
        return min(self.task_bytes, max(share, _WORTH_SHARING_BYTES))

    def divide(self, costs: np.ndarray, longest: int | None = None) -> list[range]:
        """Cut slots into ranges, one a task, given the memory that each slot will take."""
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
