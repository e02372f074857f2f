"""Tell a process whose work is slow from one whose work has stopped, though it still answers."""

import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import Self

import psutil

# Even under a low `stall_seconds`, work may sleep this long, as it does on a cold disk.
_LEAST_IDLE_SECONDS = 30
_LOOKS_BEFORE_THE_LIMIT = 6
# Ray's own threads and messages stay well below these, in a process that does nothing else.
_BUSY_SHARE_OF_A_CORE = 0.2
_BUSY_BYTES_PER_SECOND = 50_000
# The fields tcpi_bytes_acked and tcpi_bytes_received of Linux's `struct tcp_info`.
_TCP_BYTES = struct.Struct("=120xQQ")


def idle_limit(stall_seconds: float) -> float:
    """Return the seconds after which idle work counts as stuck. A request to storage times out sooner."""
    return max(2 * stall_seconds, _LEAST_IDLE_SECONDS)


class Activity:
    """Watches the work of this process's other threads within its context, often enough for an `idle_limit`.

    Work is active if its threads use any CPU time, however little a busy machine gives them. It is also
    active while native threads or child processes compute for it, or while the network carries its data.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._process, self._interval = psutil.Process(), limit_seconds / _LOOKS_BEFORE_THE_LIMIT
        self._idle_seconds, self._has_ended = 0.0, threading.Event()
        # A look may take seconds if the work holds the GIL, and must not delay an answer to the driver.
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        # Only the latest counts, because the thread that answered an actor's first poll may get its work.
        self._asker = threading.current_thread()

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._has_ended.set()

    def idle_seconds(self) -> float:
        """Return for how long the work has been seen to do nothing. The calling thread is no part of it."""
        self._asker = threading.current_thread()
        return self._idle_seconds

    def working_threads(self) -> frozenset[int | None]:
        """Return the ids of the Python threads that may be working.

        Each request to storage has a thread of its own, so these change as long as storage answers.
        """
        observers = {self._watcher, self._asker, threading.main_thread()}
        return frozenset(thread.native_id for thread in set(threading.enumerate()) - observers)

    def _watch(self) -> None:
        times: dict[int, float] = {}
        transferred = 0
        while True:
            began, cpu_before = time.monotonic(), time.process_time()
            if self._has_ended.wait(self._interval):
                return
            seconds = time.monotonic() - began
            is_active = time.process_time() - cpu_before > _BUSY_SHARE_OF_A_CORE * seconds
            if not is_active:
                times_before, transferred_before = times, transferred
                times, transferred = self._cpu_times(), self._transferred()
                rate = abs(transferred - transferred_before) / seconds
                is_active = times != times_before or rate > _BUSY_BYTES_PER_SECOND
            self._idle_seconds = 0 if is_active else self._idle_seconds + seconds

    def _cpu_times(self) -> dict[int, float]:
        """Return the CPU seconds of each working thread and each child process, by id."""
        working = self.working_threads()
        times = {it.id: it.user_time + it.system_time for it in self._process.threads() if it.id in working}
        for child in self._process.children(recursive=True):
            with suppress(psutil.Error):
                times[child.pid] = sum(child.cpu_times()[:2])
        return times

    def _transferred(self) -> int:
        """Return the bytes that the process's open TCP connections have delivered, in both directions."""
        total = 0
        if sys.platform == "linux":
            for connection in self._process.net_connections("tcp"):
                with suppress(OSError, struct.error):  # It has been closed, or the kernel does not count.
                    total += _bytes_through(connection.fd)
        return total


def _bytes_through(descriptor: int) -> int:
    """Return the bytes that a TCP socket has received, and those of its own that were acknowledged."""
    connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
    try:
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_BYTES.size)
    finally:
        connection.detach()  # The socket belongs to a library, and must stay open.
    return sum(_TCP_BYTES.unpack(info))
