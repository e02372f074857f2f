"""Metrics and launches for models that torch trains: as in `metrics` and `launches`, without gradients.

Ranking calls `paired` with one query in every lane of y, and these count on that.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.formulas.curvature import arc_and_sine
from dist_rte.kernels.jit import inlined, kernel, with_methods
from dist_rte.kernels.lanes import WIDTH, Lanes, nearest_integer, splat
from dist_rte.kernels.launches import Relation
from dist_rte.kernels.memory import Tile, address, as_tile, combine_rows, load_square
from dist_rte.kernels.tiles import Factors, dot, fill, lane_of

# Past this squared chord an arc grows as its logarithm, and the arc's own formula would soon overflow.
_LONG_CHORD = 1e12


@with_methods
class Torus(NamedTuple):
    """The L1 or L2 distance, with each coordinate modulo one."""

    is_l1: bool

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        return _torus_distance(self.is_l1, factors.width, x, y, 0)

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        for j in range(WIDTH):
            out[j] = _torus_distance(self.is_l1, factors.width, x, y, j)


@inlined
def _torus_distance(is_l1: bool, width: int, x: Tile, y: Tile, lane: int) -> Lanes:
    total = splat(0)
    for c in range(width):
        gap = x[c] - lane_of(y, c, lane)
        gap -= nearest_integer(gap)
        total += gap.abs() if is_l1 else gap * gap
    return total if is_l1 else total.sqrt()


@with_methods
class Poincare(NamedTuple):
    """The squared distance in the Poincaré ball, times a scale.

    Points near the rim need more than float32. So a row is the rounded coordinates, what rounding took from
    each, the ball's conformal factor there, and the scale. Only the gap between two rows needs both parts.
    """

    dim: int

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        return _ball_distance(self.dim, x, y, 0)

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        for j in range(WIDTH):
            out[j] = _ball_distance(self.dim, x, y, j)


@kernel
def split_in_two(points: np.ndarray, dim: int, out: np.ndarray) -> None:
    """The first two parts of `Poincare`'s rows, from points in float64."""
    for row in range(len(points)):
        point, parts = address(points) + row * points.shape[1], address(out) + row * out.shape[1]
        for c in range(dim):
            parts[c] = point[c]
        for c in range(dim):
            parts[dim + c] = point[c] - np.float32(point[c])


@inlined
def _ball_distance(dim: int, x: Tile, y: Tile, lane: int) -> Lanes:
    gap_squared = splat(0)
    for c in range(dim):
        gap = (x[c] - lane_of(y, c, lane)) + (x[dim + c] - lane_of(y, dim + c, lane))
        gap_squared += gap * gap
    chord_squared = gap_squared * x[2 * dim] * lane_of(y, 2 * dim, lane)
    arc, _ = arc_and_sine(chord_squared.clamp_max(_LONG_CHORD), -1)
    arc += (chord_squared * (1 / _LONG_CHORD) - 1).clamp_min(0).log1p()
    return arc * arc * x[2 * dim + 1]


@with_methods
class Matrix(NamedTuple):
    """W·x, perhaps brought within the unit ball, plus an offset. A relation is W's number and the offset."""

    matrices: np.ndarray  # [number, row, column], with zeros up to a whole number of squares
    within_ball: bool

    def prepare(self, relation: Relation) -> None:
        pass

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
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
class Hyperplane(NamedTuple):
    """The projection onto a hyperplane, plus an offset. A relation is the unit normal and the offset."""

    filler: int = 0

    def prepare(self, relation: Relation) -> None:
        pass

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
    ) -> None:
        normal, offset = relation.values.start, relation.values.start + factors.width
        height = dot(row, normal, 0, factors.width)
        for c in range(factors.width):
            point[c] = row[c] - height * normal[c] + offset[c]
