"""Run independent tasks on Ray, and run a task again if its process is lost, frozen or stuck."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dist_rte.cluster.activity import Activity, idle_limit
from dist_rte.cluster.ray_runtime import LEAST_SECONDS_TO_START, outcome, reporting_errors, working_nodes
from dist_rte.errors import TransientError
from dist_rte.executor import Result, Task
from dist_rte.storage import in_background

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1


# Ray's own retry would drop as many of the new try's messages as the old one had sent.
@ray.remote(max_retries=0)
def _run_task(limit_seconds: float, call: Callable[[], Any]) -> Iterator[list[Any]]:
    """Yield `[]` as a heartbeat while `call` is active, and then `[its result or expected error]`."""
    yield []
    running = in_background(partial(reporting_errors, call))
    with Activity(limit_seconds) as activity:
        while not wait([running], _HEARTBEAT_SECONDS).done:
            if not activity.idle_seconds():
                yield []
    # The process lives on, and what it keeps would count against the next stage's memory.
    pa.default_memory_pool().release_unused()
    yield [running.result()]


@dataclass(frozen=True)
class RayExecutor:
    """Runs independent tasks as Ray tasks, anywhere on the cluster."""

    stall_seconds: float
    retries: int  # of each task
    cpus: float = 1  # for each task
    gpus: float = 0

    @property
    def slots(self) -> int:
        return max((int(node["Resources"]["CPU"]) for node in working_nodes()), default=1)

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield the tasks' results in order. Only two for each CPU are submitted ahead, so none pile up."""
        calls = (_WatchedTask(self, partial(function, task)) for task in tasks)
        return _results(calls, ahead=2 * max(1, int(ray.cluster_resources().get("CPU", 0))))

    def on_each_node(self, call: Callable[[], object]) -> None:
        """Run a call on every node that has CPUs, without taking any."""
        nodes = [node["NodeID"] for node in working_nodes()]
        calls = (_WatchedTask(self, call, node) for node in nodes)
        list(_results(calls, ahead=len(nodes)))


class _WatchedTask:
    """A task that has been submitted, on any node or on a given one. It is submitted again if it stops."""

    def __init__(self, executor: RayExecutor, call: Callable[[], Any], node: str | None = None) -> None:
        options: dict[str, Any] = (
            {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}
            if node
            else {"num_cpus": executor.cpus, "num_gpus": executor.gpus}
        )
        self._limit, self._retries_left = idle_limit(executor.stall_seconds), executor.retries
        self._seconds_to_start = max(self._limit, LEAST_SECONDS_TO_START)
        self._remote = partial(_run_task.options(**options).remote, self._limit, call)
        self.ended: list[Any] = []  # its result or its error, once it has one
        self._submit()

    def watch(self) -> None:
        """Take in the task's messages, and replace it if it is lost or has been silent for too long."""
        try:
            while not self.ended and ray.wait([self.messages], timeout=0)[0]:
                self.ended, self._has_begun = outcome(next(self.messages)), True
                self._deadline = time.monotonic() + self._limit
        except TransientError as error:
            return self._retry(str(error))
        if self.ended or time.monotonic() < self._deadline:
            return None
        if self._has_begun:
            return self._retry(f"a task has done nothing for {self._limit:g} seconds")
        # Ray may have given it to a frozen process. But it may only be waiting for room, which is no failure.
        self._seconds_to_start *= 2
        self.cancel()
        return self._submit()

    def cancel(self) -> None:
        """Withdraw the task, or kill the process that runs it."""
        ray.cancel(self.messages, force=True)

    def _submit(self) -> None:
        self.messages: Any = self._remote()
        self._has_begun = False
        self._deadline = time.monotonic() + self._seconds_to_start

    def _retry(self, cause: str) -> None:
        self.cancel()
        if self._retries_left:
            logger.warning("Running a task again: %s", cause)
            self._retries_left -= 1
            self._submit()
        else:
            self.ended = [TransientError(cause)]


def _results(tasks: Iterator[_WatchedTask], ahead: int) -> Iterator[Any]:
    """Yield the results of the tasks in order, or raise the first error, with so many submitted `ahead`."""
    pending = deque(islice(tasks, ahead))
    try:
        while pending:
            while not pending[0].ended:
                running = [task for task in pending if not task.ended]
                ray.wait([task.messages for task in running], timeout=_HEARTBEAT_SECONDS)
                for task in running:
                    task.watch()
            (result,) = pending.popleft().ended
            if isinstance(result, Exception):
                raise result
            yield result
            pending.extend(islice(tasks, 1))
    finally:
        for task in pending:
            task.cancel()
