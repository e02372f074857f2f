"""Hyperbolic space of curvature -1 in Poincaré-ball coordinates, for the models that are defined in them."""

from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.gradients import curved_arc
from dist_rte.geometry.spaces import Euclidean

# Keeps points that rounding has put on the rim at a finite distance.
_LEAST_DIVISOR = 1e-12
_FLAT = Euclidean(0)


def exp_origin(v: Tensor, scale: Tensor | float = 1) -> Tensor:
    """Return the exponential map at the origin of the tangent vector scale·v, for a positive scale."""
    length = root(_FLAT.square(v))
    return v * ((scale * length).tanh() / length)


def log_origin(x: Tensor) -> Tensor:
    """Return the logarithmic map of x at the origin, which is the inverse of `exp_origin`."""
    length = root(_FLAT.square(x))
    return x * (length.atanh() / length)


def mobius_add(x: Tensor, y: Tensor) -> Tensor:
    """Return the Möbius sum x ⊕ y."""
    xx, xy, yy = _FLAT.square(x), _FLAT.inner(x, y), _FLAT.square(y)
    divisor = (1 + 2 * xy + xx * yy).clamp_min(_LEAST_DIVISOR)
    return (1 + 2 * xy + yy) / divisor * x + (1 - xx) / divisor * y


def dist(x: Tensor, y: Tensor) -> Tensor:
    """Return the hyperbolic distance between points of the ball: [..., dim] twice -> [...]."""
    return _arc(_FLAT.square(x - y), conformal_factor(x) * conformal_factor(y))[..., 0]


def cdist(x: Tensor, y: Tensor) -> Tensor:
    """Return the hyperbolic distances of all pairs: [..., m, dim], [..., n, dim] -> [..., m, n]."""
    return _arc(_FLAT.cross_chords_squared(x, y), conformal_factor(x) * conformal_factor(y).mT)


def conformal_factor(x: Tensor) -> Tensor:
    """Return 2 / (1 - |x|²), the ratio of hyperbolic to Euclidean length at x, as [..., 1]."""
    return 2 / (1 - _FLAT.square(x)).clamp_min(_LEAST_DIVISOR)


def _arc(gap_squared: Tensor, conformal_factors: Tensor) -> Tensor:
    """Return the hyperbolic distance, from two points' squared Euclidean gap and the
    product of their conformal factors.

    Multiplied together, those are the squared chord between the same points on the hyperboloid.
    """
    return curved_arc(gap_squared * conformal_factors, -1)
