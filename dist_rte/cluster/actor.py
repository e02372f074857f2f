"""The Ray actor that runs one worker of a job."""

import queue
import socket
import threading
from datetime import timedelta
from functools import partial
from typing import Any

import ray
from torch.distributed import TCPStore

from dist_rte.cluster.calls import reporting_errors
from dist_rte.cluster.interface import Check, Job
from dist_rte.parameter_server.group import GROUPS, Group, SoloGroup, noticing_lost_peers
from dist_rte.training.events import Event, Link

Address = tuple[str, int]
_RENDEZVOUS_TIMEOUT = timedelta(minutes=5)


class Worker:
    """Runs the job in `work` on one thread, and answers the driver's `poll` on another."""

    def __init__(self, rank: int, size: int, device: str) -> None:
        self._device = device
        self._rank, self._size, self._host = rank, size, ray.util.get_node_ip_address()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._stop = threading.Event()
        # Kept after a failure: closing it would make the others fail too, and hide the cause.
        self._group: Group = SoloGroup()

    def start_rendezvous(self) -> Address:
        """Start the rendezvous store on this node's address alone. torch's own would listen on all."""
        listener = socket.create_server((self._host, 0), family=socket.getaddrinfo(self._host, 0)[0][0])
        port = listener.getsockname()[1]
        self._store = TCPStore(
            self._host, port, None, True, _RENDEZVOUS_TIMEOUT, master_listen_fd=listener.detach()
        )
        return self._host, port

    def work(self, job: Job, check: Check, rendezvous: Address) -> Any:
        return reporting_errors(partial(self._work, job, check, rendezvous))

    def poll(self, stop: bool) -> tuple[str, list[Event]]:
        """Pass on a request to stop, and return the worker's node and its events since the last poll."""
        if stop:
            self._stop.set()
        events = [self._events.get() for _ in range(self._events.qsize())]
        return ray.get_runtime_context().get_node_id(), events

    def _work(self, job: Job, check: Check, rendezvous: Address) -> dict[str, Any]:
        check()
        if self._size > 1:
            with noticing_lost_peers():
                store = TCPStore(*rendezvous, timeout=_RENDEZVOUS_TIMEOUT)
            self._group = GROUPS[self._device](store, self._rank, self._size, self._host)
        return job(self._group, Link(self._events.put if self._rank == 0 else lambda event: None, self._stop))
