"""Passes over a prepared graph's triples, and what they show of its relations."""

from collections.abc import Iterator

import numpy as np

from dist_rte.data.prepared import PreparedGraph, RelationCounts
from dist_rte.kernels.hashing import triple_hashes
from partitioning.grid import Grid

# A side is "N" if the other side's entities have at least this many partners each, on average.
MANY = 1.5
_TRIPLES_AT_ONCE = 1 << 20


def grid_of(graph: PreparedGraph) -> Grid:
    return Grid(graph.bucket_sizes, graph.partition_size, graph.entities)


def mapping_classes(graph: PreparedGraph) -> np.ndarray:
    """For each relation: 1-1, 1-N, N-1 or N-N."""
    counts = graph.relation_counts
    many_heads, many_tails = (
        counts.triples >= MANY * np.maximum(1, side) for side in (counts.tails, counts.heads)
    )
    return np.array(["1-1", "1-N", "N-1", "N-N"])[2 * many_heads + many_tails]


def is_hierarchical(counts: RelationCounts, symmetry: np.ndarray) -> np.ndarray:
    """Whether most of a relation's triples have no reversed twin, and its mapping is unbalanced."""
    per_head, per_tail = (counts.triples / np.maximum(1, side) for side in (counts.heads, counts.tails))
    many_tails, many_heads = per_head >= MANY, per_tail >= MANY
    is_unbalanced = (many_tails != many_heads) | (many_tails & (abs(per_head - per_tail) >= 1))
    return (symmetry < 0.5) & is_unbalanced


def count_mirrored(outgoing: np.ndarray, incoming: np.ndarray, relations: int) -> np.ndarray:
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


def rank_among_equals(ascending: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
