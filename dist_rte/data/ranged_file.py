"""Reading parts of a file that may be remote, with retries and a deadline on each request."""

import io
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dist_rte.errors import DamagedError
from dist_rte.storage import Location

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 8


class RangedFile(io.RawIOBase):
    """A seekable, read-only file object over a `Location` of known size, as Arrow's readers need.

    A read within the range that was fetched last needs no request. Any other fetches just its own bytes.
    """

    def __init__(self, location: Location, size: int) -> None:
        self._location = location
        self._size = size
        self._position = 0
        self._fetched_from = 0
        self._fetched = b""

    def fetch(self, start: int, stop: int) -> None:
        """Download the bytes from `start` up to `stop` in one request, to serve the reads that follow."""
        self._fetched = self._location.read(start, stop)
        # A plain web server ignores the range, and sends the whole file.
        self._fetched_from = 0 if len(self._fetched) > stop - start else start
        # Otherwise a text file would seem to end early, and its other rows would be lost in silence.
        if len(self._fetched) not in (stop - start, self._size):
            raise DamagedError(
                f"{self._location} is damaged, or changed while it was read: "
                f"it does not have the {self._size:,} bytes that were listed for it"
            )

    def read(self, size: int = -1) -> bytes:
        start, stop = self._position, self._size if size < 0 else min(self._position + size, self._size)
        if stop <= start:
            return b""
        if start < self._fetched_from or stop > self._fetched_from + len(self._fetched):
            self.fetch(start, stop)
        content = self._fetched[start - self._fetched_from : stop - self._fetched_from]
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def fetch_each(folder: Location, fetch: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `fetch(item)` for each item, in order. If `folder` is remote, several run at once."""
    if folder.is_local:
        return [fetch(item) for item in items]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(fetch, items))
