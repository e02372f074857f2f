"""The workers of a job, as one of them sees it. All must make the same calls in the same order."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed

from dist_rte.errors import PassingError


class Group(ABC):
    rank = 0
    size = 1
    bytes_sent = 0

    @abstractmethod
    def exchange_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        """Send each worker its run of rows, and receive a run from each, both in rank order."""

    @abstractmethod
    def sum(self, values: np.ndarray) -> np.ndarray: ...

    def exchange(self, sent: np.ndarray, sent_counts: Sequence[int]) -> tuple[np.ndarray, list[int]]:
        """The same, where the receivers do not know what to expect."""
        counts = np.empty(self.size, np.int64)
        self.exchange_into(counts, [1] * self.size, np.array(sent_counts, np.int64), [1] * self.size)
        received = np.empty((counts.sum(), *sent.shape[1:]), sent.dtype)
        self.exchange_into(received, counts.tolist(), sent, sent_counts)
        return received, counts.tolist()

    def share(self, document: Any) -> list[Any]:
        """Every worker's small JSON document, by rank."""
        text = np.frombuffer(json.dumps(document).encode(), np.uint8)
        texts, lengths = self.exchange(np.tile(text, self.size), [len(text)] * self.size)
        return [json.loads(one.tobytes()) for one in np.split(texts, np.cumsum(lengths)[:-1])]


class SoloGroup(Group):
    def exchange_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        received[:] = sent

    def sum(self, values: np.ndarray) -> np.ndarray:
        return values


class GlooGroup(Group):
    """Over torch.distributed, listening only on `host`."""

    # A round may take any time. The driver is what notices a frozen worker.
    _TIMEOUT = timedelta(days=7)

    def __init__(self, meeting: distributed.Store, rank: int, size: int, host: str) -> None:
        self.rank, self.size = rank, size
        gloo: Any = distributed.ProcessGroupGloo
        options = gloo._Options()
        with _starting_patient_threads():
            options._devices, options._timeout = [gloo.create_device(hostname=host)], self._TIMEOUT
        with noticing_lost_peers():
            self._gloo = gloo(meeting, rank, size, options)

    def exchange_into(
        self,
        received: np.ndarray,
        received_counts: Sequence[int],
        sent: np.ndarray,
        sent_counts: Sequence[int],
    ) -> None:
        tensors = torch.from_numpy(received), torch.from_numpy(np.ascontiguousarray(sent))
        with noticing_lost_peers():
            self._gloo.alltoall_base(*tensors, list(received_counts), list(sent_counts)).wait()
        self.bytes_sent += sent[: len(sent) - sent_counts[self.rank]].nbytes

    def sum(self, values: np.ndarray) -> np.ndarray:
        total = values.copy()
        with noticing_lost_peers():
            self._gloo.allreduce([torch.from_numpy(total)]).wait()
        return total


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Threads started in here do not preempt others when they wake.

    gloo's event loop spins while a connection is locked. On busy cores it would take the place of the
    very thread that holds the lock.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@contextmanager
def noticing_lost_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise PassingError(f"lost contact with another worker: {str(error).splitlines()[0]}") from None
