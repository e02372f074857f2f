"""A graph's sectional curvature, after Gu, Sala, Gunel and Ré (ICLR 2019).

Let b and c be neighbours of m, and a any other entity. With d the number of triples on a shortest path,

    ξ = ( d(a,m)² + d(b,c)² / 4 − (d(a,b)² + d(a,c)²) / 2 ) / ( 2·d(a,m) )

compares the median of the triangle abc with what it would be in a plane. It is 0 or -1 in a tree, 0 or 1
in a cycle, and in a grid as often 1 as -1. Directions and relations are ignored.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import kernel
from dist_rte.triples import ENTITY_COLUMNS, HEAD, TAIL

_APEXES = 48  # entities that serve as corner a; each costs one breadth-first search
_MIDPOINTS_PER_APEX = 10_000


class Curvature(NamedTuple):
    """The mean curvature of sampled triangles, and the shares of them that curve each way."""

    mean: float
    negative_share: float  # of the triangles
    positive_share: float


class _Adjacency(NamedTuple):
    """An undirected graph in CSR form: entity e has the neighbours `neighbours[starts[e]:starts[e + 1]]`."""

    keys: np.ndarray  # for each edge, entity × number of entities + neighbour, ascending
    starts: np.ndarray
    neighbours: np.ndarray


def estimate_curvature(triples: np.ndarray, seed: int) -> Curvature | None:
    """Return the curvature of the graph of these [n, 3] triples, or None if no entity has two neighbours."""
    adjacency, random = _adjacency_of(triples), np.random.default_rng(seed)
    degrees = np.diff(adjacency.starts)
    has_triangle = np.bincount(adjacency.neighbours[np.repeat(degrees > 1, degrees)]) > 0
    apexes = random.permutation(np.flatnonzero(has_triangle))[:_APEXES]
    if not len(apexes):
        return None
    values = np.concatenate([_triangles_at(apex, adjacency, random) for apex in apexes])
    return Curvature(*(float(np.mean(each)) for each in (values, values < 0, values > 0)))


def _adjacency_of(triples: np.ndarray) -> _Adjacency:
    """Return the triples' undirected graph, renumbered, and without self-loops or repeated edges."""
    ids, ends = np.unique(
        triples[triples[:, HEAD.column] != triples[:, TAIL.column], ENTITY_COLUMNS], return_inverse=True
    )
    keys = np.sort((ends.astype(np.int64) * len(ids) + ends[:, ::-1]).ravel())
    keys = keys[np.diff(keys, prepend=-1) != 0]
    starts = np.searchsorted(keys, np.arange(len(ids) + 1) * len(ids))
    return _Adjacency(keys, starts, (keys % max(1, len(ids))).astype(np.int32))


def _triangles_at(apex: int, adjacency: _Adjacency, random: np.random.Generator) -> np.ndarray:
    """Return the curvature estimates of random triangles that have the entity `apex` as one corner.

    The other two corners are neighbours of a random entity, which serves as the midpoint of the opposite
    side.
    """
    degrees = np.diff(adjacency.starts)
    distances = np.full(len(degrees), -1, np.int32)
    _breadth_first_search(adjacency.starts, adjacency.neighbours, apex, np.empty_like(distances), distances)
    midpoints = np.flatnonzero((distances > 0) & (degrees > 1))
    midpoints = random.choice(midpoints, min(len(midpoints), _MIDPOINTS_PER_APEX), replace=False)
    counts = degrees[midpoints]
    first = random.integers(counts)
    second = (first + random.integers(1, counts)) % counts
    b, c = (
        adjacency.neighbours[adjacency.starts[midpoints] + place].astype(np.int64)
        for place in (first, second)
    )
    base_keys = b * len(degrees) + c
    is_linked = adjacency.keys.take(np.searchsorted(adjacency.keys, base_keys), mode="clip") == base_keys
    median, to_b, to_c = (distances[each].astype(np.float64) for each in (midpoints, b, c))
    return (median**2 + (2 - is_linked) ** 2 / 4 - (to_b**2 + to_c**2) / 2) / (2 * median)


@kernel
def _breadth_first_search(
    starts: np.ndarray, neighbours: np.ndarray, source: int, queue: np.ndarray, distances: np.ndarray
) -> None:
    """Write each entity's number of hops from `source` into `distances`, which must start as all -1."""
    queue[0], distances[source] = source, 0
    taken, queued = 0, 1
    while taken < queued:
        entity = queue[taken]
        taken += 1
        for edge in range(starts[entity], starts[entity + 1]):
            if distances[neighbours[edge]] < 0:
                distances[neighbours[edge]] = distances[entity] + 1
                queue[queued] = neighbours[edge]
                queued += 1
