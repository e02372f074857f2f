"""One attempt at a job on Ray: start the workers, watch them, and leave none behind."""

import time
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from dist_rte.cluster.actor import Worker
from dist_rte.cluster.calls import outcome
from dist_rte.cluster.interface import Check, Job
from dist_rte.cluster.placement import needs_of, reserved
from dist_rte.errors import PassingError
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import Link

_POLL_SECONDS = 0.2
# A new worker must first import torch, perhaps from a cold disk.
_LEAST_SECONDS_TO_START = 60


def run_on_actors(job: Job, check: Check, settings: ResourceSettings, link: Link) -> dict[str, Any]:
    """Run the check and then the job on a new actor for each worker, and return rank 0's result."""
    needs = needs_of(settings)
    options: Any = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0), "max_concurrency": 2}
    actor: Any = ray.remote(**options)(Worker)
    with reserved(settings, link) as group:
        workers = [
            actor.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank)).remote(
                rank, group.bundle_count, settings.device
            )
            for rank in range(group.bundle_count)
        ]
        try:
            monitor = _Monitor(workers, settings.stall_seconds, link)
            (address,) = monitor.until_done([workers[0].start_rendezvous.remote()])
            return monitor.until_done([worker.work.remote(job, check, address) for worker in workers])[0]
        finally:
            for worker in workers:
                ray.kill(worker)


class _Monitor:
    """Polls the workers for events, and notices a frozen one: a worker that is only slow still answers."""

    def __init__(self, workers: list[Any], stall_seconds: float, link: Link) -> None:
        self._workers, self._stall_seconds, self._link = workers, stall_seconds, link
        self._polls = [worker.poll.remote(False) for worker in workers]
        self._deadlines = [time.monotonic() + max(stall_seconds, _LEAST_SECONDS_TO_START)] * len(workers)
        self._nodes = {ray.get_runtime_context().get_node_id()}

    def until_done(self, calls: list[Any]) -> list[Any]:
        """Poll until the calls end, and return their results or raise the first failure."""
        pending = calls
        try:
            while pending:
                time.sleep(_POLL_SECONDS)
                done, pending = ray.wait(pending, num_returns=len(pending), timeout=0)
                for call in done:
                    outcome(call)
                self._poll()
        finally:
            self._receive_last_events()
        return [outcome(call) for call in calls]

    def _poll(self) -> None:
        # Ray has no public call for this. A pod's eviction sends the driver no signal.
        if (
            self._nodes.intersection(ray._private.state.state.get_draining_nodes())
            and not self._link.stop.is_set()
        ):
            self._link.say("A node is shutting down, so the job saves and stops")
            self._link.stop.set()
        answered = set(ray.wait(self._polls, num_returns=len(self._polls), timeout=0)[0])
        for rank, poll in enumerate(self._polls):
            if poll in answered:
                self._receive(rank)
                self._deadlines[rank] = time.monotonic() + self._stall_seconds
            elif time.monotonic() > self._deadlines[rank]:
                raise PassingError(f"worker {rank} has not answered for {self._stall_seconds:g} seconds")

    def _receive(self, rank: int) -> None:
        """Emit a poll's events. The next poll is sent first, so that none repeats if a listener raises."""
        answer = self._polls[rank]
        self._polls[rank] = self._workers[rank].poll.remote(self._link.stop.is_set())
        node, events = outcome(answer)
        self._nodes.add(node)
        for event in events:
            self._link.emit(event)

    def _receive_last_events(self) -> None:
        for _ in range(2):
            if not ray.wait(self._polls[:1], timeout=1)[0]:
                return
            with suppress(PassingError):
                self._receive(0)
