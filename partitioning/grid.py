"""The grid of buckets, and the assignments that schedules cut from it.

As in PyTorch-BigGraph, a partition is a range of entity ids, and a bucket holds the triples whose head is in
one partition and whose tail is in another.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np


class Assignment(NamedTuple):
    """The triples that one worker trains in one round, and the partitions that its negatives come from."""

    spans: np.ndarray  # [n, start stop]: ranges of triples, which are numbered bucket after bucket
    partitions: np.ndarray  # where its uniform negatives come from, in ascending order

    @property
    def triples(self) -> int:
        return int(span_sizes(self.spans).sum())


# An assignment for each worker, by rank.
Round: TypeAlias = list[Assignment]

IDLE = Assignment(np.empty((0, 2), np.int64), np.empty(0, np.int64))


class Limits(NamedTuple):
    """The most triples, and the most distinct entities, that one worker may be given in one round."""

    triples: int
    rows: int  # distinct entities
    triples_within_rows: int  # so few triples, with their negatives, cannot exceed `rows`

    def most_triples(self, reachable_rows: int) -> int:
        """Return the most triples for an assignment whose partitions have `reachable_rows` entities."""
        return self.triples if reachable_rows <= self.rows else min(self.triples, self.triples_within_rows)


@dataclass(frozen=True)
class Grid:
    """The number of triples in each bucket, which is a pair of a head partition and a tail partition.

    Partitions are equal ranges of entity ids, of which only the last may be short.
    """

    bucket_sizes: np.ndarray  # [head partition, tail partition]
    partition_size: int
    entities: int

    @property
    def partitions(self) -> int:
        return len(self.bucket_sizes)

    @property
    def triples(self) -> int:
        return int(self.bucket_sizes.sum())

    def rows_in(self, partitions: np.ndarray) -> int:
        """Return the number of entities in these partitions."""
        return int(np.minimum(self.partition_size, self.entities - partitions * self.partition_size).sum())

    def owned_partitions(self, workers: int) -> np.ndarray:
        """Return the borders between workers: worker w owns the partitions from entry w up to entry w + 1."""
        return -(-np.arange(workers + 1) * self.partitions // workers)

    def owned_rows(self, workers: int) -> np.ndarray:
        """Return the borders between workers: worker w owns the entity ids from entry w up to entry w + 1."""
        return np.minimum(self.owned_partitions(workers) * self.partition_size, self.entities)

    def spans(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Return the [start, stop] triple numbers of the non-empty buckets from `heads` to `tails`."""
        spans = self._spans[np.ix_(heads, tails)].reshape(-1, 2)
        return spans[span_sizes(spans) > 0]

    @cached_property
    def _spans(self) -> np.ndarray:
        """The [start, stop] triple numbers of every bucket, as [head partition, tail partition, 2]."""
        stops = np.cumsum(self.bucket_sizes, dtype=np.int64).reshape(self.bucket_sizes.shape)
        return np.stack([stops - self.bucket_sizes, stops], -1)


def span_sizes(spans: np.ndarray) -> np.ndarray:
    """Return the length of each [start, stop] range."""
    return spans[:, 1] - spans[:, 0]


def cut(spans: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Divide [start, stop] ranges, in order, into pieces whose lengths are in proportion to `shares`."""
    offsets = np.concatenate([[0], np.cumsum(span_sizes(spans))])
    cumulative = np.concatenate([[0], np.cumsum(shares)])
    borders = np.rint(offsets[-1] * (cumulative / cumulative[-1])).astype(np.int64)
    edges = np.union1d(offsets, borders)
    source = np.searchsorted(offsets, edges[:-1], side="right") - 1
    starts = spans[source, 0] + edges[:-1] - offsets[source]
    return np.split(np.stack([starts, starts + np.diff(edges)], 1), np.searchsorted(edges, borders[1:-1]))


def regroup(rounds: list[Round], skipped: int, workers: int) -> Iterator[tuple[range, Round]]:
    """Yield the rest of a schedule, after its first `skipped` assignments, as rounds for `workers` workers.

    Each round comes with the indexes of its assignments in the whole schedule. They are all taken from one of
    the original rounds, so assignments that shared no entity still share none.
    """
    place = 0
    for assignments in rounds:
        for first in range(max(0, skipped - place), len(assignments), workers):
            taken = assignments[first : first + workers]
            yield range(place + first, place + first + len(taken)), taken + [IDLE] * (workers - len(taken))
        place += len(assignments)
