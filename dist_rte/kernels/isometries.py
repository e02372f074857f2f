"""The two isometries of `rte-rot`, with their gradients. `Space.shift` has the formula of the second."""

import numpy as np

from dist_rte.formulas.curvature import shift_bend
from dist_rte.kernels.jit import routine
from dist_rte.kernels.lanes import splat
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.tiles import Factors, dot, factor_at, first_sign


@routine
def turn(planes: np.ndarray, cos_sin: Tile, point: Tile) -> None:
    for index in range(len(planes)):
        i, j, cos, sin = planes[index, 0], planes[index, 1], cos_sin[2 * index], cos_sin[2 * index + 1]
        point[i], point[j] = cos * point[i] - sin * point[j], sin * point[i] + cos * point[j]


@routine
def turn_back(planes: np.ndarray, cos_sin: Tile, point: Tile, gradient: Tile, d_angles: Tile) -> None:
    """Turning the point back recovers the input of each rotation."""
    for index in range(len(planes) - 1, -1, -1):
        i, j, cos, sin = planes[index, 0], planes[index, 1], cos_sin[2 * index], cos_sin[2 * index + 1]
        x, y, dx, dy = point[i], point[j], gradient[i], gradient[j]
        d_angles[index] += dy * x - dx * y
        point[i], point[j] = cos * x + sin * y, cos * y - sin * x
        gradient[i], gradient[j] = cos * dx + sin * dy, cos * dy - sin * dx


@routine
def shift(factors: Factors, to: Tile, x: Tile, out: Tile) -> None:
    for index in range(factors.size):
        first, stop, curvature = factor_at(factors, index)
        amount = splat(1)
        if curvature != 0:
            along = dot(to, x, first + 1, stop)
            amount = x[first] - shift_bend(to[first], curvature) * along
            out[first] = to[first] * x[first] - curvature * along
        for c in range(first + abs(curvature), stop):
            out[c] = x[c] + amount * to[c]


@routine
def shift_back(factors: Factors, to: Tile, x: Tile, gradient: Tile, d_to: Tile) -> None:
    for index in range(factors.size):
        factor = factor_at(factors, index)
        first, stop, curvature = factor
        amount, d_along = splat(1), splat(0)
        if curvature != 0:
            sign, bend = first_sign(factor), shift_bend(to[first], curvature)
            along, d_amount = dot(to, x, first + 1, stop), dot(to, gradient, first + 1, stop)
            amount, d_along = x[first] - bend * along, -gradient[first] - bend * d_amount
            d_to[first] += gradient[first] * x[first] + bend * bend * along * d_amount
            gradient[first] = gradient[first] * to[first] + sign * d_amount
        for c in range(first + abs(curvature), stop):
            d_to[c] += amount * gradient[c] + d_along * x[c]
            gradient[c] += d_along * to[c]
