"""Files on local disk or at any fsspec URL, with atomic writes, retries and a deadline on every request."""

import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from fsspec.implementations.local import LocalFileSystem

from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import disk
from dist_rte.storage.clients import Client, client_for
from dist_rte.storage.retries import (
    FINAL_ERRNOS,
    PATH_ERRORS,
    RefusedError,
    Result,
    failure,
    in_background,
    is_from_storage,
    with_retries,
)
from dist_rte.storage.urls import normalized, split_query, with_home, without_secrets
from dist_rte.storage.write_order import PendingWrite

__all__ = ["Location", "RefusedError", "in_background", "with_home", "without_secrets"]

# The Arrow codec that undoes each Content-Encoding. Arrow's gzip reads deflate's zlib header too.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zstd": "zstd", "br": "brotli"}
_COMPRESSED_ENDINGS = (".gz", ".tgz", ".zst")
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True, repr=False)
class Location:
    """The address of a file or folder, on disk or at a URL, with methods to read and write it.

    Its text form holds no credentials, so it is safe in logs and manifests.
    """

    url: str
    patience_seconds: float = 60.0  # the deadline of each request, retries included

    @classmethod
    def of(cls, path: "str | os.PathLike[str]", patience_seconds: float = 60.0) -> "Location":
        """Return the location of a user's path or URL. A path becomes absolute, so that workers find it."""
        return cls(normalized(os.fspath(path)), patience_seconds)

    def __repr__(self) -> str:
        return without_secrets(split_query(self.url)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the connection, to be sent to a worker."""
        return Location, (self.url, self.patience_seconds)

    def __truediv__(self, name: str) -> "Location":
        address, query = split_query(self.url)
        return replace(self, url=f"{address}/{name}{query}")

    @property
    def name(self) -> str:
        """The last part of the path, without any query string."""
        return str(self).rsplit("/", 1)[-1]

    @cached_property
    def _client(self) -> Client:
        return client_for(self.url)

    @property
    def fs(self) -> Any:
        """The fsspec file system. Use it inside `request`, which adds retries and a deadline."""
        return self._client.fs

    @property
    def path(self) -> str:
        """The path within `fs`. For a web URL it holds the query, so never show it."""
        return self._client.path

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def request(self, verb: str, action: Callable[[], Result]) -> Result:
        """Return `action()`, retrying transient errors until the deadline. An error says "cannot `verb`".

        The action must be safe to repeat, and small enough to finish within `patience_seconds`.
        """
        return with_retries(action, f"{verb} {self}", self.patience_seconds)

    def details(self) -> dict[str, Any]:
        """Return fsspec's description of this file or folder, which has at least its `type` and `size`."""
        return self.request("find", lambda: self.fs.info(self.path))

    def exists(self) -> bool:
        try:
            self.details()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def entries(self) -> dict[str, dict[str, Any]]:
        """Return fsspec's description of each entry in this folder, if it exists, by sorted name."""
        try:
            listed = self.request("list", lambda: self.fs.ls(self.path, detail=True))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        by_path = {details["name"].rstrip("/"): details for details in listed}
        by_path.pop(self.path.rstrip("/"), None)
        return {path.rsplit("/", 1)[-1]: by_path[path] for path in sorted(by_path)}

    def children(self) -> list[str]:
        """Return the sorted names of the entries in this folder, or none if it does not exist."""
        return list(self.entries())

    def matches(self) -> "dict[Location, dict[str, Any]]":
        """Treat this location as a glob pattern, and return fsspec's description of each match, sorted."""
        found = self.request("list", lambda: self.fs.glob(self.path, detail=True))
        # The URL's own beginning may hold credentials, which the matches need too.
        origin = self.url.removesuffix(self.path)
        urls = {
            path: self.fs.unstrip_protocol(path) if origin == self.url else origin + path for path in found
        }
        return {replace(self, url=urls[path]): found[path] for path in sorted(found)}

    def content_encoding(self) -> str | None:
        """Return the Arrow codec of the file's Content-Encoding, or None if it has none or its name says it.

        `gsutil cp -Z` stores files that way. Their sizes and byte ranges count the compressed bytes.
        """
        if self.is_local or self.name.lower().endswith(_COMPRESSED_ENDINGS):
            return None
        header = self.request("find", self._client.content_encoding) or ""
        # The header often holds things that are no compression, such as aws-chunked or UTF-8.
        return next(filter(None, (_CODECS.get(word.strip()) for word in header.lower().split(","))), None)

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        """Return a range of the stored bytes, or else the whole file with a gzip Content-Encoding undone.

        A web server that does not support ranges sends all the stored bytes instead of the range.
        """
        if start is not None and start == stop:
            return b""  # S3 would ignore an empty range, and send the whole file.
        content = self.request("read", partial(self._client.stored_bytes, start, stop))
        if not (start is stop is None and content.startswith(_GZIP_MAGIC) and self.content_encoding()):
            return content
        try:
            return gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise DamagedError(f"{self} is damaged: {error}") from None

    def sha256(self) -> str:
        """Return the file's SHA-256 in hexadecimal. It streams, which is twice as quick as reading first."""

        def digest() -> str:
            with self.fs.open(self.path) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return self.request("read", digest)

    def write(self, content: bytes | memoryview, *, durable: bool = True) -> None:
        """Replace the file, whole or not at all. Scratch files need not be `durable` through a power cut.

        If this times out, the content may still arrive, but not after that of a later write.
        """
        with PendingWrite(self.url) as pending:
            if self.is_local:
                self._request_write(lambda: disk.write(Path(self.path), content, durable, pending.publishing))
            else:
                self._request_write(lambda: self._client.replace(bytes(content), pending))

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Yield a binary stream whose content replaces the file only if the block ends without an error."""
        self._require_writable()
        try:
            with disk.writing(Path(self.path), True) if self.is_local else self._client.uploading() as file:
                yield file
        except Exception as error:
            if not is_from_storage(error):
                raise
            raise failure(f"write {self}", error) from None

    def create(self, content: bytes) -> bool:
        """Write the file unless it exists, in one atomic step, and return whether this call wrote it.

        `content` must be unique to the caller, so that a retry can recognise its own earlier write.
        """

        def attempt() -> bool:
            try:
                if self.is_local:
                    Path(self.path).parent.mkdir(parents=True, exist_ok=True)
                self._client.create(content)
            except OSError as error:
                # S3 tells the loser of the race "invalid argument", so look at the file instead.
                if error.errno in FINAL_ERRNOS or not self.fs.exists(self.path):
                    raise
                return bool(self.fs.cat_file(self.path) == content)
            return True

        return self._request_write(attempt)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        self._require_writable()
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                self.request("delete", partial(disk.remove, Path(self.path)))
            else:
                for file in self.request("list", partial(self.fs.find, self.path)):
                    with suppress(FileNotFoundError):
                        self.request("delete", partial(self.fs.rm_file, file))

    def read_json(self) -> Any:
        """Return the file's parsed JSON, or raise a DamagedError if it is not JSON."""
        try:
            return json.loads(self.read())
        except ValueError as error:
            raise DamagedError(f"{self} is damaged: {error}") from None

    def write_json(self, document: Any) -> None:
        self.write(json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")

    def _request_write(self, action: Callable[[], Result]) -> Result:
        """Return `action()`, with retries. A missing bucket or a wrong kind of path raises a StorageError."""
        self._require_writable()
        try:
            return self.request("write", action)
        except PATH_ERRORS as error:
            if isinstance(error, FileNotFoundError) and not self.is_local:
                raise RefusedError(f"cannot write {self}: its bucket does not exist") from None
            raise failure(f"write {self}", error) from None

    def _require_writable(self) -> None:
        if self._client.is_read_only:
            raise InputError(
                f"cannot write {self}: web URLs are read-only. Use a path, s3://, gs:// or az://"
            )
