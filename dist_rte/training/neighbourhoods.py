"""What adaptive margins need of the graph: each entity's neighbours, and the hierarchical relations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.evaluation.metrics import MANY
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.kernels.margins import MOST_NEIGHBOURS
from dist_rte.store.group import Group
from dist_rte.training.planner import grid_of


class Edges(NamedTuple):
    """The triples at one side of one partition's entities, sorted by entity and then relation."""

    side: int
    entities: np.ndarray
    relations: np.ndarray
    neighbours: np.ndarray


def sampled_edges(graph: PreparedGraph, group: Group) -> Iterator[Edges]:
    """Those of this worker's entities, a partition at a time. A hub keeps a sample."""
    for by_side in _triples_by_side(graph, group):
        yield from (_sample(side, triples) for side, triples in enumerate(by_side))


def hierarchical_relations(graph: PreparedGraph, group: Group) -> np.ndarray:
    """Whether most of a relation's triples have no reversed twin, and its mapping is unbalanced."""
    twins = np.zeros(graph.relations, np.int64)
    for outgoing, incoming in _triples_by_side(graph, group):
        twins += np.bincount(
            outgoing[np.isin(triple_hashes(outgoing), triple_hashes(incoming)), 1], minlength=len(twins)
        )
    counts = graph.relation_counts
    per_head, per_tail = (counts.triples / np.maximum(1, side) for side in (counts.heads, counts.tails))
    many_tails, many_heads = per_head >= MANY, per_tail >= MANY
    is_unbalanced = (many_tails != many_heads) | (many_tails & (abs(per_head - per_tail) >= 1))
    return (2 * group.sum(twins) < counts.triples) & is_unbalanced


def _triples_by_side(graph: PreparedGraph, group: Group) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of our partitions, the triples with their head in it, and those with their tail, reversed."""
    grid, everything = grid_of(graph), np.arange(graph.partitions)
    first, last = grid.owned_partitions(group.size)[group.rank : group.rank + 2]
    for own in everything[first:last, None]:
        incoming = graph.read_train(grid.spans(everything, own))
        yield graph.read_train(grid.spans(own, everything)), incoming[:, ::-1]


def _sample(side: int, triples: np.ndarray) -> Edges:
    """By least hash, which does not depend on the workers."""
    triples = triples[np.lexsort([triple_hashes(triples), triples[:, 0]])]
    triples = triples[places_in_runs(triples[:, 0]) < MOST_NEIGHBOURS]
    return Edges(side, *triples[np.lexsort([triples[:, 1], triples[:, 0]])].T)


def places_in_runs(ascending: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
