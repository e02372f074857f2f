"""Count the entities that are nearer to a query than each of its ancestors, exactly and in float64.

With Poincaré coordinates b = (x₁ … xₙ) / (1 + x₀), cosh d(x, y) = 1 + (1 + x₀) (1 + y₀) ‖b_x - b_y‖² / 2.
Nothing cancels in it, so it stays accurate far from the origin. For one query x, the distance therefore grows
with the *separation* (1 + y₀) ‖b_x - b_y‖², whose first factor is the *weight* of y. In flat space the
coordinates are the point's own, and every weight is 1.

Few entities are nearer than a query's farthest ancestor, so a k-d tree skips most of them.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.geometry import Product
from dist_rte.kernels.jit import inlined, kernel

_LEAF = 128  # points in a leaf of the tree
# A node is split by weight if its lightest point is at less than this separation from all the others. Most
# queries that come near the node would then have to enter both halves of any split by a coordinate.
_LEAST_SEPARATION_TO_SPLIT = 64.0


def _is_hyperbolic(manifold: Product) -> bool:
    [factor] = manifold.factors
    return factor.curvature < 0


def radii_of(ambient: np.ndarray, manifold: Product) -> np.ndarray:
    """Return the distance from the origin of points on one factor, given as [..., width]."""
    lengths = np.linalg.norm(ambient[..., -manifold.dim :].astype(np.float64, copy=False), axis=-1)
    return np.arcsinh(lengths) if _is_hyperbolic(manifold) else lengths


class WeightedPoints(NamedTuple):
    """Points in the form in which their separations are computed."""

    coordinates: np.ndarray  # float64 [dim, points]
    weights: np.ndarray

    @classmethod
    def of(cls, ambient: np.ndarray, manifold: Product) -> "WeightedPoints":
        """Convert the ambient coordinates, [points, width], of points on one factor."""
        columns = np.ascontiguousarray(ambient.T, np.float64)
        if not _is_hyperbolic(manifold):
            return cls(columns, np.ones(len(ambient)))
        return cls(columns[1:] / (1 + columns[0]), 1 + columns[0])

    def separations(self, queries: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the separation of the point `others[i]` from the point `queries[i]`.

        It rounds exactly as the tree's kernel does, so a point always ties with its own copy there.
        """
        squares = np.zeros(len(queries))
        for axis in self.coordinates:
            squares += np.square(axis[others] - axis[queries])
        return squares * self.weights[others]


class PointTree(NamedTuple):
    """A k-d tree of weighted points. Node 1 is the root, and node n has the children 2n and 2n + 1."""

    lows: np.ndarray  # [nodes, dim + 1]: the least of each coordinate in a node, and then the least weight
    highs: np.ndarray
    leaves: np.ndarray  # [leaves, dim + 1, _LEAF]: coordinates, and then weights. NaN fills the last leaf.

    @classmethod
    def of(cls, points: WeightedPoints) -> "PointTree":
        """Build the tree a level at a time, by sorting the points of each node along one axis."""
        axes, count = np.vstack(points), len(points.weights)
        height = (max(count - 1, 0) // _LEAF).bit_length()
        lows, highs = (np.full((2 << height, len(axes)), bound) for bound in (np.inf, -np.inf))
        for level in range(height + 1):
            size = _LEAF << (height - level)
            starts = np.arange(0, count, size)
            nodes = (1 << level) + np.arange(len(starts))
            lows[nodes] = np.minimum.reduceat(axes, starts, axis=1).T
            highs[nodes] = np.maximum.reduceat(axes, starts, axis=1).T
            if level < height:
                for start, axis in zip(starts, _axes_to_split(lows[nodes], highs[nodes]), strict=True):
                    node = axes[:, start : start + size]
                    node[:] = node.take(node[axis].argsort(), axis=1)
        padded = np.pad(axes, [(0, 0), (0, -count % _LEAF)], constant_values=np.nan)
        return cls(lows, highs, padded.reshape(len(axes), -1, _LEAF).swapaxes(0, 1).copy())

    def count_within(
        self, queries: np.ndarray, starts: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Return, for each limit, twice the points at a smaller separation plus those at an equal one.

        `queries` has coordinates, [queries, dim]. Query q has the ascending limits from `starts[q]` up to
        `starts[q + 1]`, and at least one. The second result is how many separations were computed.
        """
        counts, levels = np.zeros(len(limits), np.int64), len(self.lows).bit_length()
        active = np.tile(np.arange(len(queries)), (levels, 1))
        sizes = np.full(levels, len(queries))
        visits = _count_within(self, queries, starts, limits, counts, active, sizes, np.empty(_LEAF))
        return counts, visits * _LEAF


def _axes_to_split(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Return the axis along which to split each of some nodes: its widest coordinate, or the weight."""
    widths, least_weights = (highs - lows)[:, :-1], lows[:, -1]
    is_narrow = least_weights * np.square(widths).sum(1) < _LEAST_SEPARATION_TO_SPLIT
    return np.where(is_narrow & (highs[:, -1] > 2 * least_weights), widths.shape[1], widths.argmax(1))


@kernel
def _count_within(
    tree: PointTree,
    queries: np.ndarray,
    starts: np.ndarray,
    limits: np.ndarray,
    counts: np.ndarray,
    active: np.ndarray,
    sizes: np.ndarray,
    separations: np.ndarray,
) -> int:
    """Walk the tree depth first with all the queries at once, so that each leaf is read only once.

    The first `sizes[level]` entries of `active[level]` are the queries that reach the current node's parent.
    Returns how often a query has reached a leaf.
    """
    first_leaf, node, level, visits = len(tree.lows) // 2, 1, 0, 0
    while level >= 0 and len(tree.leaves):
        size = 0
        for place in range(sizes[level]):
            query = active[level, place]
            active[level + 1, size] = query
            size += _least_separation(tree, node, queries[query]) <= limits[starts[query + 1] - 1]
        if size and node < first_leaf:
            sizes[level + 1] = size
            node, level = 2 * node, level + 1
            continue
        visits += size
        for place in range(size):
            query = active[level + 1, place]
            _measure_leaf(tree.leaves[node - first_leaf], queries[query], separations)
            for index in range(starts[query + 1] - 1, starts[query] - 1, -1):
                count = _count_leaf(separations, limits[index])
                if not count:
                    break
                counts[index] += count
        while node % 2:
            node, level = node // 2, level - 1
        node += 1
    return visits


@inlined
def _least_separation(tree: PointTree, node: int, query: np.ndarray) -> float:
    """Return a bound below the separations of a node's points. Rounding is monotonic, so it is safe."""
    squares = 0.0
    for axis in range(len(query)):
        gap = max(tree.lows[node, axis] - query[axis], query[axis] - tree.highs[node, axis], 0.0)
        squares += gap * gap
    return squares * tree.lows[node, len(query)]


@inlined
def _measure_leaf(leaf: np.ndarray, query: np.ndarray, separations: np.ndarray) -> None:
    for point in range(_LEAF):
        separations[point] = 0.0
    for axis in range(len(query)):
        own, others = query[axis], leaf[axis]
        for point in range(_LEAF):
            gap = others[point] - own
            separations[point] += gap * gap
    weights = leaf[len(query)]
    for point in range(_LEAF):
        separations[point] *= weights[point]


@inlined
def _count_leaf(separations: np.ndarray, limit: float) -> int:
    count = 0
    for point in range(_LEAF):
        count += (separations[point] < limit) + (separations[point] <= limit)
    return count
