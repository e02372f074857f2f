"""The metrics of the fused kernels: dissimilarities between two tiles of points, with their gradients.

A tile holds WIDTH points, one in each SIMD lane. `saved` is scratch memory in which a forward call leaves
what its backward pass needs. A metric is a NamedTuple with the methods of `Metric`.

Gradients in the kernels are *raised*: they are Euclidean gradients already multiplied by the ambient metric
tensor, which only negates the first coordinate of a hyperboloid. Each is then a linear combination of points,
and that sign appears in inner products alone.
"""

from typing import NamedTuple, Protocol

from dist_rte.formulas.curvature import SHORT_ARC, arc_and_sine, arc_over_sine
from dist_rte.kernels.geometry import chord_backward, chord_squared, chord_terms, cross_chords_backward
from dist_rte.kernels.jit import inlined, routine, with_methods
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, where
from dist_rte.kernels.simd.memory import (
    Tile,
    add_outer,
    combine_rows,
    load_square,
    store_square,
    transposed,
    zero_square,
)
from dist_rte.kernels.simd.tiles import Factors, dot, factor_at, fill, lane_of


class Metric(Protocol):
    """A dissimilarity between tiles of points on the manifold `factors`, as the ranking kernels need it.

    To train with it, a metric also has `paired_backward` and `all_pairs_backward`. They are given what the
    forward call left in `saved`, and `d_out`, the loss's derivative with respect to the dissimilarities. They
    add the gradients with respect to x and y to `dx` and `dy`.
    """

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        """Return, in each lane, the dissimilarity of that lane's point of x and that lane's point of y."""

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        """Set lane i of `out[j]` to the dissimilarity of point i of x and point j of y, for all i and j."""


def paired_saved_size(factors: int) -> int:
    """Return how many registers a metric's `paired` may save for its backward pass, with so many factors."""
    return 2 * factors + 1


def all_pairs_saved_size(factors: int) -> int:
    """Return how many registers a metric's `all_pairs` may save for its backward pass,
    with so many factors.
    """
    return (2 * factors + 2) * WIDTH


@inlined
def arc_at(factor_index: int) -> int:
    """Return the index, in what `geodesic_distance` saves, of the distance within one factor."""
    return 2 * factor_index + 1


@inlined
def arc_over_sine_at(factor_index: int) -> int:
    """Return the index, in what `geodesic_distance` saves, of one factor's distance divided by its sine."""
    return 2 * factor_index + 2


@routine
def geodesic_distance(factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
    """Return, for each lane, the geodesic distance between x and y on a product manifold.

    For the backward pass, `saved[0]` gets that distance, `saved[arc_at(f)]` the distance within factor f, and
    `saved[arc_over_sine_at(f)]` its ratio to its sine.
    """
    total = full_like(x, 0)
    for index in range(factors.size):
        factor = factor_at(factors, index)
        arc, sine = arc_and_sine(chord_squared(factor, x, y), factor.curvature)
        saved[arc_at(index)], saved[arc_over_sine_at(index)] = arc, arc_over_sine(arc, sine)
        total += arc * arc
    saved[0] = total.sqrt()
    return saved[0]


@with_methods
class Geodesic(NamedTuple):
    """The metric scale · d, or scale · d², where d is the geodesic distance on a product manifold.

    In flat space d is the L2 distance. The gradient of d² / 2 with respect to x is (x - y) · arc / sine(arc)
    in each factor, where arc is the distance within that factor. In a flat factor that ratio is 1.
    """

    is_squared: bool = False
    scale: float = 1.0

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        distance = geodesic_distance(factors, x, y, saved)
        return self.scale * (distance * distance if self.is_squared else distance)

    def paired_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Lanes, dx: Tile, dy: Tile
    ) -> None:
        d_half_square = _d_half_square(self, d_out, saved[0])
        for index in range(factors.size):
            weight = d_half_square * saved[arc_over_sine_at(index)]
            chord_backward(factor_at(factors, index), x, y, weight, dx, dy)

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        """Set lane i of `out[j]` to the dissimilarity of point i of x and point j of y, by matrix products.

        `saved` is used as WIDTH × WIDTH matrices: the pairs' distances, one of scratch space, each factor's
        arc / sine(arc), and then what `chord_terms` saves for each factor.
        """
        y_squared = saved + WIDTH
        fill(saved, WIDTH, 0.0)
        for index in range(factors.size):
            factor, square = factor_at(factors, index), saved + (index + 2) * WIDTH
            x_squared, y_squared[0] = chord_terms(factor, x, y, square, square + factors.size * WIDTH)
            for j in range(WIDTH):
                chords = x_squared + lane_of(y_squared, 0, j) - 2 * square[j]
                if factor.curvature == 0:
                    saved[j] += chords.clamp_min(0)
                else:
                    arc, sine = arc_and_sine(chords, factor.curvature)
                    square[j] = arc_over_sine(arc, sine)
                    saved[j] += arc * arc
        for j in range(WIDTH):
            if not self.is_squared:
                saved[j] = saved[j].sqrt()
            out[j] = self.scale * saved[j]

    def all_pairs_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Tile, dx: Tile, dy: Tile
    ) -> None:
        for j in range(WIDTH):
            saved[j] = _d_half_square(self, d_out[j], saved[j])
        for index in range(factors.size):
            factor, square = factor_at(factors, index), saved + (index + 2) * WIDTH
            weights = square if factor.curvature else saved
            for j in range(WIDTH if factor.curvature else 0):
                weights[j] *= saved[j]
            cross_chords_backward(factor, x, y, weights, square + factors.size * WIDTH, dx, dy)


@inlined
def _d_half_square(metric: Geodesic, d_out: Lanes, distance: Lanes) -> Lanes:
    """Turn the loss's derivative with respect to the dissimilarity into that with
    respect to distance² / 2.
    """
    return (
        d_out * (2 * metric.scale)
        if metric.is_squared
        else d_out * metric.scale / distance.clamp_min(SHORT_ARC)
    )


@with_methods
class NegatedDot(NamedTuple):
    """The metric -x·y, for bilinear models in flat space."""

    unused: int = 0  # `with_methods` needs a field

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        return -dot(x, y, 0, factors.width)

    def paired_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Lanes, dx: Tile, dy: Tile
    ) -> None:
        for c in range(factors.width):
            dx[c] -= d_out * y[c]
            dy[c] -= d_out * x[c]

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        square = zero_square(x)
        for c in range(factors.width):
            square = add_outer(square, -x[c], y + c)
        store_square(out, square)

    def all_pairs_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Tile, dx: Tile, dy: Tile
    ) -> None:
        weights = load_square(d_out)
        for c in range(factors.width):
            dx[c] -= combine_rows(weights, y + c)
        weights = transposed(weights)
        for c in range(factors.width):
            dy[c] -= combine_rows(weights, x + c)


@with_methods
class Manhattan(NamedTuple):
    """The metric ‖x - y‖₁, in flat space."""

    unused: int = 0  # `with_methods` needs a field

    def paired(self, factors: Factors, x: Tile, y: Tile, saved: Tile) -> Lanes:
        total = full_like(x, 0)
        for c in range(factors.width):
            total += (x[c] - y[c]).abs()
        return total

    def paired_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Lanes, dx: Tile, dy: Tile
    ) -> None:
        for c in range(factors.width):
            term = _signed(d_out, x[c] - y[c])
            dx[c] += term
            dy[c] -= term

    def all_pairs(self, factors: Factors, x: Tile, y: Tile, saved: Tile, out: Tile) -> None:
        fill(out, WIDTH, 0.0)
        for c in range(factors.width):
            coordinate = x[c]
            for j in range(WIDTH):
                out[j] += (coordinate - lane_of(y, c, j)).abs()

    def all_pairs_backward(
        self, factors: Factors, x: Tile, y: Tile, saved: Tile, d_out: Tile, dx: Tile, dy: Tile
    ) -> None:
        store_square(saved, transposed(load_square(d_out)))
        for c in range(factors.width):
            x_sum, y_sum = dx[c], dy[c]
            for j in range(WIDTH):
                x_sum += _signed(d_out[j], x[c] - lane_of(y, c, j))
                y_sum += _signed(saved[j], y[c] - lane_of(x, c, j))
            dx[c], dy[c] = x_sum, y_sum


@inlined
def _signed(d_out: Lanes, difference: Lanes) -> Lanes:
    """Return d_out · sign(difference), which is zero where the difference is zero."""
    return where(difference > 0, d_out, where(difference < 0, -d_out, 0))
