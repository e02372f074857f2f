"""The Ray cluster that the job was submitted to, or that the caller has connected to."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dist_rte.cluster.interface import Check, Job
from dist_rte.cluster.ray_runtime import (
    capacity,
    connected,
    in_words,
    needs_of,
    outcome,
    reporting_errors,
    working_nodes,
)
from dist_rte.cluster.worker_pool import run_on_actors
from dist_rte.errors import InputError
from dist_rte.executor import Executor, Result, Task
from dist_rte.settings import ResourceSettings
from dist_rte.system import InsufficientMemoryError
from dist_rte.training.events import DriverChannel


@ray.remote(num_cpus=1)
def _run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function as a Ray task, and return its result, or the expected error that it raised."""
    try:
        return reporting_errors(partial(function, *arguments))
    finally:
        # The process lives on, and what it keeps would count against the next stage's memory.
        pa.default_memory_pool().release_unused()


@dataclass(frozen=True)
class RayExecutor:
    """Runs independent tasks as Ray tasks, anywhere on the cluster."""

    cpus: float = 1  # for each task
    gpus: float = 0

    @property
    def slots(self) -> int:
        return max((int(node["Resources"]["CPU"]) for node in working_nodes()), default=1)

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield the tasks' results in order. Only two for each CPU are submitted ahead, so none pile up."""
        run_task = _run_task.options(num_cpus=self.cpus, num_gpus=self.gpus)
        calls = (run_task.remote(function, task) for task in tasks)
        pending = deque(islice(calls, 2 * max(1, int(ray.cluster_resources().get("CPU", 0)))))
        try:
            while pending:
                yield outcome(pending.popleft())
                pending.extend(islice(calls, 1))
        finally:
            for call in pending:
                ray.cancel(call, force=True)


class JoinedCluster:
    """Runs workers and tasks on an existing Ray cluster, whose machines may not share the driver's disk."""

    is_remote = True
    executor: Executor = RayExecutor()

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        return {"workers": max(settings.min_workers or 1, min(most_useful, capacity(settings))), "threads": 1}

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        needs = needs_of(settings)
        if not (fit := capacity(settings)):
            raise InputError(f"the cluster is too small: a trial needs {in_words(needs)} on one node")
        return RayExecutor(needs["CPU"], needs.get("GPU", 0)), fit

    def on_each_machine(self, check: Check) -> None:
        """Wait until the cluster has a free CPU, and then run the check on every node that has CPUs."""
        deadline = time.monotonic() + self._stall_seconds
        while not ray.available_resources().get("CPU"):
            if time.monotonic() > deadline:
                raise InputError(f"the cluster has had no free CPU for {self._stall_seconds:g} seconds")
            time.sleep(0.2)
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in working_nodes()]
        for call in [
            _run_task.options(num_cpus=0, scheduling_strategy=place).remote(check) for place in places
        ]:
            outcome(call)

    def run(
        self, job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel
    ) -> dict[str, Any]:
        try:
            return run_on_actors(job, check, settings, channel)
        except InsufficientMemoryError:
            # Spreading helps only if workers shared a node, and there are others.
            nodes = len(working_nodes())
            if (settings.workers or 1) == 1 or not 1 < nodes < capacity(settings):
                raise
        channel.log("The workers do not fit in the memory of few nodes, so they are spread over more")
        return run_on_actors(job, check, settings, channel, is_spread=True)


@contextmanager
def joined_cluster(settings: ResourceSettings) -> Iterator[JoinedCluster]:
    """Yield the running Ray cluster, and connect to it for that time unless the caller already has."""
    with nullcontext() if ray.is_initialized() else connected(address="auto"):
        yield JoinedCluster(settings.stall_seconds)
