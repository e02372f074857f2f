"""Collective communication between a job's workers: over gloo for CPUs, and over NCCL for GPUs."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed

from dist_rte.errors import TransientError
from dist_rte.parameter_server.device import Device


class WorkerGroup(ABC):
    """One worker's handle on all the workers of a job, like a process group of torch.distributed.

    Every method is a collective: all workers must make the same calls in the same order.
    """

    rank = 0
    size = 1
    host = "127.0.0.1"  # the address of this worker's machine
    bytes_sent = 0
    collectives = 0  # how many have ended
    is_waiting = False  # whether one has begun and not ended

    @abstractmethod
    def all_to_all_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        """Send rows to every worker, and fill `received` with the rows that they send to this one.

        Both arrays are ordered by rank. The counts say how many rows go to, or come from, each rank.
        """

    @abstractmethod
    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return the element-wise sum of all workers' arrays (an all-reduce)."""

    def all_to_all(self, sent: np.ndarray, sent_counts: Sequence[int]) -> tuple[np.ndarray, list[int]]:
        """Send the next `sent_counts[r]` rows to each rank r, and receive whatever the others send.

        Returns the received rows, ordered by rank, and how many came from each rank.
        """
        counts = np.empty(self.size, np.int64)
        self.all_to_all_into(counts, [1] * self.size, np.array(sent_counts, np.int64), [1] * self.size)
        received = np.empty((counts.sum(), *sent.shape[1:]), sent.dtype)
        self.all_to_all_into(received, counts.tolist(), sent, sent_counts)
        return received, counts.tolist()

    def all_gather(self, document: Any) -> list[Any]:
        """Return every worker's `document`, ordered by rank. It must be small, and serialisable as JSON."""
        text = np.frombuffer(json.dumps(document).encode(), np.uint8)
        texts, lengths = self.all_to_all(np.tile(text, self.size), [len(text)] * self.size)
        return [json.loads(one.tobytes()) for one in np.split(texts, np.cumsum(lengths)[:-1])]


class SoloGroup(WorkerGroup):
    """The group of a job with one worker, in which each collective hands back its own input."""

    def all_to_all_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        received[:] = sent

    def sum(self, values: np.ndarray) -> np.ndarray:
        return values


class _TorchGroup(WorkerGroup):
    """Collectives over a backend of torch.distributed, which sends tensors that are on `_device`."""

    # A round may take any time, so collectives wait. It is the driver that notices a frozen or stuck worker.
    _TIMEOUT = timedelta(days=7)
    _backend: Any
    _device = Device("cpu")

    def all_to_all_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        on_host, outgoing = torch.from_numpy(received), self._device.receive(np.ascontiguousarray(sent))
        incoming = torch.empty_like(on_host, device=self._device.name) if self._device.is_gpu else on_host
        with self._collective():
            self._backend.alltoall_base(incoming, outgoing, list(received_counts), list(sent_counts)).wait()
            on_host.copy_(incoming)
        self.bytes_sent += sent[: len(sent) - sent_counts[self.rank]].nbytes

    def sum(self, values: np.ndarray) -> np.ndarray:
        total = self._device.receive(values.copy())
        with self._collective():
            self._backend.allreduce([total]).wait()
            return total.cpu().numpy()

    @contextmanager
    def _collective(self) -> Iterator[None]:
        """Record that this worker waits for the others within this context, which the driver asks about."""
        self.is_waiting = True
        with lost_peers_as_transient():
            yield
        self.is_waiting, self.collectives = False, self.collectives + 1


class GlooGroup(_TorchGroup):
    """Collectives between CPU workers, over gloo. It listens only on the address `host`."""

    def __init__(self, rendezvous: distributed.Store, rank: int, size: int, host: str) -> None:
        self.rank, self.size, self.host = rank, size, host
        gloo: Any = distributed.ProcessGroupGloo
        options = gloo._Options()
        with _use_batch_scheduling():
            options._devices, options._timeout = [gloo.create_device(hostname=host)], self._TIMEOUT
        with lost_peers_as_transient():
            self._backend = gloo(rendezvous, rank, size, options)


class NcclGroup(_TorchGroup):
    """Collectives over NCCL, between workers that each have one GPU of their own."""

    def __init__(self, rendezvous: distributed.Store, rank: int, size: int, host: str) -> None:
        self.rank, self.size, self.host, self._device = rank, size, host, Device("cuda", is_gpu=True)
        if host.startswith("127."):  # NCCL cannot be given an address, and would avoid loopback.
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        nccl: Any = distributed.ProcessGroupNCCL
        options = nccl.Options()
        options._timeout = self._TIMEOUT
        with lost_peers_as_transient():
            self._backend = nccl(rendezvous, rank, size, options)


GROUPS: dict[str, type[GlooGroup | NcclGroup]] = {"cpu": GlooGroup, "cuda": NcclGroup}


@contextmanager
def _use_batch_scheduling() -> Iterator[None]:
    """Give threads that start in this context Linux's SCHED_BATCH policy, so they do not preempt others.

    gloo's event loop spins while a connection is locked. On busy cores it would otherwise displace the very
    thread that holds the lock.
    """
    with ExitStack() as restore:
        # This only saves time, and sandboxes such as gVisor refuse these calls.
        with suppress(OSError):
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


@contextmanager
def lost_peers_as_transient() -> Iterator[None]:
    """Turn the RuntimeError of a failed collective into a TransientError, so that the job is retried."""
    try:
        yield
    except RuntimeError as error:
        raise TransientError(f"lost contact with another worker: {str(error).splitlines()[0]}") from None
