"""manifest.json, the file that describes a prepared graph. Writing it is what commits the graph.

`status` reads it, and answers quickly because this module loads neither Arrow nor NumPy.
"""

import logging
import re
from typing import Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from dist_rte.errors import DamagedError
from dist_rte.storage import Location, RefusedError
from dist_rte.storage.documents import GRAPH_FORMAT, Document, Record

logger = logging.getLogger(__name__)

MANIFEST_NAME = "manifest.json"
GRAPH_FOLDER = re.compile(r"graph-[0-9a-f]{16}")

_TABLES = {"entities", "relations", "buckets", "train", "valid", "test", "withheld", "inherited"}


class StoredFile(Record):
    """A Parquet file of a prepared graph, as the manifest lists it: its name, sizes and checksums.

    Parquet's page checksums do not cover the footer, so that has a checksum of its own.
    """

    name: str = Field(pattern=r"^[a-z_]+-\d+\.parquet$")
    rows: int
    bytes: int
    crc32: int
    footer_bytes: int
    footer_crc32: int


class ImportSummary(Record):
    """Counts of the oddities that preparing a graph found, and of the rows that it left out.

    A count is None if the release that prepared the graph did not take it.
    """

    repeated_rows: int  # of train, left out
    self_loops: int  # among the distinct train triples; kept, except in a hierarchy
    held_out_in_train: int  # true valid and test rows that train has too, kept
    held_out_mirrored: int | None = None  # those whose entities train links in the other direction, kept
    entities_not_in_train: int  # kept, and evaluated
    relations_not_in_train: int | None = None
    false_rows: int  # of train, left out
    literals: int  # left out
    skipped_rows: int
    title_lines: int
    name_variants: int | None = None  # names that repeat another but for case, outer spaces or Unicode form
    name_variants_example: str | None = None

    def log(self) -> None:
        """Log the counts that are not zero, in one line."""
        found = [
            f"{name.replace('_', ' ')} {count:,}" for name, count in self if count and isinstance(count, int)
        ]
        example = f" (such as {self.name_variants_example})" if self.name_variants_example else ""
        logger.info("Import: %s%s", ", ".join(found) or "no repeats, self-loops or rows left out", example)


class HierarchySummary(Record):
    """The figures of the hierarchy that train holds as direct edges, and how it was taken from the rows."""

    pairs: int  # of an entity and an ancestor: the size of the closure
    roots: int
    depth: int  # the edges on the longest path
    is_a: list[str]  # the relations of the input that it was made from
    parent_side: str | None  # head or tail, unless each relation's name decided
    implied_rows: int  # that others imply, left out
    blank_node_rows: int  # left out
    parentless_rows: int = 0  # left out
    unfit_held_out_rows: int  # given ones that train implies, or whose entities it lacks; left out

    def log(self, entities: int, direct_edges: int) -> None:
        """Log the hierarchy's figures in one line, and what was left out of it in another."""
        figures = {"entities": entities, "direct edges": direct_edges, "pairs": self.pairs}
        figures |= {"roots": self.roots, "depth": self.depth}
        logger.info("Hierarchy: %s", ", ".join(f"{name} {count:,}" for name, count in figures.items()))
        left_out = {
            "rows that others imply": self.implied_rows,
            "rows with a blank node": self.blank_node_rows,
            "rows without a parent": self.parentless_rows,
            "valid and test rows that train implies, or whose entities it lacks": self.unfit_held_out_rows,
        }
        if found := [f"{what}: {count:,}" for what, count in left_out.items() if count]:
            logger.info("Left out %s", "; ".join(found))


class GraphContents(Record):
    """The sizes, files and fingerprint of a prepared graph: its manifest without folder and input."""

    fingerprint: str  # the same for two graphs only if they have the same names, splits and attributes
    entities: int
    relations: int
    partition_size: int
    tables: dict[str, list[StoredFile]]
    # The type of each optional column that the splits may have, and of each that the entities have.
    triple_attributes: dict[str, str] = Field(default_factory=dict)
    entity_attributes: dict[str, str] = Field(default_factory=dict)
    entity_attributes_digest: str | None = None  # of their values
    summary: ImportSummary | None = None
    split_seed: int | None = None  # of a drawn split
    grown_from: str | None = None  # in a run begun with --init-from, the fingerprint of the old run's graph
    source_fingerprint: str | None = None  # the fingerprint before `with_lineage`, if that changed it
    holdout: float | None = None  # the share drawn for each of valid and test, unless by the default rule
    hierarchy: HierarchySummary | None = None  # if the graph was prepared as one

    @model_serializer(mode="wrap")
    def _omit_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the optional keys that a graph does not use, so that release 0.4.0 can read it."""
        unused = {key for key in ("holdout", "hierarchy") if getattr(self, key) is None}
        return {key: value for key, value in serialize(self).items() if key not in unused}

    @model_validator(mode="after")
    def _refuse_unknown_columns_and_tables(self) -> Self:
        tables = _TABLES
        # Every format version has the label, so only another attribute needs the declarations, and Arrow.
        if self.entity_attributes or self.triple_attributes not in ({}, {"label": "bool"}):
            from dist_rte.data.attributes import entity_table_name, require_declared

            require_declared(self.triple_attributes, self.entity_attributes)
            tables = tables | set(map(entity_table_name, self.entity_attributes))
        if unknown := set(self.tables) - tables:
            raise ValueError(f"the table {min(unknown)} is unknown")
        return self

    @property
    def has_given_splits(self) -> bool:
        """Whether the data came with its splits, so that none were drawn."""
        return self.split_seed is None and self.holdout is None

    def files(self) -> list[StoredFile]:
        """Return the files of all the graph's tables."""
        return [file for files in self.tables.values() for file in files]

    def rows(self, table: str) -> int:
        """Return the number of rows in the named table, or 0 if the graph has no such table."""
        return sum(file.rows for file in self.tables.get(table, []))

    def log_summary(self) -> None:
        """Log the splits' sizes, whether they were given or drawn, and the counts of the import."""
        if self.split_seed is not None:
            origin = f"drawn with split seed {self.split_seed}"
        elif self.holdout == 0:
            origin = "with nothing held out"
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
        if self.hierarchy:
            self.hierarchy.log(self.entities, self.rows("train"))

    def counts(self) -> dict[str, int]:
        """Return the numbers of entities, relations and each split's triples, by their names in messages."""
        triples = {f"{split} triples": self.rows(split) for split in ("train", "valid", "test")}
        return {"entities": self.entities, "relations": self.relations, **triples}


class GraphManifest(GraphContents, Document):
    """The content of a prepared graph's manifest.json: what the graph holds, where, and from which input."""

    FORMAT = GRAPH_FORMAT

    folder: str = Field(pattern=f"^{GRAPH_FOLDER.pattern}$")  # the subfolder that has the tables' files
    input_signature: str  # changes whenever the input files or the settings for reading them do


def read_manifest(location: Location) -> GraphManifest | None:
    """Return the manifest of the prepared graph at `location`, or None if there is no such graph.

    A manifest.json of another format, such as a user's own, also gives None.
    """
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
    return GraphManifest.parse(document, file) if GraphManifest.is_format_of(document) else None
