"""Metrics and relation transforms without a backward pass, which only rank.

They work on *tiles*, which hold WIDTH points, one in each SIMD lane. Ranking calls a metric's `paired` with
the same query in every lane of y, and the metrics here rely on that.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.formulas.curvature import arc_and_sine
from dist_rte.kernels.geometry import chord_squared, far_cross_chords_squared
from dist_rte.kernels.jit import inlined, kernel, with_methods
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, nearest_integer, splat
from dist_rte.kernels.simd.memory import Tile, address, as_tile, combine_rows, load_square
from dist_rte.kernels.simd.tiles import Factors, dot, factor_at, fill, lane_of
from dist_rte.kernels.transforms import RelationTiles

# Beyond this squared chord the distance grows as its logarithm, and the usual formula would soon overflow.
_LONG_CHORD = 1e12


@with_methods
class FarChord(NamedTuple):
    """The squared chord on one float64 hyperboloid, which grows with the distance and needs no logarithm."""

    unused: int = 0  # `with_methods` needs a field

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        return chord_squared(factor_at(factors, 0), x, y)

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        far_cross_chords_squared(factor_at(factors, 0), x, y, out)


@with_methods
class TorusDistance(NamedTuple):
    """TorusE's metric: the L1 or L2 distance, with each coordinate taken modulo one."""

    is_l1: bool

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        return _torus_distance(self.is_l1, factors.width, x, y, 0)

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        for j in range(WIDTH):
            out[j] = _torus_distance(self.is_l1, factors.width, x, y, j)


@inlined
def _torus_distance(is_l1: bool, width: int, x: Tile, y: Tile, lane: int) -> Lanes:
    """Return the torus distance from each point of x to the one point in the given lane of y."""
    total = splat(0)
    for c in range(width):
        gap = x[c] - lane_of(y, c, lane)
        gap -= nearest_integer(gap)
        total += gap.abs() if is_l1 else gap * gap
    return total if is_l1 else total.sqrt()


@with_methods
class PoincareDistance(NamedTuple):
    """The metric of MuRP and RotH: the squared distance in the Poincaré ball, times a scale.

    Points near the rim need more precision than float32 has, so this metric takes rows of 2·dim + 2 numbers:
    the coordinates rounded to float32, their rounding errors, the ball's conformal factor at the point, and
    the scale.
    """

    dim: int

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        return _ball_distance(self.dim, x, y, 0)

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        for j in range(WIDTH):
            out[j] = _ball_distance(self.dim, x, y, j)


@kernel
def split_float64(points: np.ndarray, dim: int, out: np.ndarray) -> None:
    """Write the first `dim` coordinates of each float64 point to its row of `out` as
    float32, followed by their rounding errors.
    """
    for row in range(len(points)):
        point, parts = address(points) + row * points.shape[1], address(out) + row * out.shape[1]
        for c in range(dim):
            parts[c] = point[c]
        for c in range(dim):
            parts[dim + c] = point[c] - np.float32(point[c])


@inlined
def _ball_distance(dim: int, x: Tile, y: Tile, lane: int) -> Lanes:
    """Return the scaled, squared Poincaré distance from each point of x to the one
    point in the given lane of y.
    """
    gap_squared = splat(0)
    for c in range(dim):
        gap = (x[c] - lane_of(y, c, lane)) + (x[dim + c] - lane_of(y, dim + c, lane))
        gap_squared += gap * gap
    chords = gap_squared * x[2 * dim] * lane_of(y, 2 * dim, lane)
    arc, _ = arc_and_sine(chords.clamp_max(_LONG_CHORD), -1)
    arc += (chords * (1 / _LONG_CHORD) - 1).clamp_min(0).log1p()
    return arc * arc * x[2 * dim + 1]


@with_methods
class MatrixTransform(NamedTuple):
    """The transform W·x + offset of TransR and SE. If `within_ball`,
    W·x is first projected into the unit ball.

    The relation's one row holds the index of W in `matrices`, and then the offset.
    """

    matrices: np.ndarray  # [matrices, rows, columns], with the columns padded by zeros to a multiple of WIDTH
    within_ball: bool

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return True

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        width, stride = factors.width, self.matrices.shape[2]
        matrix = address(self.matrices) + int(lane_of(relation.values.start, 0, 0)) * width * stride
        fill(point, width, 0.0)
        for column in range(0, width, WIDTH):
            square = load_square(row + column)
            for c in range(width):
                point[c] += combine_rows(square, as_tile(matrix + (c * stride + column)))
        shrink = 1 / dot(point, point, 0, width).clamp_min(1).sqrt() if self.within_ball else splat(1)
        for c in range(width):
            point[c] = shrink * point[c] + relation.values.start[1 + c]


@with_methods
class HyperplaneProjection(NamedTuple):
    """TransH's transform: the projection onto a hyperplane through the origin, plus an offset.

    The relation's one row holds the hyperplane's unit normal, and then the offset.
    """

    unused: int = 0  # `with_methods` needs a field

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return True

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        normal, offset = relation.values.start, relation.values.start + factors.width
        height = dot(row, normal, 0, factors.width)
        for c in range(factors.width):
            point[c] = row[c] - height * normal[c] + offset[c]
