"""A worker, as a Ray actor."""

import queue
import socket
import threading
from datetime import timedelta
from functools import partial
from typing import Any

import ray
from torch.distributed import TCPStore

from dist_rte.cluster.calls import reporting_errors
from dist_rte.cluster.site import Check, Job
from dist_rte.store.group import GROUPS, Group, SoloGroup, noticing_lost_peers
from dist_rte.training.events import Event, Link

Address = tuple[str, int]
_TIME_TO_MEET = timedelta(minutes=5)


class Worker:
    """`work` runs on one thread, while `poll` answers on another."""

    def __init__(self, rank: int, size: int, device: str) -> None:
        self._device = device
        self._rank, self._size, self._host = rank, size, ray.util.get_node_ip_address()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._stop = threading.Event()
        # Kept after a failure: closing it would make the others fail too, and hide the cause.
        self._group: Group = SoloGroup()

    def meeting_place(self) -> Address:
        """Listen on this node's address alone. torch's own rendezvous would listen on all."""
        listener = socket.create_server((self._host, 0), family=socket.getaddrinfo(self._host, 0)[0][0])
        port = listener.getsockname()[1]
        self._meeting = TCPStore(
            self._host, port, None, True, _TIME_TO_MEET, master_listen_fd=listener.detach()
        )
        return self._host, port

    def work(self, job: Job, check: Check, meeting_place: Address) -> Any:
        return reporting_errors(partial(self._work, job, check, meeting_place))

    def poll(self, stop: bool) -> tuple[str, list[Event]]:
        """A sign of life, with the worker's node and what it has to tell."""
        if stop:
            self._stop.set()
        events = [self._events.get() for _ in range(self._events.qsize())]
        return ray.get_runtime_context().get_node_id(), events

    def _work(self, job: Job, check: Check, meeting_place: Address) -> dict[str, Any]:
        check()
        if self._size > 1:
            with noticing_lost_peers():
                meeting = TCPStore(*meeting_place, timeout=_TIME_TO_MEET)
            self._group = GROUPS[self._device](meeting, self._rank, self._size, self._host)
        return job(self._group, Link(self._events.put if self._rank == 0 else lambda event: None, self._stop))
