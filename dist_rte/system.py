"""Check the operating system, and find the cores and the memory that this process may use."""

import os
import platform
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from dist_rte.errors import InputError
from dist_rte.executor import usable_cores

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_UNLIMITED = 1 << 63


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


class InsufficientMemoryError(InputError):
    """A job needs more memory than a machine or its container has."""


class MemoryLimit(NamedTuple):
    """The most memory, swap included, that the processes of a machine or a container may hold together."""

    bytes: int
    holder: str  # the machine or the container, in words
    cgroup: int = 0  # tells the containers of one machine apart


def memory_limit() -> MemoryLimit:
    """Return the lowest limit on this process: the machine's memory, or that of a cgroup that it is in."""
    swap, host = psutil.swap_memory().total, socket.gethostname()
    limits = [MemoryLimit(psutil.virtual_memory().total + swap, f"the machine {host}")]
    for folder in _memory_cgroups():
        in_version_1 = min(
            _limit_in(folder / "memory.limit_in_bytes") + swap,
            _limit_in(folder / "memory.memsw.limit_in_bytes"),
        )
        in_version_2 = _limit_in(folder / "memory.max") + min(swap, _limit_in(folder / "memory.swap.max"))
        limits.append(
            MemoryLimit(min(in_version_1, in_version_2), f"the container on {host}", folder.stat().st_ino)
        )
    return min(limits, key=lambda limit: limit.bytes)


def _memory_cgroups() -> Iterator[Path]:
    """Yield the folders of this process's cgroups and of their ancestors, as far as it can see them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):  # version 2, and version 1
            own = Path(path.lstrip("/"))
            yield from filter(os.path.isdir, (_CGROUPS / controllers / each for each in (own, *own.parents)))


def _limit_in(file: Path) -> int:
    """Return the bytes that a cgroup's file allows. One that is missing or says "max" sets no limit."""
    try:
        return int(file.read_text())
    except (OSError, ValueError):
        return _UNLIMITED
