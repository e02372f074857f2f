"""Which of the files in a folder or a pattern are train, valid and test, and which hold no true triples.

Only names are looked at. Where they leave doubt, `AmbiguousError` says why.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dist_rte.data.file_names import SPLITS, FileName, Meaning, are_numbered_parts, split_name
from dist_rte.data.listing import is_folder
from dist_rte.storage import Location

_NAMES_SHOWN = 6


class AmbiguousError(Exception):
    """The files' names do not settle what to read. The caller turns it into an InputError with advice."""


@dataclass(frozen=True, eq=False)
class ListedPath:
    """A file or folder that was found in a folder or by a pattern, and what its path says of its content."""

    path: str  # below the folder that was given, or below the fixed start of a pattern
    location: Location
    details: dict[str, Any]
    is_named: bool = False  # whether the user spelled out its name

    @property
    def is_folder(self) -> bool:
        return is_folder(self.details)

    @cached_property
    def name(self) -> FileName:
        return FileName(self.path, None, None, "") if self.is_folder else split_name(self.location.name)

    @cached_property
    def meanings(self) -> list[Meaning]:
        """What the name of each folder in the path says, and last what the entry's own name says."""
        *folders, own = self.path.split("/")
        return [*(Meaning.of(folder, True) for folder in folders), Meaning.of(own, self.is_folder)]

    @property
    def meaning(self) -> Meaning:
        """What the entry's own name says of its content."""
        return self.meanings[-1]

    @property
    def splits(self) -> set[str]:
        """The splits that the innermost name in the path mentions, of those names that mention any."""
        return next((meaning.splits for meaning in reversed(self.meanings) if meaning.splits), set())

    @property
    def split_path(self) -> str:
        """The path up to the first name that mentions its split. All parts in `train/` give `train`."""
        depth = next(depth for depth, meaning in enumerate(self.meanings) if meaning.splits == self.splits)
        return "/".join(self.path.split("/")[: depth + 1])

    @property
    def is_negatives(self) -> bool:
        """Whether its name, or that of a folder in its path, says that it holds false triples."""
        return any(meaning.is_negatives for meaning in self.meanings)

    @property
    def is_description(self) -> bool:
        """Whether its name says that it holds no triples, and the user did not ask for it by name."""
        return not self.is_named and (self.meaning.is_description or not self.name.may_be_data)


def splits_in_folder(entries: Sequence[ListedPath], form: str | None) -> dict[str, list[ListedPath]]:
    """The files or folders of each split. There are none if no name tells of a split."""
    usable = [entry for entry in entries if not (entry.is_negatives or entry.is_description)]
    if not any(entry.name.form or entry.splits for entry in usable):
        # With nothing else to read, relations_train.tsv and relations_test.tsv are the splits.
        usable = [entry for entry in entries if entry.name.form and entry.meaning.is_named_split]
    has_train_file = any(entry.splits == {"train"} and entry.name.form for entry in usable)
    # Beside a train file, a folder such as test_run/ is far likelier to hold a program's output than data.
    named = [
        entry
        for entry in usable
        if entry.splits and (entry.meaning.is_only_a_split or not (entry.is_folder and has_train_file))
    ]
    splits = {
        split: _choose_for_split(split, rivals, form)
        for split in ("train", "valid", "test")
        if (rivals := [entry for entry in named if entry.splits == {split}])
    }
    unused = [entry for entry in entries if entry.name.form and not entry.is_negatives]
    _refuse(
        [
            entry
            for entry in unused
            if entry.splits - splits.keys() and not entry.meaning.is_nodes_or_document
        ],
        "cannot tell whether to read {} as a split",
    )
    if not splits:
        return {}
    others = [entry for entry in usable if entry.name.form and not entry.splits]
    others = [entry for entry in others if not entry.meaning.may_be_description]
    if len(splits) < 3:
        _refuse([entry for entry in others if entry.meaning.is_held_out], "{} could be valid or test data")
    if splits.keys() == {"train"} and not splits["train"][0].meaning.is_only_a_split:
        _refuse(others, f"{listed(splits['train'])} may be the train data, or only a part beside {{}}")
    return _checked(splits)


def splits_in_matches(matches: Sequence[ListedPath]) -> dict[str, list[ListedPath]]:
    """The files of each split, among those that a pattern matches. Files of just one split are all train."""
    usable = [entry for entry in matches if not (entry.is_negatives or entry.is_description)]
    if not usable:
        raise AmbiguousError(f"by their names, {listed(matches)} hold no true triples")
    _refuse_possible_negatives(usable)
    if len({(*sorted(entry.splits), entry.meaning.is_held_out) for entry in usable}) == 1:
        _refuse_joined_splits(usable)
        return {"train": usable}
    _refuse([entry for entry in usable if len(entry.splits) != 1], "cannot tell the split of {}")
    splits = {
        split: files
        for split in ("train", "valid", "test")
        if (files := [entry for entry in usable if entry.splits == {split}])
    }
    if all(entry.is_named for entry in usable):
        return _with_train(splits)
    for split, files in splits.items():
        _refuse_rivals(split, files)
    return _checked(splits)


def parts_in_folder(entries: Sequence[ListedPath], form: str | None) -> list[ListedPath]:
    """The files that together make up a folder without splits."""
    files = [
        entry for entry in entries if not (entry.is_folder or entry.is_negatives or entry.is_description)
    ]
    files = _first_that_selects(
        files,
        lambda entry: form is not None and entry.name.form == form,
        lambda entry: entry.name.form is not None,
        lambda entry: entry.name.is_archive,
        lambda _: form is not None,
    )
    files = _without_copies(files)
    _refuse_possible_negatives(files)
    _refuse_joined_splits(files)
    if len(files) > 1:
        _refuse([entry for entry in files if entry.meaning.is_held_out], "{} could be valid or test data")
    for is_triples in (lambda it: it.says_triples, lambda it: not it.may_be_description):
        if sure := [entry for entry in files if is_triples(entry.meaning)]:
            doubtful = [entry for entry in files if not is_triples(entry.meaning)]
            _refuse(doubtful, f"cannot tell whether to read {{}} as triples, beside {listed(sure)}")
    if not form and len({"tsv" if _is_preferred(entry) else entry.name.form for entry in files}) > 1:
        raise AmbiguousError(f"{listed(files)} differ in form, so they may not be parts of one graph")
    return files


def listed(entries: Iterable[ListedPath]) -> str:
    """The entries' paths as a phrase for a message, such as `a.tsv, b.tsv and 7 more`."""
    paths = [entry.path + "/" * entry.is_folder for entry in entries]
    if len(paths) > _NAMES_SHOWN:
        paths[_NAMES_SHOWN - 1 :] = [f"{len(paths) - _NAMES_SHOWN + 1:,} more"]
    return " and ".join(filter(None, [", ".join(paths[:-1]), *paths[-1:]]))


def _choose_for_split(split: str, rivals: list[ListedPath], form: str | None) -> list[ListedPath]:
    """Of the entries whose names mention `split`, those to read. Raises AmbiguousError if in doubt."""
    rivals = _first_that_selects(
        rivals,
        lambda entry: form is not None and (entry.name.form == form or entry.is_folder),
        lambda entry: entry.name.form is not None or entry.is_folder,
        lambda _: True,
    )
    if any(not entry.meaning.qualifiers for entry in rivals):
        rivals = [it for it in rivals if not (it.meaning.is_derived or it.meaning.may_be_description)]
        # Beside test.txt, test_queries.txt is for another purpose. But train_extra.txt may be more to learn.
        rivals = [it for it in rivals if split == "train" or it.meaning.is_only_a_split]
    rivals = _without_copies(rivals)
    _refuse_rivals(split, rivals)
    return rivals


def _without_copies(entries: list[ListedPath]) -> list[ListedPath]:
    """Of files that differ only in their form, those that are likeliest to be the original."""
    by_stem = defaultdict(list)
    for entry in entries:
        by_stem[entry.name.stem.lower().removesuffix("2id")].append(entry)
    kept = {
        entry
        for copies in by_stem.values()
        for entry in _first_that_selects(
            copies,
            lambda entry: entry.is_folder or _is_preferred(entry),
            lambda entry: entry.name.form != "openke" and entry.name.ending != "del",
            lambda _: True,
        )
    }
    return [entry for entry in entries if entry in kept]


def _is_preferred(entry: ListedPath) -> bool:
    """Whether the file is TSV or Parquet. LibKGE's .del files do not count, as they hold only ids."""
    return entry.name.form in ("tsv", "parquet") and entry.name.ending != "del"


def _first_that_selects(entries: list[ListedPath], *tests: Callable[[ListedPath], bool]) -> list[ListedPath]:
    """The entries that pass the first of the tests that any entry passes, or none."""
    return next(filter(None, ([entry for entry in entries if test(entry)] for test in tests)), [])


def _refuse_rivals(split: str, entries: list[ListedPath]) -> None:
    """Raise AmbiguousError if several entries could be the split, and are not numbered parts of it."""
    by_path = {entry.split_path: entry for entry in entries}
    if len(by_path) > 1 and not are_numbered_parts(by_path):
        raise AmbiguousError(f"{listed(by_path.values())} could each be the {split} data")


def _refuse_possible_negatives(entries: list[ListedPath]) -> None:
    """Raise AmbiguousError if the name of a file that the user did not spell out hints at false triples."""
    doubtful = [it for it in entries if not it.is_named and any(m.may_be_negatives for m in it.meanings)]
    _refuse(doubtful, "{} may hold false triples")


def _refuse_joined_splits(entries: list[ListedPath]) -> None:
    """Refuse to pool files such as kgtrain.tsv and kgtest.tsv, whose splits are not words of their own."""
    by_path = {entry.path.lower(): entry for entry in entries if not (entry.is_named or entry.splits)}
    for path, entry in by_path.items():
        twins = [path.replace("train", word) for word, split in SPLITS.items() if split != "train"]
        twins += [re.sub(r"(?<![a-z])tr(?![a-z])", word, path) for word in ("va", "te", "ts")]
        if held_out := [by_path[twin] for twin in twins if twin in by_path and twin != path]:
            raise AmbiguousError(f"{listed([entry, *held_out])} may be different splits")


def _checked(splits: dict[str, list[ListedPath]]) -> dict[str, list[ListedPath]]:
    """Return the splits, or raise AmbiguousError if their files do not seem to belong together."""
    firsts = [entries[0] for entries in _with_train(splits).values()]
    if not firsts[0].meaning.is_inductive:
        _refuse(
            [entry for entry in firsts if entry.meaning.is_inductive],
            f"an inductive split, as in {{}}, has other entities than {listed(firsts[:1])}",
        )
    numbers = {tuple(re.findall(r"\d+", " ".join(it.name.stem for it in files))) for files in splits.values()}
    if len(splits) > 1 and len(numbers) == 1 and numbers.pop()[:2] == ("1", "2") and len(splits["train"]) > 1:
        # Each fold trains on what the others test on.
        folds = [entry for files in splits.values() for entry in files if "part" not in entry.meaning.words]
        _refuse(folds, "{} may be the folds of a cross-validation, and not parts")
    if len({entry.name.form == "openke" or entry.name.ending == "del" for entry in firsts}) > 1:
        raise AmbiguousError(f"some of {listed(firsts)} hold ids, and some hold names")
    return splits


def _with_train(splits: dict[str, list[ListedPath]]) -> dict[str, list[ListedPath]]:
    """Return the splits, or raise AmbiguousError if train is not among them."""
    if "train" not in splits:
        found = listed(entry for entries in splits.values() for entry in entries)
        raise AmbiguousError(f"there is {' and '.join(splits)} data in {found}, but no train file")
    return splits


def _refuse(entries: list[ListedPath], message: str) -> None:
    """If there are any entries, raise the message with their paths in place of `{}`."""
    if entries:
        raise AmbiguousError(message.replace("{}", listed(entries), 1))
