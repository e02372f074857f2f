"""The structure of the graph: each entity's neighbours, and the hierarchical relations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph, RelationCounts
from dist_rte.evaluation.metrics import MANY
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.kernels.margins import MOST_NEIGHBOURS
from dist_rte.store.group import Group
from dist_rte.training.planner import grid_of

_TRIPLES_AT_ONCE = 1 << 20


class Edges(NamedTuple):
    """The triples at one side of one partition's entities, sorted by entity and then relation."""

    side: int
    entities: np.ndarray
    relations: np.ndarray
    neighbours: np.ndarray


def sampled_edges(graph: PreparedGraph, group: Group) -> Iterator[Edges]:
    """Those of this worker's entities, a partition at a time. A hub keeps a sample."""
    for by_side in triples_by_side(graph, _own_partitions(graph, group)):
        yield from (_sample(side, triples) for side, triples in enumerate(by_side))


def hierarchical_relations(graph: PreparedGraph, group: Group) -> np.ndarray:
    twins = np.zeros(graph.relations, np.int64)
    for by_side in triples_by_side(graph, _own_partitions(graph, group)):
        twins += count_twins(*by_side, graph.relations)
    counts = graph.relation_counts
    return is_hierarchical(counts, group.sum(twins) / np.maximum(1, counts.triples))


def is_hierarchical(counts: RelationCounts, symmetry: np.ndarray) -> np.ndarray:
    """Whether most of a relation's triples have no reversed twin, and its mapping is unbalanced."""
    per_head, per_tail = (counts.triples / np.maximum(1, side) for side in (counts.heads, counts.tails))
    many_tails, many_heads = per_head >= MANY, per_tail >= MANY
    is_unbalanced = (many_tails != many_heads) | (many_tails & (abs(per_head - per_tail) >= 1))
    return (symmetry < 0.5) & is_unbalanced


def count_twins(outgoing: np.ndarray, incoming: np.ndarray, relations: int) -> np.ndarray:
    """For each relation, how many of a partition's outgoing triples also hold in reverse."""
    has_twin = np.isin(triple_hashes(outgoing), triple_hashes(incoming))
    return np.bincount(outgoing[has_twin, 1], minlength=relations)


def triples_by_side(graph: PreparedGraph, partitions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each partition, the triples with their head in it, and those with their tail, reversed."""
    grid, everything = grid_of(graph), np.arange(graph.partitions)
    for partition in partitions[:, None]:
        incoming = graph.read_train(grid.spans(everything, partition))
        yield graph.read_train(grid.spans(partition, everything)), incoming[:, ::-1]


def train_pieces(graph: PreparedGraph, rank: int = 0, workers: int = 1) -> Iterator[np.ndarray]:
    """One worker's share of a pass over train."""
    for start in range(0, graph.triples, _TRIPLES_AT_ONCE)[rank::workers]:
        yield graph.read_train(np.array([[start, min(start + _TRIPLES_AT_ONCE, graph.triples)]]))


def _own_partitions(graph: PreparedGraph, group: Group) -> np.ndarray:
    return np.arange(*grid_of(graph).owned_partitions(group.size)[group.rank : group.rank + 2])


def _sample(side: int, triples: np.ndarray) -> Edges:
    """By least hash, which does not depend on the workers."""
    triples = triples[np.lexsort([triple_hashes(triples), triples[:, 0]])]
    triples = triples[places_in_runs(triples[:, 0]) < MOST_NEIGHBOURS]
    return Edges(side, *triples[np.lexsort([triples[:, 1], triples[:, 0]])].T)


def places_in_runs(ascending: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
