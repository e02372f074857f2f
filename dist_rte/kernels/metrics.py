"""Dissimilarities between tiles of points, with their gradients.

`paired` compares lane i of x with lane i of y. `crossed` compares all pairs: lane i of `out[j]` is for
lane i of x and lane j of y. Each notes in `memo` what its `_back` needs, which takes the slope of the
loss and adds to the gradients of x and y.

Gradients are *raised*: the ambient metric is already applied. Each is then a combination of points,
and the hyperboloid's sign shows in inner products only.
"""

from typing import NamedTuple

from dist_rte.formulas.curvature import SHORT_ARC, arc_and_sine, stretch
from dist_rte.kernels.jit import inlined, routine, with_methods
from dist_rte.kernels.lanes import WIDTH, Lanes, splat, where
from dist_rte.kernels.memory import (
    Square,
    Tile,
    add_outer,
    combine_rows,
    load_square,
    store_square,
    transposed,
    zero_square,
)
from dist_rte.kernels.tiles import Factor, Factors, dot, factor_at, fill, first_sign, lane_of


def paired_memo_size(factors: int) -> int:
    return 2 * factors + 1


def crossed_memo_size(factors: int) -> int:
    return (factors + 2) * WIDTH


@routine
def geodesic_distance(factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
    """The memo gets the distance, and then each factor's arc and stretch."""
    total = splat(0)
    for index in range(factors.size):
        factor = factor_at(factors, index)
        first = x[factor.start] - y[factor.start]
        chord_squared = splat(0)
        for c in range(factor.start + 1, factor.stop):
            chord_squared += (x[c] - y[c]) * (x[c] - y[c])
        arc, sine = arc_and_sine(chord_squared + first_sign(factor) * first * first, factor.curvature)
        memo[2 * index + 1], memo[2 * index + 2] = arc, stretch(arc, sine)
        total += arc * arc
    memo[0] = total.sqrt()
    return memo[0]


@with_methods
class Geodesic(NamedTuple):
    """scale · d, or scale · d², where d = √Σ arc².

    The raised gradient of d² / 2 in x is (x - y) · stretch in each factor, and a flat one has no stretch.
    """

    is_squared: bool = False
    scale: float = 1.0

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        distance = geodesic_distance(factors, x, y, memo)
        return self.scale * (distance * distance if self.is_squared else distance)

    def paired_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slope: Lanes, dx: Tile, dy: Tile
    ) -> None:
        pull = _slope_in_half_square(self, slope, memo[0])
        for index in range(factors.size):
            factor = factor_at(factors, index)
            weight = pull * memo[2 * index + 2]
            for c in range(factor.start, factor.stop):
                push = weight * (x[c] - y[c])
                dx[c] += push
                dy[c] -= push

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        """The memo gets a square of distances, a spare square, and a square of stretches for each factor."""
        y_squared = memo + WIDTH
        fill(memo, WIDTH, 0.0)
        for index in range(factors.size):
            factor, square = factor_at(factors, index), memo + (index + 2) * WIDTH
            x_squared, y_squared[0] = inner_products(x, y, factor, square)
            for j in range(WIDTH):
                chord_squared = x_squared + lane_of(y_squared, 0, j) - 2 * square[j]
                if factor.curvature == 0:
                    memo[j] += chord_squared.clamp_min(0)
                else:
                    arc, sine = arc_and_sine(chord_squared, factor.curvature)
                    square[j] = stretch(arc, sine)
                    memo[j] += arc * arc
        for j in range(WIDTH):
            if not self.is_squared:
                memo[j] = memo[j].sqrt()
            out[j] = self.scale * memo[j]

    def crossed_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slopes: Tile, dx: Tile, dy: Tile
    ) -> None:
        for j in range(WIDTH):
            memo[j] = _slope_in_half_square(self, slopes[j], memo[j])
        for index in range(factors.size):
            factor = factor_at(factors, index)
            weights = memo + (index + 2) * WIDTH if factor.curvature else memo
            for j in range(WIDTH if factor.curvature else 0):
                weights[j] *= memo[j]
            _push_apart(x, y, factor, load_square(weights), dx)
            _push_apart(y, x, factor, transposed(load_square(weights)), dy)


@inlined
def _slope_in_half_square(metric: Geodesic, slope: Lanes, distance: Lanes) -> Lanes:
    return (
        slope * (2 * metric.scale)
        if metric.is_squared
        else slope * metric.scale / distance.clamp_min(SHORT_ARC)
    )


@inlined
def inner_products(x: Tile, y: Tile, factor: Factor, out: Tile) -> tuple[Lanes, Lanes]:
    """Store <x, y> for all pairs, and return <x, x> and <y, y>."""
    square, x_squared, y_squared = zero_square(), splat(0), splat(0)
    for c in range(factor.start + 1, factor.stop):
        square = add_outer(square, x[c], y + c)
        x_squared += x[c] * x[c]
        y_squared += y[c] * y[c]
    c, sign = factor.start, first_sign(factor)
    store_square(out, add_outer(square, sign * x[c], y + c))
    return x_squared + sign * x[c] * x[c], y_squared + sign * y[c] * y[c]


@inlined
def _push_apart(x: Tile, y: Tile, factor: Factor, weights: Square, dx: Tile) -> None:
    """dx += Σ_j weights[j] · (x - lane j of y)"""
    total = splat(0)
    for weight in weights:
        total += weight
    for c in range(factor.start, factor.stop):
        dx[c] = dx[c] + total * x[c] - combine_rows(weights, y + c)


@with_methods
class Dot(NamedTuple):
    """The negated dot product of flat space."""

    filler: int = 0

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        return -dot(x, y, 0, factors.width)

    def paired_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slope: Lanes, dx: Tile, dy: Tile
    ) -> None:
        for c in range(factors.width):
            dx[c] -= slope * y[c]
            dy[c] -= slope * x[c]

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        square = zero_square()
        for c in range(factors.width):
            square = add_outer(square, -x[c], y + c)
        store_square(out, square)

    def crossed_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slopes: Tile, dx: Tile, dy: Tile
    ) -> None:
        weights = load_square(slopes)
        for c in range(factors.width):
            dx[c] -= combine_rows(weights, y + c)
        weights = transposed(weights)
        for c in range(factors.width):
            dy[c] -= combine_rows(weights, x + c)


@with_methods
class Manhattan(NamedTuple):
    """The L1 distance of flat space."""

    filler: int = 0

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        total = splat(0)
        for c in range(factors.width):
            total += (x[c] - y[c]).abs()
        return total

    def paired_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slope: Lanes, dx: Tile, dy: Tile
    ) -> None:
        for c in range(factors.width):
            push = _signed(slope, x[c] - y[c])
            dx[c] += push
            dy[c] -= push

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        fill(out, WIDTH, 0.0)
        for c in range(factors.width):
            coordinate = x[c]
            for j in range(WIDTH):
                out[j] += (coordinate - lane_of(y, c, j)).abs()

    def crossed_back(
        self, factors: Factors, x: Tile, y: Tile, memo: Tile, slopes: Tile, dx: Tile, dy: Tile
    ) -> None:
        store_square(memo, transposed(load_square(slopes)))
        for c in range(factors.width):
            x_push, y_push = dx[c], dy[c]
            for j in range(WIDTH):
                x_push += _signed(slopes[j], x[c] - lane_of(y, c, j))
                y_push += _signed(memo[j], y[c] - lane_of(x, c, j))
            dx[c], dy[c] = x_push, y_push


@inlined
def _signed(slope: Lanes, difference: Lanes) -> Lanes:
    return where(difference > 0, slope, where(difference < 0, -slope, 0))
