"""A graph's sectional curvature, after Gu, Sala, Gunel and Ré (ICLR 2019).

Let b and c be neighbours of m, and a any other entity. With d the number of triples on a shortest path,

    ξ = ( d(a,m)² + d(b,c)² / 4 − (d(a,b)² + d(a,c)²) / 2 ) / ( 2·d(a,m) )

compares the median of the triangle abc with what it would be in a plane. It is 0 or -1 in a tree, 0 or 1
in a cycle, and in a grid as often 1 as -1. Directions and relations are ignored.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import kernel

_APEXES = 48  # each costs one search through the triples
_MIDPOINTS_PER_APEX = 10_000


class Curvature(NamedTuple):
    mean: float
    negative_share: float  # of the triangles
    positive_share: float


class _Links(NamedTuple):
    """The neighbours of entity e are `neighbours[starts[e]:starts[e + 1]]`."""

    keys: np.ndarray  # entity · entities + neighbour, ascending
    starts: np.ndarray
    neighbours: np.ndarray


def estimate_curvature(triples: np.ndarray, seed: int) -> Curvature | None:
    """None if no entity has two neighbours."""
    links, random = _links_of(triples), np.random.default_rng(seed)
    degrees = np.diff(links.starts)
    has_triangle = np.bincount(links.neighbours[np.repeat(degrees > 1, degrees)]) > 0
    apexes = random.permutation(np.flatnonzero(has_triangle))[:_APEXES]
    if not len(apexes):
        return None
    values = np.concatenate([_triangles_at(apex, links, random) for apex in apexes])
    return Curvature(*(float(np.mean(each)) for each in (values, values < 0, values > 0)))


def _links_of(triples: np.ndarray) -> _Links:
    ids, ends = np.unique(triples[triples[:, 0] != triples[:, 2], ::2], return_inverse=True)
    keys = np.sort((ends.astype(np.int64) * len(ids) + ends[:, ::-1]).ravel())
    keys = keys[np.diff(keys, prepend=-1) != 0]
    starts = np.searchsorted(keys, np.arange(len(ids) + 1) * len(ids))
    return _Links(keys, starts, (keys % max(1, len(ids))).astype(np.int32))


def _triangles_at(apex: int, links: _Links, random: np.random.Generator) -> np.ndarray:
    degrees = np.diff(links.starts)
    distances = np.full(len(degrees), -1, np.int32)
    _search(links.starts, links.neighbours, apex, np.empty_like(distances), distances)
    midpoints = np.flatnonzero((distances > 0) & (degrees > 1))
    midpoints = random.choice(midpoints, min(len(midpoints), _MIDPOINTS_PER_APEX), replace=False)
    counts = degrees[midpoints]
    first = random.integers(counts)
    second = (first + random.integers(1, counts)) % counts
    b, c = (links.neighbours[links.starts[midpoints] + place].astype(np.int64) for place in (first, second))
    base_keys = b * len(degrees) + c
    is_linked = links.keys.take(np.searchsorted(links.keys, base_keys), mode="clip") == base_keys
    median, to_b, to_c = (distances[each].astype(np.float64) for each in (midpoints, b, c))
    return (median**2 + (2 - is_linked) ** 2 / 4 - (to_b**2 + to_c**2) / 2) / (2 * median)


@kernel
def _search(
    starts: np.ndarray, neighbours: np.ndarray, source: int, queue: np.ndarray, distances: np.ndarray
) -> None:
    """Breadth first. `distances` holds -1 wherever it has not been."""
    queue[0], distances[source] = source, 0
    taken, queued = 0, 1
    while taken < queued:
        entity = queue[taken]
        taken += 1
        for link in range(starts[entity], starts[entity + 1]):
            if distances[neighbours[link]] < 0:
                distances[neighbours[link]] = distances[entity] + 1
                queue[queued] = neighbours[link]
                queued += 1
