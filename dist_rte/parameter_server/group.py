"""The workers of a job, as one of them sees it. All must make the same calls in the same order."""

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
    rank = 0
    size = 1
    bytes_sent = 0

    @abstractmethod
    def all_to_all_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        """Send each worker its run of rows, and receive a run from each, both in rank order."""

    @abstractmethod
    def sum(self, values: np.ndarray) -> np.ndarray: ...

    def all_to_all(self, sent: np.ndarray, sent_counts: Sequence[int]) -> tuple[np.ndarray, list[int]]:
        """The same, where the receivers do not know what to expect."""
        counts = np.empty(self.size, np.int64)
        self.all_to_all_into(counts, [1] * self.size, np.array(sent_counts, np.int64), [1] * self.size)
        received = np.empty((counts.sum(), *sent.shape[1:]), sent.dtype)
        self.all_to_all_into(received, counts.tolist(), sent, sent_counts)
        return received, counts.tolist()

    def all_gather(self, document: Any) -> list[Any]:
        """Every worker's small JSON document, by rank."""
        text = np.frombuffer(json.dumps(document).encode(), np.uint8)
        texts, lengths = self.all_to_all(np.tile(text, self.size), [len(text)] * self.size)
        return [json.loads(one.tobytes()) for one in np.split(texts, np.cumsum(lengths)[:-1])]


class SoloGroup(WorkerGroup):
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
    """Over a backend of torch.distributed, whose tensors lie on `_device`."""

    # A round may take any time. The driver is what notices a frozen worker.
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
        home, outgoing = torch.from_numpy(received), self._device.receive(np.ascontiguousarray(sent))
        incoming = torch.empty_like(home, device=self._device.name) if self._device.is_gpu else home
        with lost_peers_as_transient():
            self._backend.alltoall_base(incoming, outgoing, list(received_counts), list(sent_counts)).wait()
            home.copy_(incoming)
        self.bytes_sent += sent[: len(sent) - sent_counts[self.rank]].nbytes

    def sum(self, values: np.ndarray) -> np.ndarray:
        total = self._device.receive(values.copy())
        with lost_peers_as_transient():
            self._backend.allreduce([total]).wait()
            return total.cpu().numpy()


class GlooGroup(_TorchGroup):
    """For CPUs. It listens only on `host`."""

    def __init__(self, meeting: distributed.Store, rank: int, size: int, host: str) -> None:
        self.rank, self.size = rank, size
        gloo: Any = distributed.ProcessGroupGloo
        options = gloo._Options()
        with _starting_patient_threads():
            options._devices, options._timeout = [gloo.create_device(hostname=host)], self._TIMEOUT
        with lost_peers_as_transient():
            self._backend = gloo(meeting, rank, size, options)


class NcclGroup(_TorchGroup):
    """For workers that each see one GPU, of their own."""

    def __init__(self, meeting: distributed.Store, rank: int, size: int, host: str) -> None:
        self.rank, self.size, self._device = rank, size, Device("cuda", is_gpu=True)
        if host.startswith("127."):  # NCCL takes no address, and prefers any other interface
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        nccl: Any = distributed.ProcessGroupNCCL
        options = nccl.Options()
        options._timeout = self._TIMEOUT
        with lost_peers_as_transient():
            self._backend = nccl(meeting, rank, size, options)


GROUPS: dict[str, type[GlooGroup | NcclGroup]] = {"cpu": GlooGroup, "cuda": NcclGroup}


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Threads started in here do not preempt others when they wake.

    gloo's event loop spins while a connection is locked. On busy cores it would take the place of the
    very thread that holds the lock.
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
    try:
        yield
    except RuntimeError as error:
        raise TransientError(f"lost contact with another worker: {str(error).splitlines()[0]}") from None
