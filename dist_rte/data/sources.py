"""Which files a data path stands for, and the split that each belongs to."""

import glob
import logging
import re
import uuid
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dist_rte.errors import InputError
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

# A writer of parts keeps a file of this name among them until the last is written.
UNFINISHED_MARKER = "_UNFINISHED"

_FORMS = {"tsv": "tsv", "txt": "tsv", "parquet": "parquet", "pq": "parquet"}
_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_SUPPORTED = "triples are read from .parquet, .tsv and .txt files (text may be .gz, .bz2, .zst or .lz4)"
_SPLITS = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
}
_SPLIT_STEM = re.compile(rf"(?P<prefix>.*[-_.])?(?P<split>{'|'.join(_SPLITS)})(?P<part>[-_.]?\d[-_.\dof]*)?")
_VERSION_FIELDS = ("ETag", "etag", "mtime", "created")


@dataclass(frozen=True)
class SourceFile:
    location: Location
    size: int
    version: str  # changes when the content does


class FileName(NamedTuple):
    stem: str
    form: str | None
    compression: str | None


def split_name(name: str) -> FileName:
    stem, _, ending = name.lower().rpartition(".")
    compression = _COMPRESSIONS.get(ending)
    if compression:
        stem, _, ending = stem.rpartition(".")
    form = _FORMS.get(ending)
    return FileName(stem or ending, None if form == "parquet" and compression else form, compression)


def find_files(source: Location) -> dict[str, list[SourceFile]]:
    """The files of train, then of valid and test if there are any. A source without splits is all train."""
    if not source.exists():
        if glob.has_magic(str(source)):
            return {"train": _matches(source)}
        raise InputError(f"{source} does not exist")
    details = source.details()
    if details["type"] != "directory":
        return {"train": [_file(source, details)]}
    entries = _visible_entries(source)
    splits = _find_splits(source, entries)
    if not splits:
        return {"train": _parts(source, entries)}
    if "train" not in splits:
        raise InputError(f"{source} has {' and '.join(splits)} data, but no train file")
    return {
        split: [file for name in names for file in _files_at(source / name, entries[name])]
        for split, names in splits.items()
    }


def _find_splits(folder: Location, entries: dict[str, Any]) -> dict[str, list[str]]:
    """Names such as train.tsv, dev/, wordnet-test.txt, or numbered parts such as train-00.parquet."""
    found = {name: match for name in entries if (match := _SPLIT_STEM.fullmatch(split_name(name).stem))}
    splits = {}
    for split in ("train", "valid", "test"):
        names = [name for name, match in found.items() if _SPLITS[match["split"]] == split]
        names = [name for name in names if _is_usable(name, entries[name])] or names
        names = [name for name in names if not found[name]["prefix"]] or names
        are_parts = all(found[name]["part"] for name in names)
        if len(names) > 1 and not (are_parts and len({re.sub(r"\d+", "", name) for name in names}) == 1):
            raise InputError(f"{folder}: {' and '.join(names)} could each be the {split} data: keep one")
        if names:
            splits[split] = names
    return splits


def _files_at(location: Location, details: dict[str, Any]) -> list[SourceFile]:
    if details["type"] == "directory":
        return _parts(location, _visible_entries(location))
    return [_file(location, details)]


def _parts(folder: Location, entries: dict[str, Any]) -> list[SourceFile]:
    names = [name for name in entries if entries[name]["type"] != "directory" and split_name(name).form]
    if not names:
        raise InputError(f"{folder} holds no files of triples: {_SUPPORTED}")
    if others := sorted(entries.keys() - names):
        logger.warning("Not reading %d other entries of %s, such as %s", len(others), folder, others[0])
    return [_file(folder / name, entries[name]) for name in names]


def _matches(pattern: Location) -> list[SourceFile]:
    found = pattern.matches()
    for folder in {match.url.rpartition("/")[0] for match in found}:
        _refuse_unfinished(replace(pattern, url=folder))
    files = [
        _file(match, _followed(match, details))
        for match, details in found.items()
        if details["type"] != "directory" and not _is_hidden(match.name)
    ]
    if not files:
        raise InputError(f"no file matches {pattern}")
    return files


def _file(location: Location, details: dict[str, Any]) -> SourceFile:
    if not split_name(location.name).form:
        raise InputError(f"cannot tell the form of {location} from its name: {_SUPPORTED}")
    if details["type"] != "file":
        raise InputError(f"{location} is a broken link, or not a regular file")
    if details["size"] is None:
        raise InputError(f"the server does not tell the size of {location}: download the file first")
    # Where storage tells of no version, we can never know that a file is unchanged.
    version = next((details[field] for field in _VERSION_FIELDS if field in details), uuid.uuid4())
    return SourceFile(location, int(details["size"]), str(version))


def _visible_entries(folder: Location) -> dict[str, Any]:
    _refuse_unfinished(folder)
    entries = folder.entries()
    return {name: _followed(folder / name, entries[name]) for name in entries if not _is_hidden(name)}


def _followed(location: Location, listed: dict[str, Any]) -> dict[str, Any]:
    """A listing describes a link itself, whose time stays the same when its target changes."""
    return location.details() if listed.get("islink") and location.exists() else listed


def _refuse_unfinished(folder: Location) -> None:
    if (folder / UNFINISHED_MARKER).exists():
        raise InputError(f"{folder} was not written to the end: delete it and generate it again")


def _is_usable(name: str, details: dict[str, Any]) -> bool:
    return details["type"] == "directory" or split_name(name).form is not None


def _is_hidden(name: str) -> bool:
    """Spark and others keep their own files, such as _SUCCESS, beside the parts."""
    return name.startswith((".", "_"))
