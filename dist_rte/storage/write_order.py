"""Keep a write that timed out from replacing a later one. Its thread cannot be stopped, and may yet go on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from dist_rte.errors import TransientError

_LOCKS: "WeakValueDictionary[str, threading.Lock]" = WeakValueDictionary()


class PendingWrite:
    """A write to the file at a URL, for which its caller waits within this context, and no longer."""

    def __init__(self, url: str) -> None:
        self._lock, self._is_abandoned = _LOCKS.setdefault(url, threading.Lock()), False

    def __enter__(self) -> "PendingWrite":
        return self

    def __exit__(self, *error: object) -> None:
        self._is_abandoned = True

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Return a context for the step that replaces the file. Later writes of this process wait for it.

        An abandoned write raises an error instead, which nobody sees.
        """
        with self._lock:
            if self._is_abandoned:
                raise TransientError("the write was abandoned")
            yield

    def check(self) -> None:
        """Wait until no earlier write is replacing the file, and raise an error if this one was abandoned."""
        with self.publishing():
            pass
