"""The worker pool of one attempt at a job: start a Ray actor for each worker, watch them, and end them."""

import math
import queue
import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch.distributed import TCPStore

from dist_rte.cluster.activity import Activity, idle_limit
from dist_rte.cluster.interface import Check, Job
from dist_rte.cluster.ray_runtime import LEAST_SECONDS_TO_START, needs_of, outcome, reporting_errors, reserved
from dist_rte.cluster.stalls import StallDetector, WorkerStatus
from dist_rte.errors import TransientError
from dist_rte.parameter_server.group import GROUPS, SoloGroup, WorkerGroup, lost_peers_as_transient
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import Advanced, DriverChannel, Event

_POLL_SECONDS = 0.2


def run_on_actors(
    job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel, is_spread: bool = False
) -> dict[str, Any]:
    """Run the check and then the job on a new actor for each worker, and return rank 0's result.

    They are packed on few nodes, unless `is_spread`.
    """
    needs = needs_of(settings)
    options: Any = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0), "max_concurrency": 2}
    actor: Any = ray.remote(**options)(Worker)
    with reserved(settings, channel, is_spread) as group:
        workers = [
            actor.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank)).remote(
                rank, group.bundle_count, settings.device, idle_limit(settings.stall_seconds)
            )
            for rank in range(group.bundle_count)
        ]
        try:
            monitor = _WorkerMonitor(workers, settings.stall_seconds, channel)
            (address,) = monitor.until_done([workers[0].start_rendezvous.remote()])
            return monitor.until_done([worker.work.remote(job, check, address) for worker in workers])[0]
        finally:
            for worker in workers:
                ray.kill(worker)


class _WorkerMonitor:
    """Polls the workers for events, and notices one that is frozen or stuck, but not a slow one."""

    def __init__(self, workers: list[Any], stall_seconds: float, channel: DriverChannel) -> None:
        self._workers, self._stall_seconds, self._channel = workers, stall_seconds, channel
        self._polls = [worker.poll.remote(False) for worker in workers]
        self._answered_at = [time.monotonic()] * len(workers)
        self._nodes = {ray.get_runtime_context().get_node_id()}
        self._statuses = [WorkerStatus(0, False, None)] * len(workers)
        self._stalls = StallDetector(stall_seconds)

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
        """Handle the workers' answers to polls, and raise a TransientError if one is silent or stuck.

        If Ray is draining one of the job's nodes, ask the job to save and stop.
        """
        # A pod's eviction sends the driver no signal, and Ray has no public call that lists draining nodes.
        if (
            self._nodes.intersection(ray._private.state.state.get_draining_nodes())
            and not self._channel.stop.is_set()
        ):
            self._channel.log("A node is shutting down, so the job saves and stops")
            self._channel.stop.set()
        # Until a round has ended, imports and compiling may keep a healthy worker from answering.
        limit = max(self._stall_seconds, 0 if self._stalls.has_trained else LEAST_SECONDS_TO_START)
        answered = set(ray.wait(self._polls, num_returns=len(self._polls), timeout=0)[0])
        for rank, poll in enumerate(self._polls):
            if poll in answered:
                self._receive(rank)
                self._answered_at[rank] = time.monotonic()
            elif time.monotonic() - self._answered_at[rank] > limit:
                raise TransientError(f"worker {rank} has not answered for {limit:g} seconds")
        self._stalls.check(self._statuses, time.monotonic())

    def _receive(self, rank: int) -> None:
        """Pass on the events in a worker's answer to a poll.

        The next poll is sent first, so that no event is repeated if a listener raises.
        """
        answer = self._polls[rank]
        self._polls[rank] = self._workers[rank].poll.remote(self._channel.stop.is_set())
        node, self._statuses[rank], events = outcome(answer)
        self._nodes.add(node)
        for event in events:
            self._stalls.has_trained |= isinstance(event, Advanced)
            self._channel.emit(event)

    def _receive_last_events(self) -> None:
        """Pass on rank 0's remaining events. That takes two polls, as the first may predate the job's end."""
        for _ in range(2):
            if not ray.wait(self._polls[:1], timeout=1)[0]:
                return
            with suppress(TransientError):
                self._receive(0)


Address = tuple[str, int]
_RENDEZVOUS_TIMEOUT = timedelta(minutes=5)


class Worker:
    """One worker's Ray actor. It runs the job on one thread, and answers the driver's polls on another."""

    def __init__(self, rank: int, size: int, device: str, idle_limit_seconds: float) -> None:
        self._device, self._activity = device, Activity(idle_limit_seconds)
        self._is_done = False
        self._rank, self._size, self._host = rank, size, ray.util.get_node_ip_address()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._stop = threading.Event()
        # The group stays open after a failure. Closing it would fail the other workers, and hide the cause.
        self._group: WorkerGroup = SoloGroup()

    def start_rendezvous(self) -> Address:
        """Start the TCP store through which the workers find each other, and return its address.

        It is given a socket on this node's address alone, because torch's own would listen on every
        interface.
        """
        listener = socket.create_server((self._host, 0), family=socket.getaddrinfo(self._host, 0)[0][0])
        port = listener.getsockname()[1]
        self._store = TCPStore(
            self._host, port, None, True, _RENDEZVOUS_TIMEOUT, master_listen_fd=listener.detach()
        )
        return self._host, port

    def work(self, job: Job, check: Check, rendezvous: Address) -> Any:
        """Run the check, join the other workers, and return the job's result or its expected error."""
        threading.current_thread()  # Ray started this thread, and only this call makes Python list it.
        with self._activity:
            result = reporting_errors(partial(self._work, job, check, rendezvous))
        self._is_done = True
        return result

    def poll(self, stop: bool) -> tuple[str, WorkerStatus, list[Event]]:
        """Pass on a request to stop, and return the worker's node, its status and its new events."""
        if stop:
            self._stop.set()
        events = [self._events.get() for _ in range(self._events.qsize())]
        idle_seconds = math.inf if self._is_done else self._activity.idle_seconds()
        step = self._group.collectives, self._activity.working_threads()
        status = WorkerStatus(idle_seconds, self._group.is_waiting, step)
        return ray.get_runtime_context().get_node_id(), status, events

    def _work(self, job: Job, check: Check, rendezvous: Address) -> dict[str, Any]:
        check()
        if self._size > 1:
            with lost_peers_as_transient():
                store = TCPStore(*rendezvous, timeout=_RENDEZVOUS_TIMEOUT)
            self._group = GROUPS[self._device](store, self._rank, self._size, self._host)
        return job(
            self._group,
            DriverChannel(self._events.put if self._rank == 0 else lambda event: None, self._stop),
        )
