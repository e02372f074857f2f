"""Rank entities' ancestors by their distance, among all the entities that are not their ancestors."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dist_rte.data.edges import pair_keys
from dist_rte.errors import DivergedError
from dist_rte.executor import LocalExecutor
from dist_rte.hierarchy import Hierarchy
from dist_rte.hierarchy.ranking import PointTree, WeightedPoints, radii_of
from dist_rte.models.model import EntityGeometry
from dist_rte.parameter_server.shard import Shard

_PAIRS_IN_A_LOOK_UP = 1 << 18
_QUERIES_IN_A_TASK = 512


class AncestorRanks(NamedTuple):
    """The ranks of some queries' ancestors. Each query's ancestors are together, nearest first."""

    ranks: np.ndarray  # 1 plus the nearer entities that are no ancestors, of which one that ties counts half
    average_precisions: np.ndarray  # by query

    @classmethod
    def of(cls, ranks: np.ndarray, counts: np.ndarray) -> "AncestorRanks":
        """Add the average precisions, given how many of the ranks belong to each query."""
        starts = counts.cumsum() - counts
        found = np.arange(1, len(ranks) + 1) - np.repeat(starts, counts)
        return cls(ranks, np.add.reduceat(found / (found + ranks - 1), starts) / counts)

    @property
    def mean_average_precision(self) -> float:
        return float(self.average_precisions.mean())


class Closures(NamedTuple):
    """Three nested hierarchies, which say which ancestors are ranked and which entities are left out."""

    given: Hierarchy | None  # its ancestors are not ranked
    asked: Hierarchy  # its other ancestors are ranked
    known: Hierarchy  # none of its ancestors counts against another


class AncestorRanker:
    """Ranks ancestors under the parameters that a shard has now.

    All workers must make the same calls. Each counts among the entities that it owns, and the counts are
    summed, so ranks do not depend on the number of workers.
    """

    def __init__(self, geometry: EntityGeometry, shard: Shard, threads: int) -> None:
        self._manifold, self._shard, self._executor = geometry.manifold, shard, LocalExecutor(threads)
        self.comparisons = 0  # of a query with an entity, by all workers so far
        [block] = shard.entity_blocks
        self._own = geometry.points(shard.values(block))
        if not all(shard.group.all_gather(bool(self._own.isfinite().all()))):
            raise DivergedError("the model has coordinates that are not numbers, so it has no metrics")
        self._tree = PointTree.of(WeightedPoints.of(self._own.numpy(), geometry.manifold))

    def radii(self) -> np.ndarray:
        """Return the distance from the origin of every worker's entities, by id."""
        radii, owned = np.zeros(self._shard.sizes.owned_rows[-1]), self._shard.owned
        radii[owned.start : owned.stop] = radii_of(self._own.numpy(), self._manifold)
        return self._shard.group.sum(radii)

    def rank(self, queries: np.ndarray, closures: Closures) -> AncestorRanks:
        """Return the ranks of the ancestors of some entities, each of which must have one to rank."""
        batch_of = closures.known.ancestor_counts[queries].cumsum() // _PAIRS_IN_A_LOOK_UP
        batches = np.split(queries, np.flatnonzero(np.diff(batch_of)) + 1)
        parts = [self._rank_batch(batch, closures) for batch in batches]
        return AncestorRanks(*map(np.concatenate, zip(*parts, strict=True)))

    def _rank_batch(self, queries: np.ndarray, closures: Closures) -> AncestorRanks:
        """Count all entities that are nearer than each ancestor, less the query and its known ancestors."""
        own_places = np.arange(len(queries))
        known = _pairs(closures.known, queries)
        is_asked = np.ones(len(known), bool)
        if closures.asked is not closures.known:
            is_asked &= np.isin(known, _pairs(closures.asked, queries))
        if closures.given is not None:
            is_asked &= ~np.isin(known, _pairs(closures.given, queries))
        owners = np.concatenate([own_places, known >> 32])
        is_asked = np.concatenate([np.zeros(len(queries), bool), is_asked])

        ids, rows = np.unique(np.concatenate([queries, known & 0xFFFFFFFF]), return_inverse=True)
        # These are the very rows that the trees hold, so each ties exactly with its copy there.
        [ambient] = self._shard.gather(ids, [self._own])
        points = WeightedPoints.of(ambient.numpy(), self._manifold)
        separations = points.separations(rows[owners], rows)
        # Complex numbers sort by their real parts first, so this is by query and then by separation.
        left_out = owners + 1j * separations
        asked = np.sort(left_out[is_asked])
        left_out.sort()
        before = left_out.searchsorted(asked.real)
        twice_left_out = left_out.searchsorted(asked) + left_out.searchsorted(asked, "right") - 2 * before

        counts = np.bincount(owners[is_asked], minlength=len(queries))
        twice_nearer = self._count_within(points.coordinates.T[rows[own_places]], counts, asked.imag.copy())
        return AncestorRanks.of(1 + (twice_nearer - twice_left_out) / 2, counts)

    def _count_within(self, queries: np.ndarray, counts: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Return `PointTree.count_within` over all workers' entities. Query q has `counts[q]` limits."""
        starts = np.concatenate([[0], counts.cumsum()])

        def count(span: tuple[int, int]) -> tuple[np.ndarray, int]:
            first, stop = span
            some = np.ascontiguousarray(queries[first:stop])
            own_starts = starts[first : stop + 1]
            return self._tree.count_within(
                some, own_starts - own_starts[0], limits[own_starts[0] : own_starts[-1]]
            )

        spans = pairwise([*range(0, len(queries), _QUERIES_IN_A_TASK), len(queries)])
        parts, comparisons = zip(*self._executor.map(count, spans), strict=True)
        totals = self._shard.group.sum(np.concatenate([*parts, [sum(comparisons)]]))
        self.comparisons += int(totals[-1])
        return totals[:-1]


def _pairs(hierarchy: Hierarchy, queries: np.ndarray) -> np.ndarray:
    """Return `index of the query << 32 | ancestor` for each ancestor of each query."""
    starts, ancestors = hierarchy.closure_of(queries)
    return pair_keys(np.repeat(np.arange(len(queries)), np.diff(starts)), ancestors)
