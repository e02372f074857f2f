"""Hyperbolic space of curvature -1 in Poincaré coordinates, for models that are defined in them."""

from torch import Tensor

from dist_rte.formulas.curvature import arc_and_sine, root
from dist_rte.geometry.euclidean import Euclidean

# Keeps points that rounding has put on the rim at a finite distance.
_LEAST_ROOM = 1e-12
_FLAT = Euclidean(0)


def exp_origin(v: Tensor) -> Tensor:
    length = root(_FLAT.inner(v, v))
    return v * (length.tanh() / length)


def log_origin(x: Tensor) -> Tensor:
    length = root(_FLAT.inner(x, x))
    return x * (length.atanh() / length)


def mobius_add(x: Tensor, y: Tensor) -> Tensor:
    xx, xy, yy = _FLAT.inner(x, x), _FLAT.inner(x, y), _FLAT.inner(y, y)
    return ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy).clamp_min(_LEAST_ROOM)


def dist(x: Tensor, y: Tensor) -> Tensor:
    return _arc(_FLAT.inner(x - y, x - y), _room(x) * _room(y))[..., 0]


def cdist(x: Tensor, y: Tensor) -> Tensor:
    return _arc(_FLAT.cross_chords_squared(x, y), _room(x) * _room(y).mT)


def _room(x: Tensor) -> Tensor:
    return (1 - _FLAT.inner(x, x)).clamp_min(_LEAST_ROOM)


def _arc(gap_squared: Tensor, rooms: Tensor) -> Tensor:
    """By way of the chord between the same two points on the hyperboloid."""
    return arc_and_sine(4 * gap_squared / rooms, -1)[0]
