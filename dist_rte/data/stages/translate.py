"""Stage 3: turn each chunk into ids. Train rows are spilled by bucket, and held-out rows are stored."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import BucketLayout
from dist_rte.data.names import names_from
from dist_rte.data.stages.numbering import Numbered
from dist_rte.data.stages.scan import ScannedChunk
from dist_rte.data.stages.spill import (
    HASH_SLOTS,
    SpillColumn,
    borders_of,
    read_array,
    read_spills,
    write_spill,
)
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, write_table
from dist_rte.storage import Location


@dataclass(frozen=True)
class ChunkTranslator:
    """Reads one chunk's spills, and turns its indexes into the ids of the whole graph."""

    chunk: ScannedChunk
    number: int  # among all chunks
    answers: list[Location]  # see `Numbered`
    first_ids: np.ndarray  # of each file of entities
    all_relations: Location  # a JSON list of the graph's relation names

    def read_indexes(self) -> np.ndarray:
        """Return int32 [3 or 4, rows]: heads, tails and relations among the chunk's names, and any labels."""
        return read_array(self.chunk.indexes, np.int32).reshape(-1, self.chunk.rows)

    def read_entity_names(self) -> pa.StringArray:
        ((lengths, text),) = read_spills([self.chunk.names], range(HASH_SLOTS), np.int32, np.uint8)
        return names_from(lengths.values, text.values)

    def read_relation_names(self) -> pa.StringArray:
        return pa.array(self.chunk.relations.read_json(), pa.string())

    def to_ids(self, indexes: np.ndarray) -> list[np.ndarray]:
        """Turn `read_indexes`, or some of its columns, into heads, relations, tails and any labels."""
        answers = read_spills(self.answers, range(self.number, self.number + 1), np.int32)
        entity_ids = np.concatenate(
            [rows.values + first for (rows,), first in zip(answers, self.first_ids, strict=True)]
        )
        all_relations = pa.array(self.all_relations.read_json())
        relation_ids = pc.index_in(self.read_relation_names(), all_relations).to_numpy()
        heads, tails, relations, *labels = indexes
        return [entity_ids.take(heads), relation_ids.take(relations), entity_ids.take(tails), *labels]


@dataclass(frozen=True)
class Translated:
    train_chunks: list[ChunkTranslator]
    spills: list[Location]  # of train keys, by bucket
    bucket_sizes: np.ndarray  # with repeats
    held_out: dict[str, list[StoredFile]]


@dataclass(frozen=True)
class _Task:
    translator: ChunkTranslator
    layout: BucketLayout
    with_labels: bool
    target: Location

    def read_ids(self) -> list[np.ndarray]:
        return self.translator.to_ids(self.translator.read_indexes())


def translate(
    chunks: list[ScannedChunk],
    numbered: Numbered,
    relation_names: list[str],
    layout: BucketLayout,
    workspace: Workspace,
) -> Translated:
    relations = workspace.spills / "relations"
    relations.write_json(relation_names)
    first_ids = borders_of([file.rows for file in numbered.files])[:-1].astype(np.int32)
    labelled = {chunk.split for chunk in chunks if chunk.has_labels}
    tasks: dict[str, list[_Task]] = {"train": [], "valid": [], "test": []}
    for number, chunk in enumerate(chunks):
        split = chunk.split
        stored = workspace.folder / f"{split}-{len(tasks[split]):05}.parquet"
        target = chunk.stem / "keys" if split == "train" else stored
        translator = ChunkTranslator(chunk, number, numbered.answers, first_ids, relations)
        tasks[split].append(_Task(translator, layout, split in labelled, target))
    train = tasks["train"]
    bucket_sizes = sum(workspace.map(_spill_by_bucket, train), np.zeros(layout.buckets, np.int64))
    held_out = {split: list(workspace.map(_store_held_out, tasks[split])) for split in ("valid", "test")}
    return Translated(
        [task.translator for task in train], [task.target for task in train], bucket_sizes, held_out
    )


def _spill_by_bucket(task: _Task) -> np.ndarray:
    buckets, keys = task.layout.pack(*task.read_ids())
    sizes = np.bincount(buckets, minlength=task.layout.buckets)
    write_spill(task.target, SpillColumn(keys[np.argsort(buckets, kind="stable")], borders_of(sizes)))
    return sizes


def _store_held_out(task: _Task) -> StoredFile:
    heads, relations, tails, *labels = task.read_ids()
    table = pa.table([heads, relations, tails], NAME_COLUMNS)
    if task.with_labels:
        # Rows without a label, among others that have one, are true.
        table = table.append_column("label", [labels[0] == 1 if labels else np.ones(len(table), bool)])
    return write_table(task.target, table)
