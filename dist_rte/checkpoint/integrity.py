"""Whether shard files are as they were written. That needs no torch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from dist_rte.checkpoint.manifest import ShardFile
from dist_rte.errors import DamagedError
from dist_rte.executor import LocalExecutor
from dist_rte.storage import Location

FILES_AT_ONCE = LocalExecutor(slots=3)


def verify(content: bytes | memoryview, location: Location, file: ShardFile) -> None:
    _compare(hashlib.sha256(content).hexdigest(), location, file)


def read_verified(folder: Location, file: ShardFile) -> bytes:
    with expecting(folder / file.name) as location:
        content = location.read()
    verify(content, location, file)
    return content


def verify_stored(folder: Location, files: list[ShardFile]) -> None:
    """Read each file, and keep none."""

    def check(file: ShardFile) -> None:
        with expecting(folder / file.name) as location:
            _compare(location.sha256(), location, file)

    list(FILES_AT_ONCE.map(check, files))


@contextmanager
def expecting(location: Location) -> Iterator[Location]:
    try:
        yield location
    except FileNotFoundError:
        raise DamagedError(f"{location} is missing") from None


def _compare(sha256: str, location: Location, file: ShardFile) -> None:
    if sha256 != file.sha256:
        raise DamagedError(f"{location} is damaged: its checksum does not match")
