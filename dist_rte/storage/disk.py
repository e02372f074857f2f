"""Atomic, durable writes and plain deletes on a local disk, which fsspec does not provide."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

# Returns the context within which a finished temporary file is given its name.
Publishing = Callable[[], AbstractContextManager[None]]


def write(path: Path, content: bytes | memoryview, durable: bool, publishing: Publishing) -> None:
    """Replace a file whole or not at all. If `durable`, it is on the disk when this returns."""
    with writing(path, durable, publishing) as file:
        file.write(content)


@contextmanager
def writing(path: Path, durable: bool, publishing: Publishing = nullcontext) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with publishing():
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    """Flush a folder's entries to disk, so that a manifest cannot outlive the files that it commits."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or folder. fsspec would take brackets in the path for a pattern."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
