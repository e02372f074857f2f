"""Stage 3: turn each chunk into ids. Train rows are spilled by bucket, and held-out rows are stored."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import Layout
from dist_rte.data.stages.numbering import Numbered
from dist_rte.data.stages.scan import Chunk
from dist_rte.data.stages.spill import Column, borders_of, read_array, read_spills, write_spill
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, write_table
from dist_rte.storage import Location


@dataclass(frozen=True)
class Translated:
    spills: list[Location]  # of train keys, by bucket
    bucket_sizes: np.ndarray  # with repeats
    held_out: dict[str, list[StoredFile]]


@dataclass(frozen=True)
class _Task:
    chunk: Chunk
    number: int
    answers: list[Location]
    first_ids: np.ndarray  # of each range of hashes
    relation_names: Location
    layout: Layout
    with_labels: bool
    target: Location


def translate(
    chunks: list[Chunk], numbered: Numbered, relation_names: list[str], layout: Layout, workspace: Workspace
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
        task = _Task(chunk, number, numbered.answers, first_ids, relations, layout, split in labelled, target)
        tasks[split].append(task)
    bucket_sizes = sum(workspace.map(_spill_by_bucket, tasks["train"]), np.zeros(layout.buckets, np.int64))
    held_out = {split: list(workspace.map(_store_held_out, tasks[split])) for split in ("valid", "test")}
    return Translated([task.target for task in tasks["train"]], bucket_sizes, held_out)


def _spill_by_bucket(task: _Task) -> np.ndarray:
    buckets, keys = task.layout.pack(*_read_ids(task))
    sizes = np.bincount(buckets, minlength=task.layout.buckets)
    write_spill(task.target, Column(keys[np.argsort(buckets, kind="stable")], borders_of(sizes)))
    return sizes


def _store_held_out(task: _Task) -> StoredFile:
    heads, relations, tails, *labels = _read_ids(task)
    table = pa.table([heads, relations, tails], NAME_COLUMNS)
    if task.with_labels:
        # Rows without a label, among others that have one, are true.
        table = table.append_column("label", [labels[0] == 1 if labels else np.ones(len(table), bool)])
    return write_table(task.target, table)


def _read_ids(task: _Task) -> list[np.ndarray]:
    answers = read_spills(task.answers, range(task.number, task.number + 1), np.int32)
    entity_ids = np.concatenate(
        [rows.values + first for (rows,), first in zip(answers, task.first_ids, strict=True)]
    )
    all_relations = pa.array(task.relation_names.read_json())
    relation_ids = pc.index_in(pa.array(task.chunk.relations.read_json()), all_relations).to_numpy()
    heads, tails, relations, *labels = read_array(task.chunk.indexes, np.int32).reshape(-1, task.chunk.rows)
    return [entity_ids.take(heads), relation_ids.take(relations), entity_ids.take(tails), *labels]
