"""What a folder of data holds, without hidden files and with links followed."""

from typing import Any

from dist_rte.errors import InputError
from dist_rte.storage import Location

# A writer of parts keeps a file of this name among them until the last is written.
UNFINISHED_MARKER = "_UNFINISHED"

Entries = dict[str, dict[str, Any]]


def visible_entries(folder: Location) -> Entries:
    refuse_unfinished(folder)
    entries = folder.entries()
    return {name: followed(folder / name, entries[name]) for name in entries if not is_hidden(name)}


def followed(location: Location, listed: dict[str, Any]) -> dict[str, Any]:
    """A listing describes a link itself, whose time stays the same when its target changes."""
    return location.details() if listed.get("islink") and location.exists() else listed


def refuse_unfinished(folder: Location) -> None:
    if (folder / UNFINISHED_MARKER).exists():
        raise InputError(f"{folder} was not written to the end: delete it and generate it again")


def is_folder(details: dict[str, Any]) -> bool:
    return details["type"] == "directory"


def is_hidden(name: str) -> bool:
    """Spark and others keep their own files, such as _SUCCESS, beside the parts."""
    return name.startswith((".", "_"))
