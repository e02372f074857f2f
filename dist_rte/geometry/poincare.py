"""Hyperbolic space of curvature -1 in Poincaré coordinates, for models that are defined in them."""

from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.euclidean import Euclidean
from dist_rte.geometry.slopes import curved_arc

# Keeps points that rounding has put on the rim at a finite distance.
_LEAST_ROOM = 1e-12
_FLAT = Euclidean(0)


def exp_origin(v: Tensor, scale: Tensor | float = 1) -> Tensor:
    """Of scale·v, for a positive scale."""
    length = root(_FLAT.square(v))
    return v * ((scale * length).tanh() / length)


def log_origin(x: Tensor) -> Tensor:
    length = root(_FLAT.square(x))
    return x * (length.atanh() / length)


def mobius_add(x: Tensor, y: Tensor) -> Tensor:
    xx, xy, yy = _FLAT.square(x), _FLAT.inner(x, y), _FLAT.square(y)
    divisor = (1 + 2 * xy + xx * yy).clamp_min(_LEAST_ROOM)
    return (1 + 2 * xy + yy) / divisor * x + (1 - xx) / divisor * y


def dist(x: Tensor, y: Tensor) -> Tensor:
    return _arc(_FLAT.square(x - y), conformal_factor(x) * conformal_factor(y))[..., 0]


def cdist(x: Tensor, y: Tensor) -> Tensor:
    return _arc(_FLAT.cross_chords_squared(x, y), conformal_factor(x) * conformal_factor(y).mT)


def conformal_factor(x: Tensor) -> Tensor:
    return 2 / (1 - _FLAT.square(x)).clamp_min(_LEAST_ROOM)


def _arc(gap_squared: Tensor, stretches: Tensor) -> Tensor:
    """By way of the chord between the same two points on the hyperboloid."""
    return curved_arc(gap_squared * stretches, -1)
