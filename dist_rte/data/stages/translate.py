"""Stage 3: replace each chunk's indexes by ids. Spill train rows by bucket, and store valid and test rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.attributes import TRIPLE_ATTRIBUTES, attributes_among
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import BucketLayout
from dist_rte.data.manifest import StoredFile
from dist_rte.data.names import names_from
from dist_rte.data.stages.numbering import NumberedEntities
from dist_rte.data.stages.scan import ScannedChunk
from dist_rte.data.stages.workspace import (
    HASH_SLOTS,
    SpillColumn,
    Workspace,
    borders_of,
    read_array,
    read_spills,
    write_spill,
)
from dist_rte.data.tables import write_table
from dist_rte.storage import Location


class TripleColumns(NamedTuple):
    """Triples as three int32 arrays of equal length, which hold ids or else indexes into a chunk's names."""

    heads: np.ndarray
    relations: np.ndarray
    tails: np.ndarray

    def take(self, rows: np.ndarray) -> "TripleColumns":
        """Return the triples at these positions."""
        return TripleColumns(*(column[rows] for column in self))


@dataclass(frozen=True)
class ChunkTranslator:
    """Reads one chunk's scratch files, and turns its indexes into the ids of the whole graph."""

    chunk: ScannedChunk
    number: int  # among all chunks
    id_spills: list[Location]  # for each file of entities, the rows that it has for each chunk's names
    first_ids: np.ndarray  # of each file of entities
    all_relations: Location  # a JSON list of the graph's relation names
    attributes: tuple[str, ...]  # those that any chunk of this split has

    def read_indexes(self) -> TripleColumns:
        """Return the chunk's rows as indexes into its own lists of entity and relation names."""
        heads, tails, relations = read_array(self.chunk.indexes, np.int32).reshape(3, self.chunk.rows)
        return TripleColumns(heads, relations, tails)

    def read_attributes(self) -> dict[str, np.ndarray]:
        """Return each of the split's attributes for the chunk's rows. One that it lacks has its default."""
        return {
            name: read_array(self.chunk.attribute(name), TRIPLE_ATTRIBUTES[name].dtype)
            if name in self.chunk.attributes
            else TRIPLE_ATTRIBUTES[name].defaults(self.chunk.rows)
            for name in self.attributes
        }

    def read_entity_names(self) -> pa.StringArray:
        """Return the chunk's distinct entity names, to which its head and tail indexes refer."""
        ((lengths, text),) = read_spills([self.chunk.names], range(HASH_SLOTS), np.int32, np.uint8)
        return names_from(lengths.values, text.values)

    def read_relation_names(self) -> pa.StringArray:
        """Return the chunk's distinct relation names, to which its relation indexes refer."""
        return pa.array(self.chunk.relations.read_json(), pa.string())

    def to_ids(self, indexes: TripleColumns) -> TripleColumns:
        """Return the graph's ids for rows that are given as indexes into the chunk's names."""
        spilled = read_spills(self.id_spills, range(self.number, self.number + 1), np.int32)
        entity_ids = np.concatenate(
            [rows.values + first for (rows,), first in zip(spilled, self.first_ids, strict=True)]
        )
        all_relations = pa.array(self.all_relations.read_json())
        relation_ids = pc.index_in(self.read_relation_names(), all_relations).to_numpy()
        return TripleColumns(
            entity_ids.take(indexes.heads),
            relation_ids.take(indexes.relations),
            entity_ids.take(indexes.tails),
        )


@dataclass(frozen=True)
class TranslatedSplits:
    """All rows as ids: train in scratch files, with its repeats, and valid and test in their final files."""

    train_chunks: list[ChunkTranslator]
    train_spills: list[Location]  # by bucket: the triples' keys, and then a column for each attribute
    train_attributes: tuple[str, ...]
    bucket_sizes: np.ndarray  # with repeats
    held_out: dict[str, list[StoredFile]]


@dataclass(frozen=True)
class _TranslationTask:
    translator: ChunkTranslator
    layout: BucketLayout
    target: Location

    def read_ids(self) -> TripleColumns:
        return self.translator.to_ids(self.translator.read_indexes())


def translate(
    chunks: list[ScannedChunk],
    entities: NumberedEntities,
    relation_names: list[str],
    layout: BucketLayout,
    workspace: Workspace,
) -> TranslatedSplits:
    """Write every chunk's rows as ids, with their attributes, and return where they are."""
    relations = workspace.spills / "relations"
    relations.write_json(relation_names)
    first_ids = borders_of([file.rows for file in entities.files])[:-1].astype(np.int32)
    tasks: dict[str, list[_TranslationTask]] = {"train": [], "valid": [], "test": []}
    attributes = {
        split: attributes_among({name for it in chunks if it.split == split for name in it.attributes}, split)
        for split in tasks
    }
    for number, chunk in enumerate(chunks):
        split = chunk.split
        stored = workspace.folder / f"{split}-{len(tasks[split]):05}.parquet"
        target = chunk.folder / "keys" if split == "train" else stored
        translator = ChunkTranslator(
            chunk, number, entities.id_spills, first_ids, relations, attributes[split]
        )
        tasks[split].append(_TranslationTask(translator, layout, target))
    train = tasks["train"]
    return TranslatedSplits(
        train_chunks=[task.translator for task in train],
        train_spills=[task.target for task in train],
        train_attributes=attributes["train"],
        bucket_sizes=sum(workspace.map(_spill_by_bucket, train), np.zeros(layout.buckets, np.int64)),
        held_out={split: list(workspace.map(_store_held_out, tasks[split])) for split in ("valid", "test")},
    )


def _spill_by_bucket(task: _TranslationTask) -> np.ndarray:
    """Spill a train chunk's keys and attributes, grouped by bucket. Return its rows in each bucket."""
    buckets, keys = task.layout.pack(*task.read_ids())
    sizes = np.bincount(buckets, minlength=task.layout.buckets)
    order, borders = np.argsort(buckets, kind="stable"), borders_of(sizes)
    columns = [
        SpillColumn(values[order], borders) for values in (keys, *task.translator.read_attributes().values())
    ]
    del keys, order
    write_spill(task.target, *columns)
    return sizes


def _store_held_out(task: _TranslationTask) -> StoredFile:
    ids = dict(zip(NAME_COLUMNS, task.read_ids(), strict=True))
    return write_table(task.target, pa.table(ids | task.translator.read_attributes()))
