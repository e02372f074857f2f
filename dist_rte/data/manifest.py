"""The file that describes a prepared graph. Writing it is what commits one."""

import hashlib
import json
import logging
import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from dist_rte.data.summary import ImportSummary
from dist_rte.data.tables import StoredFile
from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location, RefusedError

logger = logging.getLogger(__name__)

MANIFEST_NAME = "manifest.json"
GRAPH_FOLDER = re.compile(r"graph-[0-9a-f]{16}")

_FORMAT = "dist-rte prepared graph"
_VERSION = 1


class GraphContents(BaseModel, frozen=True):
    """What a graph holds, wherever it lies and whatever it was made from."""

    fingerprint: str
    entities: int
    relations: int
    partition_size: int
    tables: dict[str, list[StoredFile]]
    summary: ImportSummary | None = None
    split_seed: int | None = None  # of a drawn split
    grown_from: str | None = None  # in a grown run, the fingerprint of the old run's graph
    source_fingerprint: str | None = None  # the fingerprint before `with_lineage`, if that changed it

    def files(self) -> list[StoredFile]:
        return [file for files in self.tables.values() for file in files]

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.tables.get(table, []))

    def log_summary(self) -> None:
        """Log how the splits came about, and what the import found."""
        if self.split_seed is not None:
            origin = f"drawn with split seed {self.split_seed}"
        elif self.summary and self.summary.held_out_mirrored is not None:
            origin = "as given"
        else:
            origin = "as an earlier release prepared them, which did not look for mirrored triples"
        sizes = ", ".join(f"{self.rows(split):,} {split}" for split in ("train", "valid", "test"))
        logger.info("Splits %s: %s", origin, sizes)
        if withheld := self.rows("withheld"):
            logger.info("Left out %s valid and test triples that an earlier run trained on", f"{withheld:,}")
        if self.summary:
            self.summary.log()

    def counts(self) -> dict[str, int]:
        triples = {f"{split} triples": self.rows(split) for split in ("train", "valid", "test")}
        return {"entities": self.entities, "relations": self.relations, **triples}


class GraphManifest(GraphContents, frozen=True):
    folder: str = Field(pattern=f"^{GRAPH_FOLDER.pattern}$")
    input_signature: str

    def write(self, location: Location) -> None:
        document = {"format": _FORMAT, "version": _VERSION, **self.model_dump()}
        (location / MANIFEST_NAME).write_json(document | {"checksum": digest_of(document)})


def read_manifest(location: Location) -> GraphManifest | None:
    """None if no prepared graph lies here, though runs and users' folders may have manifests of their own."""
    file = location / MANIFEST_NAME
    try:
        document = file.read_json()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except RefusedError:  # a signature or a permission for one file does not cover the paths below it
        if location.exists() and location.details()["type"] == "directory":
            raise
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
        return GraphManifest.model_validate(document)
    except ValidationError as error:
        raise DamagedError(f"{file} is damaged: {error}") from None


def digest_of(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
