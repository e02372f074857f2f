"""Files on local disk or at any fsspec URL: whole writes, retries, and a deadline on every request."""

import errno
import json
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import fsspec
import tenacity
from fsspec.implementations.local import LocalFileSystem

from dist_rte.errors import DamagedError, DistRteError, InputError, PassingError, StorageError
from dist_rte.extras import import_extra

Result = TypeVar("Result")

_URL_SECRETS = re.compile(
    r"""(?<=://)[^\s@/:]*:[^\s@]*(@[^\s@/]*)*@  # user:password@
    | ((?<=http://)|(?<=https://))[^\s@/]*@      # token@
    | (?<=[^\s?])\?[\w-]+=[^\s'"]*               # ?signature=...
    """,
    re.VERBOSE,
)
_ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
_REFUSALS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG}
_NETWORK_LIBRARIES = {"botocore", "aiobotocore", "aiohttp", "gcsfs", "fsspec"}
# By protocol, the library and the extra that installs it.
_EXTRAS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}


def without_secrets(text: str) -> str:
    """Remove the password and the query, which may be a signature, from each URL in `text`."""
    return _URL_SECRETS.sub("", text) if "://" in text else text


@dataclass(frozen=True, repr=False)
class Location:
    """A file or folder. Its text form holds no credentials, so it is safe in logs and manifests."""

    url: str
    patience_seconds: float = 60.0

    @classmethod
    def of(cls, path: "str | os.PathLike[str]", patience_seconds: float = 60.0) -> "Location":
        """Make local paths absolute, because workers have working directories of their own."""
        url = os.fspath(path)
        absolute = url.rstrip("/") if "://" in url else str(Path(url).expanduser().absolute())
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
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(0.1, max=5),
            stop=tenacity.stop_before_delay(self.patience_seconds),
            reraise=True,
        )
        outcome = in_background(lambda: retrying(action))
        if not wait([outcome], self.patience_seconds).done:
            raise PassingError(f"cannot {verb} {self}: no answer for {self.patience_seconds:g} seconds")
        error = outcome.exception()
        if error is None or not _is_from_storage(error):
            return outcome.result()
        failure = PassingError if _may_pass(error) else StorageError
        raise failure(f"cannot {verb} {self}: {without_secrets(str(error))}") from None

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

    def write(self, content: bytes | memoryview, *, durable: bool = True) -> None:
        """Replace the file, whole or not at all. Scratch files need not be `durable` through a power cut."""
        if self.is_local:
            self._request_write(lambda: _replace_local(Path(self.path), content, durable))
        else:
            self._request_write(lambda: self.fs.pipe_file(self.path, bytes(content)))

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Stream a file that is too large for `write`. It too appears whole or not at all."""
        try:
            if self.is_local:
                with _replacing_local(Path(self.path), durable=True) as local:
                    yield local
                return
            file = self.fs.open(self.path, "wb", autocommit=False)
            try:
                with file:
                    yield file
            except BaseException:
                file.discard()
                raise
            file.commit()
        except OSError as error:
            raise StorageError(f"cannot write {self}: {without_secrets(str(error))}") from None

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
                if error.errno in _REFUSALS or not self.fs.exists(self.path):
                    raise
                return bool(self.fs.cat_file(self.path) == content)
            return True

        return self._request_write(attempt)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""

        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                # fsspec would read brackets in the path as a pattern, and delete what matches.
                self.request("delete", partial(_remove_local, Path(self.path)))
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
        except _ANSWERS as error:
            raise StorageError(f"cannot write {self}: {without_secrets(str(error))}") from None


def in_background(action: Callable[[], Result]) -> "Future[Result]":
    """Run on a daemon thread: unlike a pool's, it cannot keep the process alive if it hangs."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _is_from_storage(error: BaseException) -> bool:
    if isinstance(error, (*_ANSWERS, DistRteError)):
        return False
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES


def _may_pass(error: BaseException) -> bool:
    refused = isinstance(error, PermissionError) or getattr(error, "errno", None) in _REFUSALS
    misconfigured = type(error).__name__.endswith(("CredentialsError", "ValidationError"))
    return _is_from_storage(error) and not refused and not misconfigured


def _replace_local(path: Path, content: bytes | memoryview, durable: bool) -> None:
    with _replacing_local(path, durable) as file:
        file.write(content)


@contextmanager
def _replacing_local(path: Path, durable: bool) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    """Otherwise a manifest's name could reach the disk before those of the files that it commits."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove_local(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
