"""Which files a data path stands for, the form of each, and the split that it belongs to."""

import glob
import logging
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from dist_rte.data.file_names import (
    FORMS,
    HIVE_SPLIT,
    OPENKE_STEM,
    SPLIT_STEM,
    SPLITS,
    SUPPORTED,
    hive_values,
    split_name,
)
from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.listing import Entries, followed, is_folder, is_hidden, refuse_unfinished, visible_entries
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

_VERSION_FIELDS = ("ETag", "etag", "mtime", "created")


def find_files(
    source: Location, reading: ReadingSettings | None = None, *, warns: bool = True
) -> dict[str, list[SourceFile]]:
    """The files of train, then of valid and test if there are any. A source without splits is all train."""
    splits, numbers = _Finder(reading or ReadingSettings(), warns).find(source), count()
    return {split: [replace(file, number=next(numbers)) for file in files] for split, files in splits.items()}


@dataclass(frozen=True)
class _Finder:
    reading: ReadingSettings
    warns: bool

    def find(self, source: Location) -> dict[str, list[SourceFile]]:
        if not source.exists():
            if glob.has_magic(str(source)):
                return {"train": self._matches(source)}
            raise InputError(f"{source} does not exist")
        details = source.details()
        if not is_folder(details):
            return {"train": [self._file(source, details)]}
        entries = visible_entries(source)
        splits = self._find_splits(source, entries)
        if not splits and entries.keys() >= {"run.json", "data"}:
            raise InputError(
                f"{source} is a run, and not data. Its prepared graph is {source / 'data'}, "
                "and --init-from starts from its model"
            )
        if not splits:
            return {"train": self._parts(source, entries)}
        if "train" not in splits:
            raise InputError(f"{source} has {' and '.join(splits)} data, but no train file")
        return {
            split: [file for name in names for file in self._files_at(source / name, entries[name])]
            for split, names in splits.items()
        }

    def _find_splits(self, folder: Location, entries: Entries) -> dict[str, list[str]]:
        """Names such as train.tsv, dev/, wordnet-test.txt, train-00.parquet, split=test/ or train2id.txt."""
        patterns = [OPENKE_STEM] if self.reading.form == "openke" else [SPLIT_STEM, HIVE_SPLIT, OPENKE_STEM]
        layouts = [
            {name: match for name in entries if (match := pattern.fullmatch(split_name(name).stem))}
            for pattern in patterns
        ]
        # A script named train.py must not hide a layout that has data.
        usable = (
            it for it in layouts if any(split_name(name).form or is_folder(entries[name]) for name in it)
        )
        found = next(usable, layouts[0])
        splits = {}
        for split in ("train", "valid", "test"):
            names = [name for name, match in found.items() if SPLITS[match["split"]] == split]
            folders = [name for name in names if is_folder(entries[name])]
            files = self._likeliest(
                [name for name in names if name not in folders], beside_folders=bool(folders)
            )
            names = sorted(folders + files) or names
            names = [name for name in names if not found[name]["prefix"]] or names
            are_parts = all(found[name]["part"] for name in names)
            if len(names) > 1 and not (are_parts and len({re.sub(r"\d+", "", name) for name in names}) == 1):
                raise InputError(f"{folder}: {' and '.join(names)} could each be the {split} data: keep one")
            if names:
                splits[split] = names
        return splits

    def _likeliest(self, names: list[str], beside_folders: bool = False) -> list[str]:
        """Those of the form asked for; else TSV and Parquet, beside which other forms often hold metadata."""
        asked = self.reading.form
        ranks: list[set[str | None]] = [{asked}] if asked else []
        ranks.append({"tsv", "parquet"})
        if not beside_folders:
            ranks += [{*FORMS.values(), "openke"}, {None} if asked else set()]
        tiers = ([name for name in names if split_name(name).form in forms] for forms in ranks)
        return next(filter(None, tiers), [])

    def _files_at(self, location: Location, details: dict[str, Any]) -> list[SourceFile]:
        if is_folder(details):
            return self._parts(location, visible_entries(location))
        return [self._file(location, details)]

    def _parts(self, folder: Location, entries: Entries) -> list[SourceFile]:
        if not (files := list(self._walk(folder, entries, {}))):
            raise InputError(f"{folder} holds no files of triples: {SUPPORTED}")
        return files

    def _walk(self, folder: Location, entries: Entries, partition: dict[str, str]) -> Iterator[SourceFile]:
        """A folder's own parts, or if it has none, those below its Hive folders such as relation=likes/."""
        folders = [name for name in entries if is_folder(entries[name])]
        names = self._likeliest([name for name in entries if name not in folders])
        below = [] if names else [name for name in folders if "=" in name]
        others = sorted(entries.keys() - {*names, *below})
        if self.warns and others and (names or below or partition):
            logger.warning("Not reading %d other entries of %s, such as %s", len(others), folder, others[0])
        for name in names:
            yield replace(self._file(folder / name, entries[name]), partition=partition)
        for name in below:
            yield from self._walk(
                folder / name, visible_entries(folder / name), partition | hive_values([name])
            )

    def _matches(self, pattern: Location) -> list[SourceFile]:
        found = pattern.matches()
        for folder in {match.url.rpartition("/")[0] for match in found}:
            refuse_unfinished(replace(pattern, url=folder))
        fixed = next((at for at, name in enumerate(pattern.path.split("/")) if glob.has_magic(name)), 0)
        files = [
            replace(
                self._file(match, followed(match, details)),
                partition=hive_values(match.path.split("/")[fixed:-1]),
            )
            for match, details in found.items()
            if not is_folder(details) and not is_hidden(match.name)
        ]
        if not files:
            raise InputError(f"no file matches {pattern}")
        return files

    def _file(self, location: Location, details: dict[str, Any]) -> SourceFile:
        form = self.reading.form or split_name(location.name).form
        if not form:
            raise InputError(f"cannot tell the form of {location} from its name: {SUPPORTED}")
        if form == "tsv" and not self.reading.form and self.reading.separator in ("comma", "semicolon"):
            form = "csv"
        file = _described(location, details, form)
        return replace(file, name_lists=_name_lists(location)) if form == "openke" else file


def _described(location: Location, details: dict[str, Any], form: str) -> SourceFile:
    if details["type"] != "file":
        raise InputError(f"{location} is a broken link, or not a regular file")
    if details["size"] is None:
        raise InputError(f"the server does not tell the size of {location}: download the file first")
    # Where storage tells of no version, we can never know that a file is unchanged.
    version = next((details[field] for field in _VERSION_FIELDS if field in details), uuid.uuid4())
    return SourceFile(
        location, int(details["size"]), str(version), form, split_name(location.name).compression
    )


def _name_lists(file: Location) -> dict[str, SourceFile]:
    folder = replace(file, url=file.url.rpartition("/")[0])
    return {
        kind: _described(folder / name, details, "openke")
        for name, details in visible_entries(folder).items()
        for kind in ("entity", "relation")
        if split_name(name)[:2] == (f"{kind}2id", "tsv")
    }
