"""The structure of the graph: each entity's neighbours, and the hierarchical relations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import (
    count_mirrored,
    grid_of,
    is_hierarchical,
    rank_among_equals,
    triples_by_side,
)
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.kernels.margins import MOST_NEIGHBOURS
from dist_rte.store.group import Group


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
        twins += count_mirrored(*by_side, graph.relations)
    counts = graph.relation_counts
    return is_hierarchical(counts, group.sum(twins) / np.maximum(1, counts.triples))


def _own_partitions(graph: PreparedGraph, group: Group) -> np.ndarray:
    return np.arange(*grid_of(graph).owned_partitions(group.size)[group.rank : group.rank + 2])


def _sample(side: int, triples: np.ndarray) -> Edges:
    """By least hash, which does not depend on the workers."""
    triples = triples[np.lexsort([triple_hashes(triples), triples[:, 0]])]
    triples = triples[rank_among_equals(triples[:, 0]) < MOST_NEIGHBOURS]
    return Edges(side, *triples[np.lexsort([triples[:, 1], triples[:, 0]])].T)
