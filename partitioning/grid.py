"""The grid of buckets, and the pieces that schedules cut from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np


class Assignment(NamedTuple):
    """What one worker trains in one round."""

    spans: np.ndarray  # [n, start stop]: ranges of triples, which are numbered bucket after bucket
    partitions: np.ndarray  # where its uniform negatives come from, in ascending order

    @property
    def triples(self) -> int:
        return int(span_sizes(self.spans).sum())


# An assignment for each worker, by rank.
Round: TypeAlias = list[Assignment]

IDLE = Assignment(np.empty((0, 2), np.int64), np.empty(0, np.int64))


class Limits(NamedTuple):
    """Bounds on one assignment."""

    triples: int
    rows: int  # distinct entities
    triples_within_rows: int  # so few triples, with their negatives, cannot exceed `rows`

    def most_triples(self, reachable_rows: int) -> int:
        return self.triples if reachable_rows <= self.rows else min(self.triples, self.triples_within_rows)


@dataclass(frozen=True)
class Grid:
    """Partitions are equal ranges of entity ids, of which only the last may be short."""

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
        return int(np.minimum(self.partition_size, self.entities - partitions * self.partition_size).sum())

    def owned_partitions(self, workers: int) -> np.ndarray:
        """Worker w owns the partitions from entry w up to entry w + 1."""
        return -(-np.arange(workers + 1) * self.partitions // workers)

    def owned_rows(self, workers: int) -> np.ndarray:
        """The same borders, as entity ids."""
        return np.minimum(self.owned_partitions(workers) * self.partition_size, self.entities)

    def spans(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """The non-empty buckets from any of these head partitions to any of these tail partitions."""
        spans = self._spans[np.ix_(heads, tails)].reshape(-1, 2)
        return spans[span_sizes(spans) > 0]

    @cached_property
    def _spans(self) -> np.ndarray:
        stops = np.cumsum(self.bucket_sizes, dtype=np.int64).reshape(self.bucket_sizes.shape)
        return np.stack([stops - self.bucket_sizes, stops], -1)


def span_sizes(spans: np.ndarray) -> np.ndarray:
    return spans[:, 1] - spans[:, 0]


def cut(spans: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Divide the spans, in order, into pieces whose sizes are in proportion to `shares`."""
    offsets = np.concatenate([[0], np.cumsum(span_sizes(spans))])
    cumulative = np.concatenate([[0], np.cumsum(shares)])
    borders = np.rint(offsets[-1] * (cumulative / cumulative[-1])).astype(np.int64)
    edges = np.union1d(offsets, borders)
    source = np.searchsorted(offsets, edges[:-1], side="right") - 1
    starts = spans[source, 0] + edges[:-1] - offsets[source]
    return np.split(np.stack([starts, starts + np.diff(edges)], 1), np.searchsorted(edges, borders[1:-1]))


def regroup(rounds: list[Round], skipped: int, workers: int) -> Iterator[tuple[range, Round]]:
    """Go on after the first `skipped` assignments, with any number of workers.

    Each new round comes with the places of its assignments in the schedule. It takes them from one old
    round, so assignments that shared no row still share none.
    """
    place = 0
    for assignments in rounds:
        for first in range(max(0, skipped - place), len(assignments), workers):
            taken = assignments[first : first + workers]
            yield range(place + first, place + first + len(taken)), taken + [IDLE] * (workers - len(taken))
        place += len(assignments)
