"""Which files a data path stands for, the form of each, and the split that it belongs to."""

import glob
import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from dist_rte.data.archives import Member, inside_archive
from dist_rte.data.file_names import SUPPORTED, hive_values, split_name
from dist_rte.data.file_roles import (
    AmbiguousError,
    ListedPath,
    listed,
    parts_in_folder,
    splits_in_folder,
    splits_in_matches,
)
from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.listing import followed, is_hidden, refuse_unfinished, size_and_version, visible_entries
from dist_rte.data.manifest import GRAPH_FOLDER, MANIFEST_NAME
from dist_rte.data.ranged_file import fetch_each
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location, RefusedError
from dist_rte.storage.urls import WEB_PROTOCOLS, protocol_of, split_query

logger = logging.getLogger(__name__)

_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")

_Splits = dict[str, list[ListedPath]]


class QueryReading(ReadingSettings):
    """The settings for reading rows that are asked about, and not taken to be true.

    A file or a pattern is then read whatever its name says, so that a file of negatives can be scored.
    """


def find_files(
    source: Location, reading: ReadingSettings | None = None, *, logs_choice: bool = True
) -> dict[str, list[SourceFile]]:
    """The files of train, then of valid and test if there are any. A source without splits is all train.

    With `logs_choice`, one line of the log says which files became which split, and which were ignored.
    """
    finder = _Finder(reading or ReadingSettings())
    try:
        splits = finder.find(source)
    except AmbiguousError as doubt:
        example = shlex.quote(f"{finder.folder or source}/{{train.tsv,valid.tsv,test.tsv}}")
        raise InputError(
            f"{source}: {doubt}. Give one file, a pattern that matches only the files meant, or their names "
            f"in braces, as in {example}. A file's split is the word train, valid or test in its name"
        ) from None
    # Describing a remote file takes a request.
    numbered = enumerate(chain.from_iterable(splits.values()))
    described = iter(fetch_each(source, lambda pair: finder.source_file(*pair), numbered))
    files = {split: [next(described) for _ in entries] for split, entries in splits.items()}
    if logs_choice:
        finder.log(source, splits)
    return files


@dataclass
class _Finder:
    """Walks folders, patterns and archives to find each split's files, and notes the others for the log."""

    reading: ReadingSettings
    folder: Location | None = None  # the one that holds the splits or parts
    seen: list[ListedPath] = field(default_factory=list)
    entered: set[ListedPath] = field(default_factory=set)

    def find(self, source: Location) -> _Splits:
        """The files of each split, for a path that is a file, a folder, an archive or a pattern."""
        if not source.exists():
            member = inside_archive(source)
            return self.find(member) if member and member.exists() else self._in_pattern(member or source)
        entry = ListedPath(source.name, source, source.details(), is_named=True)
        if entry.is_folder or entry.name.is_archive:
            return self._in_folder(replace(entry, path=""))
        if entry.is_negatives and not self._is_query:
            raise InputError(f"by its name, {source} holds false triples. If they are true, rename it")
        return {"train": [entry]}

    def source_file(self, number: int, entry: ListedPath) -> SourceFile:
        """Describe a chosen file for its reader: its format, size, compression and Hive columns."""
        is_xml = entry.is_named and entry.name.ending == "xml"
        form = self.reading.form or ("rdfxml" if is_xml else entry.name.form)
        if not form:
            raise InputError(f"cannot tell the form of {entry.location} from its name: {SUPPORTED}")
        if form == "tsv" and not self.reading.form and self.reading.separator in ("comma", "semicolon"):
            form = "csv"
        return replace(
            _described(entry.location, entry.details, form),
            number=number,
            partition=hive_values(entry.path.split("/")[:-1]),
            name_lists=_name_lists(entry.location) if form == "openke" else {},
        )

    def log(self, source: Location, splits: _Splits) -> None:
        """Log which files became which split, and which were ignored."""
        used = self.entered.union(*splits.values())
        if splits["train"][0].name.form == "openke":
            used.update(entry for entry in self.seen if entry.name.stem in ("entity2id", "relation2id"))
        ignored = [entry for entry in self.seen if entry not in used]
        if self._is_query and not ignored:
            return
        if not self.seen:
            logger.info("Reading %s", source)
            return
        groups = {f"{split} from" if len(splits) > 1 else "read": files for split, files in splits.items()}
        groups["ignored as negatives"] = [entry for entry in ignored if entry.is_negatives]
        groups["ignored"] = [entry for entry in ignored if not entry.is_negatives]
        summary = "; ".join(f"{role} {listed(files)}" for role, files in groups.items() if files)
        logger.info("Files of %s: %s", source, summary)

    @property
    def _is_query(self) -> bool:
        return isinstance(self.reading, QueryReading)

    def _in_folder(self, folder: ListedPath) -> _Splits:
        """The files of each split in a folder or an archive. If no name tells of a split, all are train."""
        # A run that the user called test_run or train is not a split.
        entries = [entry for entry in self._enter(folder) if not (entry.splits and _is_run(entry))]
        if splits := splits_in_folder(entries, self.reading.form):
            return {split: self._files_of(chosen, split) for split, chosen in splits.items()}
        parts = self._parts(entries)
        if len(parts) == 1 and parts[0].name.is_archive:
            return self._in_folder(replace(self._passed(parts[0]), path=""))
        if not parts and self._is_query:
            parts = [entry for entry in entries if entry.name.form]
        if not parts:
            raise _nothing_to_read(folder, entries)
        return {"train": self._files_of(parts, "train")}

    def _enter(self, folder: ListedPath) -> list[ListedPath]:
        """List a folder or an archive. If an archive holds just one top folder, list that folder instead."""
        self.entered.add(folder)
        location = folder.location if folder.is_folder else Member.top_of(folder.location, folder.details)
        found = visible_entries(location)
        if found.keys() >= {"run.json", "data"}:
            raise InputError(
                f"{location} is a run, and not data. Its prepared graph is {location / 'data'}, "
                "and --init-from starts from its model"
            )
        if (
            isinstance(location, Member)
            and MANIFEST_NAME in found
            and any(map(GRAPH_FOLDER.fullmatch, found))
        ):
            raise InputError(f"{location} is a prepared graph in an archive: unpack it first")
        entries = [
            ListedPath(f"{folder.path}/{name}".lstrip("/"), location / name, found[name]) for name in found
        ]
        self.seen += entries
        if not folder.path:
            self.folder = location
        content = [entry for entry in entries if entry.is_folder or not entry.is_description]
        if isinstance(location, Member) and len(content) == 1 and content[0].is_folder:
            is_wrapper = "=" not in content[0].location.name and not content[0].is_negatives
            if is_wrapper:
                return self._enter(replace(self._passed(content[0]), path=folder.path))
        return entries

    def _passed(self, entry: ListedPath) -> ListedPath:
        """Record that the entry leads to the data, so that it is not logged as ignored, and return it."""
        self.entered.add(entry)
        return entry

    def _parts(self, entries: list[ListedPath]) -> list[ListedPath]:
        """A folder's own parts, or if it has none, those below its Hive folders such as relation=likes/."""
        hive_folders = [entry for entry in entries if entry.is_folder and "=" in entry.location.name]
        return parts_in_folder(entries, self.reading.form) or [
            part for folder in hive_folders for part in self._parts(self._enter(folder))
        ]

    def _files_of(self, entries: Iterable[ListedPath], split: str) -> list[ListedPath]:
        """The entries of one split, with each folder or archive replaced by its parts."""
        files = []
        for entry in entries:
            if entry.is_folder or entry.name.is_archive:
                if not (parts := self._parts(inside := self._enter(entry))):
                    raise _nothing_to_read(entry, inside)
                files += self._files_of(parts, split)
            else:
                files.append(entry)
        if strays := [file for file in files if not file.is_named and file.splits - {split}]:
            raise AmbiguousError(f"{listed(strays)} would be read as part of the {split} data")
        return files

    def _in_pattern(self, pattern: Location) -> _Splits:
        """The files of each split, among those that a glob or names in braces match."""
        if not (glob.has_magic(str(pattern)) or _ALTERNATIVES.search(str(pattern))):
            raise InputError(f"{pattern} does not exist")
        self.folder, rest = _fixed_start(pattern)
        matches = {
            entry.path: entry for each in _expanded(rest) for entry in _matches(self.folder, each)
        }.values()
        if not matches:
            raise InputError(f"no file matches {pattern}")
        self.seen += matches
        if len(matches) == 1 and (only := next(iter(matches))).name.is_archive:
            return self._in_folder(replace(self._passed(only), path=""))
        splits = {"train": list(matches)} if self._is_query else splits_in_matches(list(matches))
        return {
            split: [file for it in entries for file in self._files_of([it], min(it.splits, default=split))]
            for split, entries in splits.items()
        }


def _is_run(entry: ListedPath) -> bool:
    """Whether the entry is the folder of a training run."""
    return entry.is_folder and (entry.location / "run.json").exists()


def _nothing_to_read(folder: ListedPath, entries: list[ListedPath]) -> InputError:
    """The error for a folder in which none of the entries is a file of triples."""
    found = f", only {listed(entries)}. To read one of those, give its path" if entries else ""
    return InputError(f"{folder.location} holds no files of triples{found}: {SUPPORTED}")


def _fixed_start(pattern: Location) -> tuple[Location, str]:
    """The folder in which a pattern begins, and the rest of the pattern."""
    path, query = (pattern.inner_path, "") if isinstance(pattern, Member) else split_query(pattern.url)
    first_wildcard = min(path.index(mark) for mark in "*?[{" if mark in path)
    cut = path.rfind("/", 0, first_wildcard) + 1
    if isinstance(pattern, Member):
        return pattern.top / path[:cut], path[cut:]
    return replace(pattern, url=path[: cut - 1] + query), path[cut:]


def _expanded(pattern: str) -> list[str]:
    """`{a,b}.tsv` stands for a.tsv and b.tsv, as in a shell."""
    if not (braces := _ALTERNATIVES.search(pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [each for choice in braces[1].split(",") for each in _expanded(before + choice + after)]


def _matches(folder: Location, pattern: str) -> Iterator[ListedPath]:
    """Yield the visible files below `folder` that a glob matches, or the one file that a plain name gives."""
    location = folder / pattern
    if not glob.has_magic(pattern):
        if not location.exists():
            raise InputError(f"{location} does not exist")
        yield ListedPath(pattern, location, location.details(), is_named=True)
        return
    found = location.matches()
    for parent in {_parent(match) for match in found}:
        refuse_unfinished(parent)
    depth = folder.path.rstrip("/").count("/") + 1
    for match, details in found.items():
        names = match.path.split("/")[depth:]
        entry = ListedPath("/".join(names), match, followed(match, details))
        if not entry.is_folder and not is_hidden(match.name) and "__MACOSX" not in names:
            yield entry


def _parent(file: Location) -> Location:
    return file / ".." if isinstance(file, Member) else replace(file, url=file.url.rpartition("/")[0])


def _described(location: Location, details: dict[str, Any], form: str) -> SourceFile:
    """A file with its size, version and compression. Raises an InputError for compressed Parquet."""
    size, version = size_and_version(location, details)
    compression = split_name(location.name).compression or location.content_encoding()
    if compression and form == "parquet":
        raise InputError(f"{location} is stored with {compression}, but Parquet must be stored as it is")
    return SourceFile(location, size, version, form, compression)


def _name_lists(file: Location) -> dict[str, SourceFile]:
    """OpenKE's entity2id.txt and relation2id.txt, if they lie beside the file."""
    if not isinstance(file, Member) and protocol_of(file.url) in WEB_PROTOCOLS:
        return {}  # a web address has no folder that can be listed
    folder = _parent(file)
    try:
        entries = visible_entries(folder)
    except RefusedError:
        logger.warning("The names of %s are its ids, since its folder may not be listed", file)
        return {}
    return {
        kind: _described(folder / name, details, "openke")
        for name, details in entries.items()
        for kind in ("entity", "relation")
        if split_name(name)[:2] == (f"{kind}2id", "tsv")
    }
