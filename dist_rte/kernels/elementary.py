"""The tensor methods that formulas use, for lanes. libm would take the lanes one at a time.

Each reduces its argument to a short interval and sums a Taylor series, to a few float32 ulps.
Each passes a NaN on, so that divergence is noticed.
"""

import math
from collections.abc import Callable

from dist_rte.formulas import curvature, losses, steps
from dist_rte.kernels.jit import add_method, inlined, share_formulas
from dist_rte.kernels.lanes import (
    Lanes,
    absolute,
    binary_exponent,
    lanes_type,
    nearest_integer,
    power_of_two,
    splat,
    square_root,
    where,
)

share_formulas(curvature, losses, steps)

_LN2 = math.log(2)
# Highest power first. All but the first are series in x².
_EXPM1 = tuple(1 / math.factorial(n) for n in range(7, 0, -1))
_SINH = tuple(1 / math.factorial(2 * n + 1) for n in range(6, -1, -1))
_COSH = tuple(1 / math.factorial(2 * n) for n in range(6, -1, -1))
_ATANH = tuple(1 / (2 * n + 1) for n in range(7, -1, -1))
_SHORT_ATANH = _ATANH[-4:]


def _method(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    add_method(
        type(lanes_type), function.__name__.removeprefix("_"), function, lambda _: function, inline=True
    )
    return function


@inlined
def _series(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = splat(coefficients[0])
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inlined
def _around_multiple_of_pi(x: Lanes) -> tuple[Lanes, Lanes]:
    """x - n·π for the nearest n, and (-1)ⁿ. π comes in two parts, of which the first is exact."""
    turns = nearest_integer(x * (1 / math.pi))
    odd = absolute(turns - 2 * nearest_integer(turns * 0.5))
    return x - turns * 3.140625 - turns * (math.pi - 3.140625), 1 - 2 * odd


@_method
def _sqrt(x: Lanes) -> Lanes:
    return square_root(x)


@_method
def _abs(x: Lanes) -> Lanes:
    return absolute(x)


@_method
def _clamp_min(x: Lanes, bound: Lanes) -> Lanes:
    return where(x < bound, bound, x)


@_method
def _clamp_max(x: Lanes, bound: Lanes) -> Lanes:
    return where(x > bound, bound, x)


@_method
def _maximum(x: Lanes, other: Lanes) -> Lanes:
    return x.clamp_min(other)


@_method
def _exp(x: Lanes) -> Lanes:
    """Zero below e⁻⁴⁰: products of smaller numbers are subnormal, which many processors handle slowly."""
    halvings = nearest_integer(where(x > -41, x, -41).clamp_max(88) * (1 / _LN2))
    rest = x - halvings * _LN2
    return where(x < -40, 0, (1 + rest * _series(rest, _EXPM1)) * power_of_two(halvings))


@_method
def _expm1(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.35, x * _series(x, _EXPM1), x.exp() - 1)


@_method
def _log1p(x: Lanes) -> Lanes:
    """For x ≥ 0, by log(1 + f) = 2 atanh(f / (2 + f))."""
    exponent = binary_exponent((1 + x) * math.sqrt(2))
    fraction = where(exponent > 0, (1 + x) * power_of_two(-exponent) - 1, x)
    ratio = fraction / (2 + fraction)
    return exponent * _LN2 + 2 * ratio * _series(ratio * ratio, _SHORT_ATANH)


@_method
def _sinh(x: Lanes) -> Lanes:
    """For x ≥ 0."""
    grown = x.exp()
    return where(x < 1, x * _series(x * x, _SINH), 0.5 * grown - 0.5 / grown)


@_method
def _cosh(x: Lanes) -> Lanes:
    """For x ≥ 0."""
    grown = x.exp()
    return 0.5 * grown + 0.5 / grown


@_method
def _sin(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * rest * _series(-rest * rest, _SINH)


@_method
def _cos(x: Lanes) -> Lanes:
    rest, sign = _around_multiple_of_pi(x)
    return sign * _series(-rest * rest, _COSH)


@_method
def _atan2(y: Lanes, x: Lanes) -> Lanes:
    """For y > 0. Reflections and a turn by π/4 bring the angle within π/8 of zero."""
    steep = y > absolute(x)
    rise, run = where(steep, absolute(x), y), where(steep, y, absolute(x))
    turned = rise > run * math.tan(math.pi / 8)
    slope = where(turned, rise - run, rise) / where(turned, rise + run, run)
    angle = where(turned, math.pi / 4, 0) + slope * _series(-slope * slope, _ATANH)
    angle = where(steep, math.pi / 2 - angle, angle)
    return where(x < 0, math.pi - angle, angle)
