"""The files of an export, which replace those of an earlier one and nothing else.

No file system swaps several files at once. So the new files are first written where readers do not look,
then the earlier export is deleted, and only then do the new files get their names. Whenever that is cut
short, the folder holds files of one model alone. Meanwhile a journal lists the files of both exports, so
that the next export can tell what is left of them from the user's own files.
"""

import logging
import re
import signal
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO

from dist_rte.errors import DamagedError, InputError, StorageError
from dist_rte.inference.tables import parquet_metadata
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

MODEL_KEY = "dist-rte model"
PARQUET_FILES = ("entities.parquet", "relations.parquet")
_LISTING_FORMAT = "dist-rte export"
_LISTING_NAME = re.compile(r"export-[a-z0-9]+\.json")
_JOURNAL_NAME = ".dist-rte-export.json"
_DRAFTS_NAME = re.compile(r"\.dist-rte-export-[0-9a-f]{32}")


class ExportFiles:
    """The files that an export is writing. `exporting` makes one, and publishes them."""

    def __init__(self, folder: Location, format: str, facts: dict[str, str], closing: ExitStack) -> None:
        self._folder, self._facts, self._closing = folder, facts, closing
        # Parquet files describe themselves. Other formats have no room for that, so they get a listing.
        self._listing = None if format == "parquet" else f"export-{format}.json"
        # An upload is invisible until it is completed, so only a local export needs a folder of drafts.
        self._drafts = folder / f".dist-rte-export-{uuid.uuid4().hex}" if folder.is_local else folder
        self._sinks: dict[str, BinaryIO] = {}
        self._replaced = self._files_to_replace()
        if self._listing:
            self._refuse_users_file(self._listing)

    @property
    def written(self) -> list[Location]:
        """The locations that the opened files have once they are published."""
        return [self._folder / name for name in self._sinks]

    def open(self, name: str) -> BinaryIO:
        """Return a stream for a new file of the export. Raise InputError if a user's file has that name.

        Open the format's main file first: it is then the first to be deleted and the last to appear.
        """
        self._refuse_users_file(name)
        self._sinks[name] = self._closing.enter_context((self._drafts / name).writing())
        return self._sinks[name]

    def publish(self) -> None:
        """Finish writing, delete the earlier export, and give the new files their names."""
        sizes = {name: sink.tell() for name, sink in self._sinks.items()}
        if self._folder.is_local:
            self._finish_writing(sizes)  # a full disk shows here, while the earlier export is still whole
        self._replaced = self._files_to_replace()  # the folder may have changed during a long export
        for name in filter(None, [self._listing, *sizes]):
            self._refuse_users_file(name)
        journal = {"format": _LISTING_FORMAT, "files": [*self._replaced.items(), *sizes.items()]}
        with _postponing_signals():
            (self._drafts / _JOURNAL_NAME).write_json(journal)
            self._move_into_place(_JOURNAL_NAME)
            for name in self._replaced:
                (self._folder / name).remove()
            if not self._folder.is_local:
                self._finish_writing(sizes)
            for name in filter(None, [*reversed(sizes), self._listing]):
                self._move_into_place(name)
            (self._folder / _JOURNAL_NAME).remove()
        if others := [name for name in self._replaced if name not in (*sizes, self._listing)]:
            logger.info("Deleted the rest of an earlier export: %s", ", ".join(others))

    def remove_drafts(self) -> None:
        """Delete the hidden folder in which a local export is written before it is published."""
        if self._folder.is_local:
            with _postponing_signals():
                self._drafts.remove()

    def _files_to_replace(self) -> dict[str, int]:
        """Return the sizes, by name, of the files of earlier exports, in the order in which to delete them.

        A whole export of the same model in another format is not among them, unless a swap was cut short.
        """
        entries, model = self._folder.entries(), self._facts["parameters"]
        sizes = {name: details["size"] for name, details in entries.items() if details["type"] == "file"}
        was_cut_short = _JOURNAL_NAME in sizes
        listed: list[Any] = []
        for name in filter(_LISTING_NAME.fullmatch, sizes):
            listing = _read_listing(self._folder / name)
            if listing and (was_cut_short or name == self._listing or listing.get("parameters") != model):
                listed += [(name, sizes[name]), *self._unchanged_files(listing, sizes)]
        for name in (name for name in PARQUET_FILES if name in sizes):
            metadata = parquet_metadata(self._folder / name)
            is_outdated = was_cut_short or not self._listing or metadata.get(b"parameters") != model.encode()
            if MODEL_KEY.encode() in metadata and is_outdated:
                listed.append((name, sizes[name]))
        if was_cut_short:
            listed += _read_listing(self._folder / _JOURNAL_NAME).get("files", [])
        return {name: size for name, size in listed if sizes.get(name) == size}

    def _unchanged_files(self, listing: dict[str, Any], sizes: dict[str, int]) -> Iterator[tuple[str, int]]:
        """Yield each listed file's name and size, unless the user has saved something else in its place."""
        for name, size in listing.get("files", {}).items():
            checksum = listing.get("beginnings", {}).get(name)
            if sizes.get(name) == size and checksum in (None, _checksum_of_beginning(self._folder / name)):
                yield name, size

    def _refuse_users_file(self, name: str) -> None:
        """Raise InputError if the folder has a file of this name that is not from an earlier export."""
        file = self._folder / name
        if name not in self._replaced and file.exists():
            raise InputError(f"{file} exists and is not an earlier export: choose another --out")

    def _finish_writing(self, sizes: dict[str, int]) -> None:
        """Close all streams, and write the listing of the files' `sizes` if the format has one."""
        self._closing.close()
        if self._listing:
            beginnings = {name: _checksum_of_beginning(self._drafts / name) for name in sizes}
            listing = {"format": _LISTING_FORMAT, **self._facts, "files": sizes, "beginnings": beginnings}
            (self._drafts / self._listing).write_json(listing)

    def _move_into_place(self, name: str) -> None:
        """Rename a local draft to its final name. An upload already has that name."""
        if self._folder.is_local:
            draft, file = self._drafts / name, self._folder / name
            try:
                Path(draft.path).replace(file.path)
            except OSError as error:
                raise StorageError(f"cannot write {file}: {error.strerror}") from None


@contextmanager
def exporting(folder: Location, format: str, facts: dict[str, str]) -> Iterator[ExportFiles]:
    """Yield the files to write, and publish them if the block ends without an error."""
    with _interrupted_by_sigterm():
        for name in filter(_DRAFTS_NAME.fullmatch, folder.children()):
            (folder / name).remove()  # of an export that was killed
        closing = ExitStack()
        files = ExportFiles(folder, format, facts, closing)
        try:
            with closing:
                yield files
                files.publish()
        finally:
            files.remove_drafts()


def _checksum_of_beginning(file: Location) -> int:
    """Return the CRC-32 of a file's first 64 KiB.

    That tells an array from another of the same size, such as its normalised rows, without reading it all.
    """
    return zlib.crc32(file.read(0, 1 << 16))


def _read_listing(file: Location) -> dict[str, Any]:
    """Return the content of a listing or a journal, or nothing if the file is not one."""
    with suppress(DamagedError):
        if isinstance(document := file.read_json(), dict) and document.get("format") == _LISTING_FORMAT:
            return document
    return {}


@contextmanager
def _handling(
    numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], Any]
) -> Iterator[None]:
    """Use `handler` for these signals within the block, if this is the main thread."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in numbers:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _interrupted_by_sigterm() -> AbstractContextManager[None]:
    """Treat SIGTERM like Ctrl-C, where it would otherwise end the process before the drafts are deleted."""
    is_fatal = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return _handling([signal.SIGTERM] if is_fatal else [], signal.default_int_handler)


@contextmanager
def _postponing_signals() -> Iterator[None]:
    """Hold back SIGINT and SIGTERM within the block, and raise them again at its end."""
    received: list[int] = []
    with _handling([signal.SIGINT, signal.SIGTERM], lambda number, frame: received.append(number)):
        yield
    for number in received:
        signal.raise_signal(number)
