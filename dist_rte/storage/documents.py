"""The checksummed, versioned JSON files that describe runs and prepared graphs.

Each file is one JSON object: the keys `format`, `version` and `sha256`, and then the fields of a pydantic
model. Files are always written in the current version. An older one is converted in memory when it is read.
"""

import hashlib
import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location

VERSION = 2
RUN_FORMAT = "dist-rte run"
GRAPH_FORMAT = "dist-rte prepared graph"

Json = dict[str, Any]


class Record(BaseModel):
    """An immutable object in a stored JSON file. An unknown key is refused, as it may change the meaning."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Document(Record):
    """A record that is stored as a JSON file of its own, with a format name, a version and a checksum."""

    FORMAT: ClassVar[str]

    def write(self, location: Location) -> None:
        """Replace the file at `location` with this document, whole or not at all."""
        fields = self.model_dump(mode="json")
        location.write_json({"format": self.FORMAT, "version": VERSION, "sha256": checksum(fields), **fields})

    @classmethod
    def read(cls, location: Location) -> Self:
        """Return the document that is stored at `location`, after verifying its checksum."""
        return cls.parse(location.read_json(), location)

    @classmethod
    def is_format_of(cls, stored: Any) -> bool:
        """Return whether parsed JSON says that it has this class's format."""
        return isinstance(stored, dict) and stored.get("format") == cls.FORMAT

    @classmethod
    def parse(cls, stored: Any, location: Location) -> Self:
        """Return the document in the parsed JSON of a file, of any version. `location` is for messages.

        Raises:
            DamagedError: The file has another format, or its checksum does not match.
            InputError: The file is whole, but a newer release wrote something that this one does not know.
        """
        if not cls.is_format_of(stored):
            raise DamagedError(f"{location} is not a file of a {cls.FORMAT}")
        version = stored.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"{location} has format version {version}, and this release reads up to {VERSION}: "
                "upgrade dist-rte"
            )
        if version == 1 and cls.FORMAT == GRAPH_FORMAT:
            fields = _without(stored, "format", "version", "checksum")
            is_whole = stored.get("checksum") == digest_of(_without(stored, "checksum"))
        else:
            fields = _without(stored, "format", "version", "sha256")
            is_whole = version in (1, VERSION) and stored.get("sha256") == checksum(fields)
        if not is_whole:
            raise DamagedError(f"{location} is damaged or was edited: its checksum does not match")
        try:
            return cls.model_validate(from_version_1(cls.FORMAT, fields) if version == 1 else fields)
        except ValidationError as error:
            # This is no damage, and falling back to an older checkpoint would throw good work away.
            causes = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise InputError(
                f"this release cannot understand {location}, so upgrade dist-rte ({'; '.join(causes)})"
            ) from None


def checksum(fields: Json) -> str:
    """Return the hexadecimal SHA-256 that a document's `sha256` key holds, given its other fields."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def digest_of(value: Any) -> str:
    """Return the hexadecimal SHA-256 of a value as compact JSON. Stored fingerprints depend on it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def from_version_1(format: str, fields: Json) -> Json:
    """Return the version 2 fields that mean the same as the fields of a version 1 file."""
    if format == GRAPH_FORMAT:
        # Version 1 did not list its optional columns, and could have only this one.
        return fields | {"triple_attributes": {"label": "bool"}}
    if "job" in fields:  # a checkpoint's manifest
        progress = fields["progress"]
        return _renamed(fields, earlier="fallbacks", spared="damaged") | {
            "job": from_version_1(format, fields["job"]),
            "progress": progress | {"position": _renamed(progress["position"], deal="schedule")},
        }
    if "lineage" in fields:  # run.json
        # A run that stores no `split_seed` drew its split with `seed`.
        settings = {"split_seed": fields["settings"].get("seed", 0)} | fields["settings"]
        return {"release": None} | _renamed(fields, lineage="run_id") | {"settings": settings}
    return fields


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def _renamed(fields: Json, **new_keys: str) -> Json:
    return {new_keys.get(key, key): value for key, value in fields.items()}
