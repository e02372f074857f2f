"""Chords and tangent vectors within one factor of a manifold, on tiles of WIDTH points.

Each function has two forms. The *ambient* one uses the ambient inner product, and is faster. Float64 tiles
on a hyperbolic factor get the *far* one, which goes through the Poincaré ball as `geometry.FarHyperboloid`
does. With x̄ for x without x₀, its image in the ball is x̄ / (1 + x₀), and

    <x-y, x-y> = ‖gap‖² / ratio,   where ratio = (1 + y₀) / (1 + x₀) and gap = ratio · x̄ - ȳ.

Gradients are raised, as `metrics` explains. That of half the squared chord with respect to x is x - y in the
ambient form, which grows with the radius. In the far form it is `gap`, after a first coordinate of
(gap · x̄ - <x-y, x-y> / 2) / (1 + x₀). The two differ by a multiple of x, which the optimizer projects away,
but only the second is small enough to be projected accurately.
"""

from collections.abc import Callable
from typing import Any, cast

from numba.extending import overload

from dist_rte.formulas.curvature import transport_weight
from dist_rte.kernels.jit import OPTIONS, Function, inlined
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, lanes_of
from dist_rte.kernels.simd.memory import (
    Square,
    Tile,
    add_outer,
    combine_rows,
    load_square,
    store_square,
    transposed,
    zero_square,
)
from dist_rte.kernels.simd.tiles import Factor, blend, inner, lane_of, time_sign


def with_far_form(far: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate a kernel function of (factor, tile, ...) so that `far` replaces it on a float64 hyperboloid.

    The precision is known when a kernel is compiled, so a float32 kernel has no trace of `far`.
    """

    def decorate(ambient: Function) -> Function:
        def either(factor: Factor, tile: Tile, *others: Any) -> Any:
            return far(factor, tile, *others) if factor.curvature < 0 else ambient(factor, tile, *others)

        def chosen(*arguments: Any) -> Any:
            return ambient(*arguments)

        either.__qualname__ = f"{ambient.__qualname__}_or_far"  # compiled functions are linked by name
        inlined(ambient)
        overload(chosen, jit_options={**OPTIONS, "forceinline": True}, strict=False)(
            lambda factor, tile, *others: either if lanes_of(tile).is_float64 else ambient
        )
        return cast(Function, chosen)

    return decorate


@inlined
def _far_chord_squared(factor: Factor, x: Tile, y: Tile) -> Lanes:
    ratio, total = (1 + y[factor.start]) / (1 + x[factor.start]), full_like(x, 0)
    for c in range(factor.start + 1, factor.stop):
        gap = ratio * x[c] - y[c]
        total += gap * gap
    return total / ratio


@with_far_form(_far_chord_squared)
def chord_squared(factor: Factor, x: Tile, y: Tile) -> Lanes:
    """Return, for each lane, <x-y, x-y>."""
    first, total = x[factor.start] - y[factor.start], full_like(x, 0)
    for c in range(factor.start + 1, factor.stop):
        total += (x[c] - y[c]) * (x[c] - y[c])
    return total + time_sign(factor) * first * first


@inlined
def _far_chord_backward(factor: Factor, x: Tile, y: Tile, weight: Lanes, dx: Tile, dy: Tile) -> None:
    first = factor.start
    ratio = (1 + y[first]) / (1 + x[first])
    y_weight = weight / ratio
    gap_squared = along_x = along_y = full_like(x, 0)
    for c in range(first + 1, factor.stop):
        gap = ratio * x[c] - y[c]
        gap_squared += gap * gap
        along_x += gap * x[c]
        along_y += gap * y[c]
        dx[c] += weight * gap
        dy[c] -= y_weight * gap
    half = 0.5 * y_weight * gap_squared
    dx[first] += (weight * along_x - half) / (1 + x[first])
    dy[first] -= (y_weight * along_y + half) / (1 + y[first])


@with_far_form(_far_chord_backward)
def chord_backward(factor: Factor, x: Tile, y: Tile, weight: Lanes, dx: Tile, dy: Tile) -> None:
    """Add to `dx` and `dy` the gradients of weight · <x-y, x-y> / 2."""
    for c in range(factor.start, factor.stop):
        term = weight * (x[c] - y[c])
        dx[c] += term
        dy[c] -= term


@inlined
def inner_products(factor: Factor, x: Tile, y: Tile, out: Tile) -> tuple[Lanes, Lanes]:
    """Set lane i of `out[j]` to <vector i of x, vector j of y>, and return <x, x> and <y, y>."""
    square, x_squared, y_squared = zero_square(x), full_like(x, 0), full_like(x, 0)
    for c in range(factor.start + 1, factor.stop):
        square = add_outer(square, x[c], y + c)
        x_squared += x[c] * x[c]
        y_squared += y[c] * y[c]
    c, sign = factor.start, time_sign(factor)
    store_square(out, add_outer(square, sign * x[c], y + c))
    return x_squared + sign * x[c] * x[c], y_squared + sign * y[c] * y[c]


@inlined
def far_cross_chords_squared(factor: Factor, x: Tile, y: Tile, out: Tile) -> None:
    """Set lane i of `out[j]` to the squared chord between point i of x and point j of y, in the far form."""
    x_height = 1 + x[factor.start]
    x_shrink, out[0] = 1 / x_height, 1 / (1 + y[factor.start])
    for j in range(WIDTH - 1, -1, -1):  # `out[0]` is read until the last turn
        ratio, total = (1 + lane_of(y, factor.start, j)) * x_shrink, full_like(x, 0)
        for c in range(factor.start + 1, factor.stop):
            gap = ratio * x[c] - lane_of(y, c, j)
            total += gap * gap
        out[j] = total * x_height * lane_of(out, 0, j)


@inlined
def _far_chord_terms(factor: Factor, x: Tile, y: Tile, products: Tile, saved: Tile) -> tuple[Lanes, Lanes]:
    far_cross_chords_squared(factor, x, y, saved)
    for j in range(WIDTH):
        products[j] = -0.5 * saved[j]
    return full_like(x, 0), full_like(x, 0)


@with_far_form(_far_chord_terms)
def chord_terms(factor: Factor, x: Tile, y: Tile, products: Tile, saved: Tile) -> tuple[Lanes, Lanes]:
    """Return a and b, and fill `products`, such that all pairs' squared chords are aᵢ + bⱼ - 2 productsᵢⱼ.

    The entry for point i of x and point j of y is lane i of `products[j]`. `saved` has WIDTH registers for
    `cross_chords_backward`.
    """
    return inner_products(factor, x, y, products)


@inlined
def _sum_of_rows(square: Square) -> Lanes:
    total = full_like(square[0], 0)
    for row in square:
        total += row
    return total


@inlined
def _add_weighted_differences(factor: Factor, x: Tile, y: Tile, weights: Square, dx: Tile) -> None:
    """Add to `dx` the sum over j of weights[j] · (x - point j of y)."""
    total = _sum_of_rows(weights)
    for c in range(factor.start, factor.stop):
        dx[c] = dx[c] + total * x[c] - combine_rows(weights, y + c)


@inlined
def _add_weighted_gaps(factor: Factor, x: Tile, y: Tile, weights: Square, chords: Square, dx: Tile) -> None:
    """Add to `dx` the far form of that sum. `chords` are the squared chords, already times the weights."""
    first = factor.start
    shrink = 1 / (1 + x[first])
    ratios, along = (_sum_of_rows(weights) + combine_rows(weights, y + first)) * shrink, full_like(x, 0)
    for c in range(first + 1, factor.stop):
        gaps = ratios * x[c] - combine_rows(weights, y + c)
        dx[c] += gaps
        along += gaps * x[c]
    dx[first] += (along - 0.5 * _sum_of_rows(chords)) * shrink


@inlined
def _far_cross_chords_backward(
    factor: Factor, x: Tile, y: Tile, weights: Tile, saved: Tile, dx: Tile, dy: Tile
) -> None:
    for j in range(WIDTH):
        saved[j] *= weights[j]
    _add_weighted_gaps(factor, x, y, load_square(weights), load_square(saved), dx)
    _add_weighted_gaps(factor, y, x, transposed(load_square(weights)), transposed(load_square(saved)), dy)


@with_far_form(_far_cross_chords_backward)
def cross_chords_backward(
    factor: Factor, x: Tile, y: Tile, weights: Tile, saved: Tile, dx: Tile, dy: Tile
) -> None:
    """Add to `dx` and `dy` the gradients of the sum of all pairs' weights times half their squared chords."""
    _add_weighted_differences(factor, x, y, load_square(weights), dx)
    _add_weighted_differences(factor, y, x, transposed(load_square(weights)), dy)


@inlined
def _far_norm_squared(factor: Factor, x: Tile, v: Tile) -> Lanes:
    """Return the squared norm of v after its transport to the origin, where it is v̄ - v₀ x̄ / (1 + x₀)."""
    share, total = v[factor.start] / (1 + x[factor.start]), full_like(x, 0)
    for c in range(factor.start + 1, factor.stop):
        at_origin = v[c] - share * x[c]
        total += at_origin * at_origin
    return total


@with_far_form(_far_norm_squared)
def norm_squared(factor: Factor, x: Tile, v: Tile) -> Lanes:
    """Return, for each lane, the squared Riemannian norm of the tangent vector v at x."""
    return inner(v, v, factor)


@inlined
def _far_heading(factor: Factor, x: Tile, y: Tile) -> tuple[Lanes, Lanes]:
    """Return cosh d, and the a for which ȳ - a x̄ is the tangent at x towards y, transported to the origin.

    d is the distance from x to y, and the length of that tangent is sinh d.
    """
    cosine = 1 + 0.5 * _far_chord_squared(factor, x, y)
    return cosine, (y[factor.start] + cosine) / (1 + x[factor.start])


@inlined
def _far_weight_to_transport(factor: Factor, x: Tile, y: Tile, v: Tile) -> Lanes:
    cosine, y_share = _far_heading(factor, x, y)
    v_share, v_at_y = v[factor.start] / (1 + x[factor.start]), full_like(x, 0)
    for c in range(factor.start + 1, factor.stop):
        v_at_y += (v[c] - v_share * x[c]) * (y[c] - y_share * x[c])
    return transport_weight(v_at_y, -cosine, factor.curvature)


@with_far_form(_far_weight_to_transport)
def weight_to_transport(factor: Factor, x: Tile, y: Tile, v: Tile) -> Lanes:
    """Return w such that v + w·(x + y) is the parallel transport of v from x to y."""
    return transport_weight(inner(v, y, factor), inner(x, y, factor), factor.curvature)


@inlined
def _far_to_heading(factor: Factor, x: Tile, y: Tile, scale: Lanes) -> None:
    blend(y, scale, y, -scale * _far_heading(factor, x, y)[1], x, factor)
    y[factor.start] = full_like(x, 0)


@with_far_form(_far_to_heading)
def to_heading(factor: Factor, x: Tile, y: Tile, scale: Lanes) -> None:
    """Replace y by the tangent at x that points to it, of length scale · sine(distance), for taking angles.

    The far form also transports it to the origin, which changes no angle.
    """
    blend(y, full_like(x, 1), y, full_like(x, -1), x, factor)
    blend(y, scale, y, -factor.curvature * scale * inner(x, y, factor), x, factor)
