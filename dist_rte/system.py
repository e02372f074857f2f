"""Check the operating system, and fit the libraries' thread pools to the cores that we may use."""

import os
import platform
import sys

from dist_rte.errors import InputError
from dist_rte.executor import usable_cores


def set_up_process() -> None:
    """Refuse an unsupported system, and limit the libraries' threads. Each entry point calls this first."""
    # Atomic writes and the private Ray cluster need POSIX, and torch has no builds for other POSIX systems.
    if (system := platform.system()) not in ("Linux", "Darwin"):
        raise InputError(
            f"{system} is not supported: use Linux or macOS. On Windows, use WSL 2 or a Linux container"
        )
    _limit_library_threads()


def _limit_library_threads() -> None:
    """Limit the threads of torch, Arrow and BLAS to the cores that this process may use.

    By default they start a thread for each of the host's cores, whatever a container's CPU quota.
    """
    cores = usable_cores()
    if cores == os.cpu_count() or "OMP_NUM_THREADS" in os.environ:
        return
    # All three read this variable when they are loaded, which a Python caller may already have done.
    os.environ["OMP_NUM_THREADS"] = str(cores)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(cores, torch.get_num_threads()))
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(min(cores, arrow.cpu_count()))
