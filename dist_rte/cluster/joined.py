"""The Ray cluster that the job was submitted to, or that the caller has connected to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import ray

from dist_rte.cluster.interface import Check, Job
from dist_rte.cluster.ray_runtime import (
    ask_for_a_cpu,
    ask_for_room,
    capacity,
    connected,
    in_words,
    needs_of,
    working_nodes,
)
from dist_rte.cluster.tasks import RayExecutor
from dist_rte.cluster.worker_pool import run_on_actors
from dist_rte.errors import InputError
from dist_rte.executor import Executor
from dist_rte.settings import ResourceSettings
from dist_rte.system import InsufficientMemoryError
from dist_rte.training.events import DriverChannel

logger = logging.getLogger(__name__)


class JoinedCluster:
    """Runs workers and tasks on an existing Ray cluster, whose machines may not share the driver's disk."""

    is_remote = True

    def __init__(self, settings: ResourceSettings) -> None:
        self._settings = settings
        self.executor = RayExecutor(settings.stall_seconds, settings.retries)

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        return {"workers": max(settings.min_workers or 1, min(most_useful, capacity(settings))), "threads": 1}

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        needs = needs_of(settings)
        if not capacity(settings):
            ask_for_room(settings, 1)
        if not (fit := capacity(settings)):
            raise InputError(f"the cluster is too small: a trial needs {in_words(needs)} on one node")
        return replace(self.executor, cpus=needs["CPU"], gpus=needs.get("GPU", 0)), fit

    def on_each_machine(self, check: Check) -> None:
        """Wait until the cluster has a free CPU, and then run the check on every node that has CPUs."""
        settings = self._settings
        if not working_nodes():
            logger.info("The cluster has no CPUs yet, so asking for nodes")
            if not ask_for_room(settings, 1):
                raise InputError(
                    f"the cluster is too small: no node with {in_words(needs_of(settings))} has come, "
                    "which a worker needs. Add nodes, or let the autoscaler add them"
                )
        if not ask_for_a_cpu(settings.stall_seconds):
            raise InputError(f"the cluster has had no free CPU for {settings.stall_seconds:g} seconds")
        self.executor.on_each_node(check)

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
        yield JoinedCluster(settings)
