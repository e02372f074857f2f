"""Files on local disk or at any fsspec URL: whole writes, retries, and a deadline on every request."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dist_rte.errors import DamagedError, InputError
from dist_rte.extras import import_extra
from dist_rte.storage import disk
from dist_rte.storage.credentials import without_secrets
from dist_rte.storage.retries import (
    ANSWERS,
    REFUSALS,
    Result,
    failure,
    in_background,
    is_from_storage,
    patiently,
)

__all__ = ["Location", "in_background", "with_home", "without_secrets"]

# By protocol, the library and the extra that installs it.
_EXTRAS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}


def with_home(path: str) -> Path:
    """As in a shell, a name that begins with ~ and is no user's stays as it is. Path.expanduser raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@dataclass(frozen=True, repr=False)
class Location:
    """A file or folder. Its text form holds no credentials, so it is safe in logs and manifests."""

    url: str
    patience_seconds: float = 60.0

    @classmethod
    def of(cls, path: "str | os.PathLike[str]", patience_seconds: float = 60.0) -> "Location":
        """Make local paths absolute, because workers have working directories of their own."""
        url = os.fspath(path)
        absolute = url.rstrip("/") if "://" in url else str(with_home(url).absolute())
        return cls(absolute, patience_seconds)

    def __repr__(self) -> str:
        return without_secrets(self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a worker without the connection."""
        return Location, (self.url, self.patience_seconds)

    def __truediv__(self, name: str) -> "Location":
        return replace(self, url=f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return str(self).rsplit("/", 1)[-1]

    @cached_property
    def _resolved(self) -> tuple[Any, str]:
        if "://" not in self.url and "::" in self.url:
            return LocalFileSystem(), self.url  # fsspec would take it for a chain of URLs, and cut it short
        try:
            # With cached listings, another writer's objects would be invisible.
            return fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            if needs := _EXTRAS.get(self.url.partition("://")[0]):
                import_extra(*needs, purpose=f"opening {self}")
            raise InputError(f"cannot open {self}: {error}") from None

    @property
    def fs(self) -> Any:
        return self._resolved[0]

    @property
    def path(self) -> str:
        return self._resolved[1]

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def request(self, verb: str, action: Callable[[], Result]) -> Result:
        """Run a repeatable action of bounded size on this location, retrying passing errors."""
        return patiently(action, f"{verb} {self}", self.patience_seconds)

    def details(self) -> dict[str, Any]:
        """fsspec's description of this file or folder: its `type`, its `size` and what else storage tells."""
        return self.request("find", lambda: self.fs.info(self.path))

    def exists(self) -> bool:
        try:
            self.details()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def entries(self) -> dict[str, dict[str, Any]]:
        """The details of what this folder holds, by sorted name; nothing if it does not exist."""
        try:
            listed = self.request("list", lambda: self.fs.ls(self.path, detail=True))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        by_path = {details["name"].rstrip("/"): details for details in listed}
        by_path.pop(self.path.rstrip("/"), None)
        return {path.rsplit("/", 1)[-1]: by_path[path] for path in sorted(by_path)}

    def children(self) -> list[str]:
        return list(self.entries())

    def matches(self) -> "dict[Location, dict[str, Any]]":
        """The details of what matches this location as a glob pattern, in sorted order."""
        found = self.request("list", lambda: self.fs.glob(self.path, detail=True))
        # The URL's own beginning may hold credentials, which the matches need too.
        origin = self.url.removesuffix(self.path)
        urls = {
            path: self.fs.unstrip_protocol(path) if origin == self.url else origin + path for path in found
        }
        return {replace(self, url=urls[path]): found[path] for path in sorted(found)}

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        if start is not None and start == stop:
            return b""  # S3 would ignore an empty range, and send the whole file.
        return self.request("read", lambda: self.fs.cat_file(self.path, start=start, end=stop))

    def sha256(self) -> str:
        """Of the file's content, in hexadecimal. Streaming is twice as quick as hashing what `read` gives."""

        def digest() -> str:
            with self.fs.open(self.path) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return self.request("read", digest)

    def write(self, content: bytes | memoryview, *, durable: bool = True) -> None:
        """Replace the file, whole or not at all. Scratch files need not be `durable` through a power cut."""
        if self.is_local:
            self._request_write(lambda: disk.write(Path(self.path), content, durable))
        else:
            self._request_write(lambda: self.fs.pipe_file(self.path, bytes(content)))

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Stream a file that is too large for `write`. It too appears whole or not at all."""
        try:
            with disk.writing(Path(self.path), durable=True) if self.is_local else self._uploading() as file:
                yield file
        except Exception as error:
            if not is_from_storage(error):
                raise
            raise failure(f"write {self}", error) from None

    def create(self, content: bytes) -> bool:
        """Write the file unless it exists, and say whether we did. `content` must be unique to the caller."""

        def attempt() -> bool:
            try:
                if self.is_local:
                    Path(self.path).parent.mkdir(parents=True, exist_ok=True)
                with self.fs.open(self.path, "xb") as file:
                    file.write(content)
            except OSError as error:
                # S3 tells the loser of the race "invalid argument", so look instead.
                if error.errno in REFUSALS or not self.fs.exists(self.path):
                    raise
                return bool(self.fs.cat_file(self.path) == content)
            return True

        return self._request_write(attempt)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                self.request("delete", partial(disk.remove, Path(self.path)))
            else:
                for file in self.request("list", partial(self.fs.find, self.path)):
                    with suppress(FileNotFoundError):
                        self.request("delete", partial(self.fs.rm_file, file))

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except ValueError as error:
            raise DamagedError(f"{self} is damaged: {error}") from None

    def write_json(self, document: Any) -> None:
        self.write(json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")

    def _request_write(self, action: Callable[[], Result]) -> Result:
        """To a write, "no such bucket" or "not a folder" is a refusal and not an answer."""
        try:
            return self.request("write", action)
        except ANSWERS as error:
            raise failure(f"write {self}", error) from None

    @contextmanager
    def _uploading(self) -> Iterator[BinaryIO]:
        file = self.fs.open(self.path, "wb", autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            file.discard()
            raise
        file.commit()
