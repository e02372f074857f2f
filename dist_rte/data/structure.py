"""Passes over a prepared graph's train triples, and statistics of its relations."""

from collections.abc import Iterator

import numpy as np

from dist_rte.data.prepared import PreparedGraph, RelationCounts
from dist_rte.kernels.hashing import triple_hashes
from partitioning.grid import Grid

# A relation has "N" tails if its heads have at least this many tails each on average, and the reverse.
MANY = 1.5
_TRIPLES_AT_ONCE = 1 << 20


def grid_of(graph: PreparedGraph) -> Grid:
    """Return the graph's partitions and bucket sizes in the form that the schedules take."""
    return Grid(graph.bucket_sizes, graph.partition_size, graph.entities)


def mapping_classes(graph: PreparedGraph) -> np.ndarray:
    """Return each relation's cardinality in train as one of the texts "1-1", "1-N", "N-1" and "N-N"."""
    counts = graph.relation_counts
    many_heads, many_tails = (
        counts.triples >= MANY * np.maximum(1, side) for side in (counts.tails, counts.heads)
    )
    return np.array(["1-1", "1-N", "N-1", "N-N"])[2 * many_heads + many_tails]


def is_hierarchical(counts: RelationCounts, symmetry: np.ndarray) -> np.ndarray:
    """Return whether each relation looks like a hierarchy: mostly one-way, and wider on one side.

    `symmetry` is the share of each relation's triples that also hold in reverse.
    """
    per_head, per_tail = (counts.triples / np.maximum(1, side) for side in (counts.heads, counts.tails))
    many_tails, many_heads = per_head >= MANY, per_tail >= MANY
    is_unbalanced = (many_tails != many_heads) | (many_tails & (abs(per_head - per_tail) >= 1))
    return (symmetry < 0.5) & is_unbalanced


def count_mirrored(outgoing: np.ndarray, incoming: np.ndarray, relations: int) -> np.ndarray:
    """Return, for each relation, how many of the `outgoing` triples also hold in reverse.

    `outgoing` has the triples with their head in one partition. `incoming` has those with their tail in it,
    with head and tail swapped.
    """
    is_mirrored = np.isin(triple_hashes(outgoing), triple_hashes(incoming))
    return np.bincount(outgoing[is_mirrored, 1], minlength=relations)


def triples_by_side(graph: PreparedGraph, partitions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield two arrays for each partition: train triples with their head in it, and with their tail in it.

    The second has head and tail swapped, so in both the first column is the partition's entity.
    """
    grid, everything = grid_of(graph), np.arange(graph.partitions)
    for partition in partitions[:, None]:
        incoming = graph.read_train(grid.spans(everything, partition))
        yield graph.read_train(grid.spans(partition, everything)), incoming[:, ::-1]


def train_spans(graph: PreparedGraph, rank: int = 0, workers: int = 1) -> Iterator[np.ndarray]:
    """Yield [[start, stop]] for each million or so train rows that are the share of worker number `rank`."""
    for start in range(0, graph.triples, _TRIPLES_AT_ONCE)[rank::workers]:
        yield np.array([[start, min(start + _TRIPLES_AT_ONCE, graph.triples)]])


def train_pieces(graph: PreparedGraph, rank: int = 0, workers: int = 1) -> Iterator[np.ndarray]:
    """Yield the train triples, int32 [n, 3], about a million at a time: the share of worker number `rank`."""
    yield from map(graph.read_train, train_spans(graph, rank, workers))


def rank_among_equals(ascending: np.ndarray) -> np.ndarray:
    """Return, for each value of a sorted array, how many equal values come before it."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
