"""What adaptive margins need of the graph: each entity's neighbours, and the hierarchical relations."""

from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.evaluation.metrics import MANY
from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.margins import MOST_NEIGHBOURS
from dist_rte.models import HEAD, TAIL
from dist_rte.store.group import Group
from dist_rte.training.planner import grid_of


class Edges(NamedTuple):
    """The triples at one side of one partition's entities, sorted by entity and then relation."""

    side: int
    entities: np.ndarray
    relations: np.ndarray
    neighbours: np.ndarray


def survey(graph: PreparedGraph, group: Group) -> tuple[list[Edges], np.ndarray]:
    """The edges of this worker's entities, sampled for hubs, and whether each relation is hierarchical."""
    grid, everything = grid_of(graph), np.arange(graph.partitions)
    edges, twins = [], np.zeros(graph.relations, np.int64)
    for own in everything[slice(*grid.owned_partitions(group.size)[group.rank : group.rank + 2]), None]:
        outgoing = graph.read_train(grid.spans(own, everything))
        incoming = graph.read_train(grid.spans(everything, own))[:, ::-1]
        hashes = _hashes(outgoing), _hashes(incoming)
        twins += np.bincount(outgoing[np.isin(*hashes), 1], minlength=graph.relations)
        edges += [_sample(HEAD, outgoing, hashes[HEAD]), _sample(TAIL, incoming, hashes[TAIL])]
    return edges, _is_hierarchical(graph, group.sum(twins))


def _is_hierarchical(graph: PreparedGraph, twins: np.ndarray) -> np.ndarray:
    """Most of its triples have no reversed twin, and its mapping is unbalanced."""
    counts = graph.relation_counts
    per_head, per_tail = (counts.triples / np.maximum(1, side) for side in (counts.heads, counts.tails))
    many_tails, many_heads = per_head >= MANY, per_tail >= MANY
    is_unbalanced = (many_tails != many_heads) | (many_tails & (abs(per_head - per_tail) >= 1))
    return (2 * twins < counts.triples) & is_unbalanced


def _hashes(triples: np.ndarray) -> np.ndarray:
    entities, relations, neighbours = triples.T.astype(np.uint64)
    return np.asarray(scramble(scramble(entities << np.uint64(32) | neighbours) + relations))


def _sample(side: int, triples: np.ndarray, hashes: np.ndarray) -> Edges:
    """By least hash, which does not depend on the workers."""
    triples = triples[np.lexsort([hashes, triples[:, 0]])]
    triples = triples[places_in_runs(triples[:, 0]) < MOST_NEIGHBOURS]
    return Edges(side, *triples[np.lexsort([triples[:, 1], triples[:, 0]])].T)


def places_in_runs(ascending: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
