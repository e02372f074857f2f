"""Read triples to evaluate on from other data than the run's own, as `evaluate --data` does.

Whatever form the data has, the triples that the run or an ancestor of it trained on are left out and counted.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from dist_rte.data.edges import are_implied, pair_keys
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.given import Data, Source, source_of
from dist_rte.data.prepared import HeldOut, PreparedGraph, true_triples
from dist_rte.data.reading import read_splits
from dist_rte.data.structure import train_pieces
from dist_rte.data.triple_keys import are_among, digest_of_keys, digest_of_triples, keys_of, train_keys
from dist_rte.errors import InputError
from dist_rte.scoring.is_a_rows import IsARows
from dist_rte.scoring.known import hierarchy_with
from dist_rte.scoring.names import find_relations, triple_ids
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from dist_rte.triples import ENTITY_COLUMNS, as_records

logger = logging.getLogger(__name__)

_NO_TRIPLES = np.empty((0, 3), np.int32)
_ROWS_AT_ONCE = 1 << 21  # large, because each look-up may read all of the run's names


class ForeignSplits(NamedTuple):
    """Triples from other data to evaluate on, in the run's ids, as safetensors that workers can be sent."""

    content: bytes
    trained_on: int  # how many rows were left out because the run trained on them

    @classmethod
    def encode(cls, split: HeldOut, known: np.ndarray, trained_on: int) -> "ForeignSplits":
        """Pack the split to evaluate, and further `known` triples that filtered ranks must leave out."""
        labels = {} if split.labels is None else {"labels": split.labels}
        return cls(safetensors.numpy.save({"triples": split.triples, "known": known, **labels}), trained_on)

    def decode(self) -> tuple[HeldOut, list[np.ndarray]]:
        """Return the split, and the further true triples that filtered ranks leave out."""
        arrays = safetensors.numpy.load(self.content)
        return HeldOut(arrays["triples"], arrays.get("labels")), [arrays["known"]]


def read_foreign(
    data: Data, split: Literal["valid", "test"], graph: PreparedGraph, reading: ReadingSettings | None = None
) -> ForeignSplits:
    """Return the triples of `data` to evaluate the run on, whose graph is `graph`.

    That is `split` if the data has splits, and otherwise all of it. The very data from which the run drew
    its splits gives the run's own `split`.
    """
    source = source_of(data)
    if isinstance(source, Location) and PreparedGraph.exists_at(source):
        asked, others = _read_prepared(PreparedGraph.open(source), split, graph)
    else:
        asked, others = _read_files(_named_splits(source, reading or ReadingSettings(), graph), split, graph)
    true = np.concatenate([asked.triples, others])
    keys = keys_of(graph, true)
    is_true = np.ones(len(true), bool)
    if asked.labels is not None:
        is_true[: len(asked.labels)] = asked.labels
    if graph.manifest.hierarchy:
        is_in_train = are_implied(graph.hierarchy(), true[:, ENTITY_COLUMNS])
    else:
        is_in_train = are_among(keys, train_keys(graph))
    is_trained = (is_true & (is_in_train | are_among(keys, graph.inherited_keys())))[: len(asked.triples)]
    trained_on = int(is_trained.sum())
    kept = HeldOut(asked.triples[~is_trained], None if asked.labels is None else asked.labels[~is_trained])
    if trained_on and not len(true_triples(kept)):
        raise InputError(
            f"nothing of {source} is left to evaluate: the run trained on all {trained_on:,} triples"
        )
    # The run's own empty test split asks for reconstruction, which says nothing of other data.
    if graph.manifest.hierarchy and len(others) and not len(true_triples(kept)):
        raise InputError(f"{source} has no {split} edges")
    if trained_on:
        logger.info("Left out %s triples that the run trained on", f"{trained_on:,}")
    return ForeignSplits.encode(kept, true[is_true & ~is_in_train], trained_on)


def _named_splits(
    source: Source, reading: ReadingSettings, graph: PreparedGraph
) -> dict[str, Iterator[pa.Table]]:
    """Return each split's tables of names. For a hierarchy, they keep only the rows that are edges."""
    report = ReadReport()
    splits = read_splits(source, reading, report)
    if graph.manifest.hierarchy is None:
        return splits
    head, tail = pc.field("head"), pc.field("tail")
    is_edge = (head != tail) & ~pc.starts_with(head, "_:") & ~pc.starts_with(tail, "_:")
    rows = IsARows(graph.manifest.hierarchy)
    return {
        split: (table.filter(is_edge) for table in rows.as_read(tables, report, skip_others=True))
        for split, tables in splits.items()
    }


def _read_prepared(
    other: PreparedGraph, split: Literal["valid", "test"], graph: PreparedGraph
) -> tuple[HeldOut, np.ndarray]:
    """Return a split of the prepared graph `other`, and its other true triples, in the ids of `graph`."""
    asked = other.held_out(split)
    if other.fingerprint == graph.fingerprint:
        return asked, _NO_TRIPLES
    entities = graph.entity_ids(other.entity_names(np.arange(other.entities)))
    relations = find_relations(graph, pa.array(other.relation_names, pa.string()))
    others = [
        _known_only(entities[triples["head"]], relations[triples["relation"]], entities[triples["tail"]])
        for triples in map(as_records, chain(train_pieces(other), [other.true_outside_train()]))
    ]
    return HeldOut(triple_ids(graph, other.by_name(asked.triples)), asked.labels), np.concatenate(others)


def _read_files(
    splits: dict[str, Iterator[pa.Table]], split: Literal["valid", "test"], graph: PreparedGraph
) -> tuple[HeldOut, np.ndarray]:
    """Return a split of data that is being read, and its other true triples, in the ids of `graph`."""
    if len(splits) == 1:
        whole = _read_asked(splits["train"], graph)
        return (graph.held_out(split) if _is_whole_graph(whole, graph) else whole), _NO_TRIPLES
    asked, others = _read_asked(splits.pop(split, ()), graph), [_NO_TRIPLES]
    for rows in _in_batches(table for tables in splits.values() for table in tables):
        true = rows.filter(rows["label"].fill_null(True)) if "label" in rows.column_names else rows
        heads, tails = graph.entity_ids(true["head"]), graph.entity_ids(true["tail"])
        others.append(_known_only(heads, find_relations(graph, true["relation"]), tails))
    return asked, np.concatenate(others)


def _read_asked(tables: Iterable[pa.Table], graph: PreparedGraph) -> HeldOut:
    """Return tables of named triples in the ids of `graph`. Raise InputError for a name that it lacks."""
    triples, labels, has_labels = [_NO_TRIPLES], [np.empty(0, bool)], False
    for rows in _in_batches(tables):
        is_labelled = "label" in rows.column_names
        has_labels |= is_labelled
        triples.append(triple_ids(graph, rows))
        labels.append(rows["label"].fill_null(True).to_numpy() if is_labelled else np.ones(len(rows), bool))
    return HeldOut(np.concatenate(triples), np.concatenate(labels) if has_labels else None)


def _is_whole_graph(rows: HeldOut, graph: PreparedGraph) -> bool:
    """Return whether the true `rows` are exactly the triples of all the graph's splits together.

    The rows of a hierarchy may also have pairs that those imply.
    """
    if graph.manifest.hierarchy:
        whole, pairs = (
            hierarchy_with(graph, graph.true_outside_train()),
            true_triples(rows)[:, ENTITY_COLUMNS],
        )
        has_every_edge = np.isin(pair_keys(*whole.edges()), pair_keys(*pairs.T)).all()
        return bool(has_every_edge and are_implied(whole, pairs).all())
    keys = np.unique(keys_of(graph, true_triples(rows)))
    return len(keys) >= graph.triples and digest_of_keys([keys]) == digest_of_triples(graph)


def _known_only(heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return the ids as triples [n, 3], without those that have -1 for a name that the run lacks."""
    triples = np.stack([heads, relations, tails], axis=1)
    return triples[(triples >= 0).all(axis=1)].astype(np.int32)


def _in_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield the tables joined into larger ones, each but the last of at least `_ROWS_AT_ONCE` rows."""
    batch: list[pa.Table] = []
    for table in tables:
        batch.append(table)
        if sum(map(len, batch)) >= _ROWS_AT_ONCE:
            yield pa.concat_tables(batch, promote_options="default")
            batch = []
    if batch:
        yield pa.concat_tables(batch, promote_options="default")
