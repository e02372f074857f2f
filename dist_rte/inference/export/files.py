"""The files of an export, which replace those of an earlier one and nothing else."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from dist_rte.errors import DamagedError, InputError
from dist_rte.inference.written import parquet_metadata
from dist_rte.storage import Location

MODEL_KEY = "dist-rte model"
_LISTING_FORMAT = "dist-rte export"


class Files(ExitStack):
    def __init__(self, folder: Location, is_ours: Callable[[Location], bool]) -> None:
        super().__init__()
        self._folder, self._is_ours = folder, is_ours
        self.sinks: dict[str, BinaryIO] = {}

    @property
    def written(self) -> list[Location]:
        return [self._folder / name for name in self.sinks]

    def open(self, name: str) -> BinaryIO:
        file = self._folder / name
        if file.exists() and not self._is_ours(file):
            raise InputError(f"{file} exists and is not an earlier export: choose another --out")
        self.sinks[name] = self.enter_context(file.writing())
        return self.sinks[name]


def parquet_files(folder: Location) -> Files:
    """They describe themselves."""
    return Files(folder, lambda file: MODEL_KEY.encode() in parquet_metadata(file))


@contextmanager
def listed_files(folder: Location, format: str, facts: dict[str, str]) -> Iterator[Files]:
    """Other formats have no room for metadata, so a listing describes the files, with their sizes."""
    listing = folder / f"export-{format}.json"
    earlier = _sizes_in(listing)

    def is_ours(file: Location) -> bool:
        return earlier.get(file.name) == file.details()["size"]

    with Files(folder, is_ours) as files:
        yield files
        sizes = {name: sink.tell() for name, sink in files.sinks.items()}
    listing.write_json({"format": _LISTING_FORMAT, **facts, "files": sizes})
    for name in set(folder.children()).intersection(earlier).difference(sizes):
        if is_ours(folder / name):
            (folder / name).remove()


def _sizes_in(listing: Location) -> dict[str, int]:
    if not listing.exists():
        return {}
    with suppress(DamagedError, IsADirectoryError):
        if isinstance(document := listing.read_json(), dict) and document.get("format") == _LISTING_FORMAT:
            return document.get("files", {})
    raise InputError(f"{listing} exists and is not an earlier export: choose another --out")
