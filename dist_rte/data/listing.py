"""What a folder of data holds, without hidden files and with links followed."""

import uuid
from typing import Any

from dist_rte.errors import InputError
from dist_rte.storage import Location

# A writer of parts keeps a file of this name among them until the last is written.
UNFINISHED_MARKER = "_UNFINISHED"

_VERSION_FIELDS = ("ETag", "etag", "mtime", "created")

# By name, what storage tells of each file and subfolder.
Entries = dict[str, dict[str, Any]]


def visible_entries(folder: Location) -> Entries:
    """What storage tells of each file and subfolder that is not hidden, by name, with links followed."""
    refuse_unfinished(folder)
    entries = folder.entries()
    return {name: followed(folder / name, entries[name]) for name in entries if not is_hidden(name)}


def followed(location: Location, listed: dict[str, Any]) -> dict[str, Any]:
    """The details of a link's target, or `listed` for anything else. A link's time misses its target's
    changes.
    """
    return location.details() if listed.get("islink") and location.exists() else listed


def size_and_version(location: Location, details: dict[str, Any]) -> tuple[int, str]:
    """A regular file's size, and a text that changes whenever its content does."""
    if details["type"] != "file":
        raise InputError(f"{location} is a broken link, or not a regular file")
    if details["size"] is None:
        raise InputError(f"the server does not tell the size of {location}: download the file first")
    # Where storage tells of no version, we can never know that a file is unchanged.
    version = next((details[field] for field in _VERSION_FIELDS if field in details), uuid.uuid4())
    return int(details["size"]), str(version)


def refuse_unfinished(folder: Location) -> None:
    """Raise an InputError if the folder holds the marker of a generator that did not finish."""
    if (folder / UNFINISHED_MARKER).exists():
        raise InputError(f"{folder} was not written to the end: delete it and generate it again")


def is_folder(details: dict[str, Any]) -> bool:
    return details["type"] == "directory"


def is_hidden(name: str) -> bool:
    """Whether it is a program's own file, such as Spark's _SUCCESS, __MACOSX or Excel's ~$ lock."""
    return name.startswith((".", "_", "~$"))
