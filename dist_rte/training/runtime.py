"""Set torch's number of threads for the length of a job, and give the caller's number back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class _TorchThreads:
    """Jobs may overlap, as trials do. A later one would take an earlier one's number for the caller's."""

    def __init__(self) -> None:
        self._lock, self._jobs, self._callers_threads = threading.Lock(), 0, 0

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            # This also makes torch initialise the thread, which would otherwise undo our number later.
            current = torch.get_num_threads()
            if not self._jobs:
                self._callers_threads = current
            self._jobs += 1
        try:
            torch.set_num_threads(threads)
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                torch.set_num_threads(self._callers_threads)


torch_threads = _TorchThreads()
