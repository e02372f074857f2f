"""Zip and tar archives, seen as the folders that they hold.

Readers need to seek, so compressed content is unpacked, once in each process, into a temporary file that
has no name. Nothing is ever written to a path that comes from an archive.
"""

import io
import lzma
import os
import posixpath
import re
import shutil
import stat
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any, cast

import pyarrow as pa

from dist_rte.data.file_names import split_name
from dist_rte.data.listing import Entries, size_and_version
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError
from dist_rte.storage import Location
from dist_rte.storage.urls import split_query

_BUFFER_BYTES = 1 << 20
# A thread reads one archive at a time, so none that is in use is dropped and has to be unpacked again.
_ARCHIVES_KEPT_OPEN = 2 * (os.cpu_count() or 1)
_FOLDER = {"type": "directory", "size": 0}
# zipfile raises RuntimeError for a password, or for a method of compression that it lacks.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class Archive:
    """A zip or tar file, with the size and version that tell whether it has changed."""

    location: Location
    size: int
    version: str


@dataclass(frozen=True, repr=False)
class Member(Location):
    """A file or folder in an archive. It can be listed, read, and sent to a worker."""

    archive: Archive = field(kw_only=True)
    inner_path: str = field(kw_only=True)  # empty for the archive's top

    @classmethod
    def top_of(cls, location: Location, details: dict[str, Any]) -> "Member":
        """The folder at the top of the archive at `location`, of which storage tells these `details`."""
        return _member(Archive(location, *size_and_version(location, details)), "")

    def __reduce__(self) -> tuple[Any, ...]:
        return _member, (self.archive, self.inner_path)

    def __repr__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Member":
        return _member(self.archive, _normalised(f"{self.inner_path}/{name}"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.inner_path)

    @property
    def path(self) -> str:
        return f"/{self.inner_path}"

    @property
    def top(self) -> "Member":
        return _member(self.archive, "")

    @property
    def is_local(self) -> bool:
        return False

    def details(self) -> dict[str, Any]:
        folders, (folder, name) = _open_archive(self.archive).folders, posixpath.split(self.inner_path)
        if self.inner_path in folders:
            return _FOLDER
        if name not in folders.get(folder, {}):
            raise FileNotFoundError(self.url)
        return folders[folder][name]

    def entries(self) -> Entries:
        return dict(sorted(_open_archive(self.archive).folders.get(self.inner_path, {}).items()))

    def matches(self) -> dict[Location, dict[str, Any]]:
        return {
            self.top / f"{folder}/{name}": details
            for folder, entries in sorted(_open_archive(self.archive).folders.items())
            for name, details in sorted(entries.items())
            if PurePosixPath("/", folder, name).match(self.path)
        }

    def content_encoding(self) -> None:
        return None

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        start, stop, _ = slice(start, stop).indices(self.details()["size"])
        return _open_archive(self.archive).read(self.inner_path, start, max(start, stop))


def inside_archive(location: Location) -> Member | None:
    """The member that a path such as graphs.zip/wn18rr names, or None if it leads through no archive."""
    address, query = split_query(location.url)
    for slash in re.finditer("/", address):
        outer = Location(address[: slash.start()] + query, location.patience_seconds)
        is_host = outer.url.count("/") == 2 and "://" in outer.url
        if split_name(outer.name).is_archive and not is_host and outer.exists():
            details = outer.details()
            if details["type"] == "file":
                return Member.top_of(outer, details) / address[slash.end() :]
    return None


def _member(archive: Archive, inner_path: str) -> Member:
    return Member(f"{archive.location}/{inner_path}".rstrip("/"), archive=archive, inner_path=inner_path)


def _normalised(path: str) -> str:
    """A member's path with forward slashes, and without `.`, `..` or a leading slash."""
    return posixpath.normpath("/" + path.replace("\\", "/").lstrip("/")).lstrip("/")


class _OpenArchive:
    """One archive's listing and unpacked bytes, which the threads of a process share."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self.folders: dict[str, Entries] = {}
        self._zip: zipfile.ZipFile | None = None
        self._still_packed: dict[str, zipfile.ZipInfo] = {}
        self._offsets: dict[str, int] = {}
        self._unpacked: IO[bytes] | None = None  # None for a plain tar, whose members are read in place

    def __del__(self) -> None:
        if self._unpacked:
            self._unpacked.close()

    def listed(self) -> "_OpenArchive":
        """Read the archive's table of contents into `folders`, unless that is done, and return self."""
        with self._lock, self._reporting_damage():
            if not self.folders:
                name = split_name(self._archive.location.name)
                compression = name.compression or self._archive.location.content_encoding()
                if name.ending == "zip" and compression:
                    raise zipfile.BadZipFile(f"the zip file is itself compressed with {compression}")
                sizes = self._list_zip() if name.ending == "zip" else self._list_tar(compression)
                self.folders = self._tree(sizes)
        return self

    def read(self, path: str, start: int, stop: int) -> bytes:
        """The bytes from `start` to `stop` of the member at `path`, which is unpacked first if need be."""
        with self._lock, self._reporting_damage():
            if path not in self._offsets:
                assert self._zip is not None
                with self._zip.open(self._still_packed[path]) as packed:
                    self._offsets[path] = self._unpack(packed)
        offset = self._offsets[path]
        if self._unpacked:
            return os.pread(self._unpacked.fileno(), stop - start, offset + start)
        file = RangedFile(self._archive.location, self._archive.size)
        file.seek(offset + start)
        return file.read(stop - start)

    def _list_zip(self) -> Iterator[tuple[str, int | None]]:
        """Yield the path and size of each file in a zip archive. A link has no size."""
        self._zip = zipfile.ZipFile(self._opened())
        for member in self._zip.infolist():
            if not member.is_dir():
                self._still_packed[_normalised(member.filename)] = member
                yield member.filename, None if stat.S_ISLNK(member.external_attr >> 16) else member.file_size

    def _list_tar(self, compression: str | None) -> Iterator[tuple[str, int | None]]:
        """Yield the path and size of each file in a tar archive, which is unpacked first if compressed."""
        file = self._opened()
        if compression:
            self._unpack(decompressed(file, compression))
            file = cast(IO[bytes], self._unpacked)
            file.seek(0)
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                if not member.isdir():
                    self._offsets[_normalised(member.name)] = member.offset_data
                    yield member.name, member.size if member.isreg() and not member.issparse() else None
            # tarfile takes a header that is cut short, or damaged, for the end of the archive.
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut short, or damaged")

    def _tree(self, sizes: Iterator[tuple[str, int | None]]) -> dict[str, Entries]:
        """Each folder's entries. A member without a size is a link or a device, and cannot be read."""
        folders: dict[str, Entries] = defaultdict(dict, {"": {}})
        for path, size in sizes:
            folder, name = posixpath.split(_normalised(path))
            kind = "other" if size is None else "file"
            folders[folder][name] = {"type": kind, "size": size or 0, "etag": self._archive.version}
            while folder:
                folder, name = posixpath.split(folder)
                folders[folder][name] = _FOLDER
        return dict(folders)

    def _opened(self) -> IO[bytes]:
        source = _Readable(RangedFile(self._archive.location, self._archive.size))
        return io.BufferedReader(source, _BUFFER_BYTES)

    def _unpack(self, stream: IO[bytes]) -> int:
        """Append the stream to the temporary file, and return the offset at which it begins."""
        self._unpacked = self._unpacked or tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as we do)
        offset = self._unpacked.seek(0, io.SEEK_END)
        shutil.copyfileobj(stream, self._unpacked, _BUFFER_BYTES)
        self._unpacked.flush()
        return offset

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise InputError(f"cannot unpack {self._archive.location}: {error}") from None


class _Readable(io.RawIOBase):
    """Gives a file the `readinto` that a buffer needs."""

    def __init__(self, file: RangedFile) -> None:
        self._file = file

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def decompressed(file: IO[bytes], compression: str) -> IO[bytes]:
    """A stream of the content. Arrow has every codec that we read except xz."""
    return cast(IO[bytes], lzma.LZMAFile(file) if compression == "xz" else pa.input_stream(file, compression))


_kept_open, _opening = lru_cache(_ARCHIVES_KEPT_OPEN)(_OpenArchive), threading.Lock()


def _open_archive(archive: Archive) -> _OpenArchive:
    """The archive, opened and listed. The most recently used ones stay open."""
    with _opening:
        contents = _kept_open(archive)
    return contents if contents.folders else contents.listed()
