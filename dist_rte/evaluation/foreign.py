"""Triples to evaluate on that come from other data than the run's own."""

import tempfile
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import safetensors.numpy

from dist_rte.data.forms.rows import Tally
from dist_rte.data.given import Data, source_of
from dist_rte.data.prepare import prepare
from dist_rte.data.prepared import HeldOut, PreparedGraph
from dist_rte.data.reading import read_splits
from dist_rte.errors import InputError
from dist_rte.evaluation.known import true_triples
from dist_rte.evaluation.names import entity_ids, find_relations, relation_ids, triple_ids
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from partitioning.grid import cut


class ForeignSplits(NamedTuple):
    """In the run's ids, and in safetensors for the way to the workers."""

    content: bytes

    @classmethod
    def encode(cls, split: HeldOut, known: np.ndarray) -> "ForeignSplits":
        labels = {} if split.labels is None else {"labels": split.labels}
        return cls(safetensors.numpy.save({"triples": split.triples, "known": known, **labels}))

    def decode(self) -> tuple[HeldOut, list[np.ndarray]]:
        """The split, and the further true triples to filter by."""
        arrays = safetensors.numpy.load(self.content)
        return HeldOut(arrays["triples"], arrays.get("labels")), [arrays["known"]]


def read_foreign(
    data: Data,
    split: Literal["valid", "test"],
    graph: PreparedGraph,
    seed: int,
    reading: ReadingSettings | None = None,
) -> ForeignSplits | None:
    """None if `data` is the run's own data. Of other data without splits, every triple is evaluated."""
    source, reading = source_of(data), reading or ReadingSettings()
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(source, Location) and PreparedGraph.exists_at(source):
            other, splits = PreparedGraph.open(source), {}
        else:
            other = prepare(source, Location.of(scratch), LocalExecutor(), reading=reading, seed=seed)
            splits = read_splits(source, reading, Tally())
        if other.fingerprint == graph.fingerprint:
            return None
        if len(splits) != 1:
            return _translate(other, split, graph)
    whole = _read_whole(splits["train"], graph)
    if 2 * (seen := _count_in_train(true_triples(whole), graph)) > len(true_triples(whole)):
        raise InputError(f"{source} has no test split, and the run was trained on {seen:,} of its triples")
    return ForeignSplits.encode(whole, true_triples(whole))


def _translate(other: PreparedGraph, split: Literal["valid", "test"], graph: PreparedGraph) -> ForeignSplits:
    entity_names = other.entity_names(np.arange(other.entities))
    relation_names = pa.array(other.relation_names)
    asked = other.held_out(split)
    # A name that the run lacks is an error in the split, but harmless in the filter.
    entity_ids(graph, entity_names.take(asked.triples[:, ::2].ravel()))
    relation_ids(graph, relation_names.take(asked.triples[:, 1]))
    entities, relations = graph.entity_ids(entity_names), find_relations(graph, relation_names)

    def translated(triples: np.ndarray) -> np.ndarray:
        ids = np.stack([entities[triples[:, 0]], relations[triples[:, 1]], entities[triples[:, 2]]], 1)
        return ids[(ids >= 0).all(1)].astype(np.int32)

    held_out = true_triples(other.held_out("valid")), true_triples(other.held_out("test"))
    known = np.concatenate([other.read_train(np.array([[0, other.triples]])), *held_out])
    return ForeignSplits.encode(HeldOut(translated(asked.triples), asked.labels), translated(known))


def _count_in_train(triples: np.ndarray, graph: PreparedGraph) -> int:
    asked, spans = (
        triple_hashes(triples),
        cut(np.array([[0, graph.triples]]), np.ones(1 + graph.triples // 2**22)),
    )
    return sum(int(np.isin(asked, triple_hashes(graph.read_train(span))).sum()) for span in spans)


def _read_whole(tables: Iterator[pa.Table], graph: PreparedGraph) -> HeldOut:
    rows = pa.concat_tables(tables, promote_options="default")
    labels = rows["label"].fill_null(True).to_numpy() if "label" in rows.column_names else None
    return HeldOut(triple_ids(graph, rows), labels)
