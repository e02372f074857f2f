"""Check that this machine can run a job's device and compiler, and set torch's threads for the job."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from dist_rte.errors import InputError
from dist_rte.settings import Settings


def require_device(settings: Settings) -> None:
    """Raise an InputError if the settings ask for a GPU, and torch finds none."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no CUDA device")


def require_compiler(settings: Settings) -> None:
    """Raise an InputError if the settings ask for torch.compile, and it does not work on this machine."""
    if settings.torch_compile and settings.backend == "torch":
        _try_compiling(settings.device)


@cache
def _try_compiling(device: str) -> None:
    """Compile a tiny function for this device, and raise an InputError if that fails.

    Only torch knows all that it needs: a C++ compiler, Python's headers, and for a GPU Triton.
    """
    try:
        torch.compile(lambda values: values + 1)(torch.zeros(2, device=device))
    except RuntimeError as error:
        cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot compile here ({cause}): install what it lacks, or leave out --torch-compile"
        ) from None


def using_device(settings: Settings) -> AbstractContextManager[None]:
    """Check the device, and return a context in which torch has the job's number of threads."""
    require_device(settings)
    # Beside the kernels, torch has only small jobs, and its idle threads would spin on their cores.
    return torch_threads(1 if settings.backend == "fused" else settings.threads or 1)


class _TorchThreads:
    """A context manager that sets torch's number of threads, and afterwards restores the caller's number.

    Jobs may overlap in one process, as trials do. Only the first to enter records the number to restore,
    because a later one would see an earlier job's.
    """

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
