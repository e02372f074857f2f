"""Read each entity's neighbours from the training triples, and find the hierarchical relations."""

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
from dist_rte.kernels.training.margins import MOST_NEIGHBOURS
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.triples import Side


class Edges(NamedTuple):
    """Triples seen from one side, as three columns sorted by entity and then by relation."""

    side: Side  # on which `entities` stand; `neighbours` stand on the other
    entities: np.ndarray
    relations: np.ndarray
    neighbours: np.ndarray


def sampled_edges(graph: PreparedGraph, group: WorkerGroup) -> Iterator[Edges]:
    """Yield the edges of this worker's entities, for one partition and one side at a time.

    An entity with more than `MOST_NEIGHBOURS` edges on a side keeps a fixed sample of that many.
    """
    for by_side in triples_by_side(graph, _own_partitions(graph, group)):
        yield from (_sample(Side(side), triples) for side, triples in enumerate(by_side))


def joined(pieces: Iterator[np.ndarray], least: int) -> Iterator[np.ndarray]:
    """Yield arrays with a column for each edge, joined until they have `least`, to save collectives."""
    held: list[np.ndarray] = []
    for piece in pieces:
        held.append(piece)
        if sum(edges.shape[1] for edges in held) >= least:
            yield np.concatenate(held, 1)
            held = []
    if held:
        yield np.concatenate(held, 1)


def hierarchical_relations(graph: PreparedGraph, group: WorkerGroup) -> np.ndarray:
    """Return, for each relation, whether hTransA counts it as hierarchical.

    All workers must call this together.
    """
    mirrored = np.zeros(graph.relations, np.int64)
    for by_side in triples_by_side(graph, _own_partitions(graph, group)):
        mirrored += count_mirrored(*by_side, graph.relations)
    counts = graph.relation_counts
    return is_hierarchical(counts, group.sum(mirrored) / np.maximum(1, counts.triples))


def _own_partitions(graph: PreparedGraph, group: WorkerGroup) -> np.ndarray:
    return np.arange(*grid_of(graph).owned_partitions(group.size)[group.rank : group.rank + 2])


def _sample(side: Side, rows: np.ndarray) -> Edges:
    """Return at most `MOST_NEIGHBOURS` edges for each entity, from rows of (entity, relation, neighbour).

    It keeps those with the lowest hashes, so the sample does not depend on the number of workers.
    """
    entities, relations, _ = rows.T
    kept = np.lexsort([triple_hashes(rows), entities])
    kept = kept[rank_among_equals(entities[kept]) < MOST_NEIGHBOURS]
    return Edges(side, *rows[kept[np.lexsort([relations[kept], entities[kept]])]].T)
