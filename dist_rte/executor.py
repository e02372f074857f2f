"""Run independent tasks in parallel: the interface, and its implementation on this machine's threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import loky

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    """Runs independent tasks, which may share no memory or disk and may be run twice.

    Tasks and results are small descriptions of work. The data itself goes through storage.
    """

    @property
    def slots(self) -> int:
        """The most tasks that run at once on one machine, and so share its memory."""

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Call `function` on each task, and yield the results in the order of the tasks."""


def usable_cores() -> int:
    """Count the cores that this process may use, given its CPU affinity and its container's CPU quota."""
    return int(loky.cpu_count())


@dataclass(frozen=True)
class LocalExecutor:
    """Runs tasks on threads, which suffice because Arrow, NumPy and our kernels release the GIL."""

    slots: int = field(default_factory=usable_cores)

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        with ThreadPoolExecutor(self.slots) as pool:
            yield from pool.map(function, tasks)
