"""The file that describes a prepared graph. Writing it is what commits one."""

import hashlib
import json
import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from dist_rte.data.summary import Summary
from dist_rte.data.tables import StoredFile
from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location

MANIFEST_NAME = "manifest.json"
GRAPH_FOLDER = re.compile(r"graph-[0-9a-f]{16}")

_FORMAT = "dist-rte prepared graph"
_VERSION = 1


class Contents(BaseModel, frozen=True):
    """What a graph holds, wherever it lies and whatever it was made from."""

    fingerprint: str
    entities: int
    relations: int
    partition_size: int
    tables: dict[str, list[StoredFile]]
    summary: Summary | None = None

    def files(self) -> list[StoredFile]:
        return [file for files in self.tables.values() for file in files]

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.tables[table])

    def log_summary(self) -> None:
        if self.summary:
            self.summary.log()

    def counts(self) -> dict[str, int]:
        triples = {f"{split} triples": self.rows(split) for split in ("train", "valid", "test")}
        return {"entities": self.entities, "relations": self.relations, **triples}


class Manifest(Contents, frozen=True):
    folder: str = Field(pattern=f"^{GRAPH_FOLDER.pattern}$")
    input_signature: str

    def write(self, location: Location) -> None:
        document = {"format": _FORMAT, "version": _VERSION, **self.model_dump()}
        (location / MANIFEST_NAME).write_json(document | {"checksum": digest_of(document)})


def read_manifest(location: Location) -> Manifest | None:
    """None if no prepared graph lies here, though runs and users' folders may have manifests of their own."""
    file = location / MANIFEST_NAME
    try:
        document = file.read_json()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except DamagedError:
        if any(map(GRAPH_FOLDER.fullmatch, location.children())):
            raise
        return None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        return None
    if isinstance(version := document.get("version"), int) and version > _VERSION:
        raise InputError(f"{location} has format version {version}, but we read {_VERSION}: upgrade dist-rte")
    if document.pop("checksum", None) != digest_of(document):
        raise DamagedError(f"{file} is damaged: its checksum differs")
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise DamagedError(f"{file} is damaged: {error}") from None


def digest_of(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
