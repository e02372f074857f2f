"""The spaces of constant curvature: flat space, its unit ball, the unit sphere and the hyperboloid."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dist_rte.formulas import curvature as trig
from dist_rte.formulas.curvature import root
from dist_rte.geometry.gradients import curved_arc, squared_norm
from dist_rte.settings.models import FLOAT32_RADIUS


@dataclass(frozen=True)
class Space(ABC):
    """A manifold of constant curvature and dimension `dim`, whose points are stored in ambient coordinates.

    Coordinates lie on the last axis of a tensor. A scalar result keeps that axis, with length one.
    """

    dim: int
    curvature: ClassVar[int]
    letter: ClassVar[str]  # its name in a signature such as H8xS4
    dtype: ClassVar[torch.dtype] = torch.float32  # the least precision that its points need

    @property
    def width(self) -> int:
        """The number of ambient coordinates: `dim`, and one more if the space is curved."""
        return self.dim + abs(self.curvature)

    @abstractmethod
    def projx(self, x: Tensor) -> Tensor:
        """Return a point of the space that is close to the ambient vector x."""

    def lower(self, u: Tensor) -> Tensor:
        """Multiply u by the ambient metric tensor, so that `lower(u) · v` is the inner product <u, v>."""
        return u

    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        """Return the ambient inner product <u, v>, which is Minkowski's on a hyperboloid."""
        return (self.lower(u) * v).sum(-1, keepdim=True)

    def square(self, u: Tensor) -> Tensor:
        """Return the ambient inner product <u, u>."""
        return squared_norm(u, is_minkowski=self.curvature < 0)

    def norm_squared(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the squared Riemannian norm of the tangent vector v at x."""
        return self.square(v)

    def chord_squared(self, x: Tensor, y: Tensor) -> Tensor:
        """Return <x-y, x-y> for two points of the space."""
        return self.square(x - y)

    def arc(self, chord_squared: Tensor) -> Tensor:
        """Return the geodesic distance between two points x and y, given <x-y, x-y>."""
        return curved_arc(chord_squared, self.curvature)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distance between x and y."""
        return self.arc(self.chord_squared(x, y))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distances of all pairs: [..., m, width], [..., n, width] -> [..., m, n]."""
        return self.arc(self.cross_chords_squared(x, y))

    def cross_chords_squared(self, x: Tensor, y: Tensor) -> Tensor:
        """Return <x-y, x-y> for all pairs, by one matrix product:
        [..., m, width], [..., n, width] -> [..., m, n].
        """
        return (self.square(x) + self.square(y).mT).sub(x @ self.lower(y).mT, alpha=2)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        """Project the ambient vector u onto the tangent space at x."""
        return u.addcmul(self.inner(x, u), x, value=-self.curvature)

    def egrad2rgrad(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Turn the Euclidean gradient at x, as autograd gives it, into the Riemannian gradient."""
        return self.proju(x, self.lower(gradient))

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the point reached by following the geodesic from x along the tangent vector v."""
        x_weight, v_weight = trig.exp_weights(root(self.norm_squared(x, v)), self.curvature)
        return self.projx((x_weight * x).addcmul(v_weight, v))

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the tangent vector at x whose exponential map is y."""
        chord = y - x
        return self.proju(x, chord) * trig.arc_over_sine(
            *trig.arc_and_sine(self.square(chord), self.curvature)
        )

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Return the parallel transport of the tangent vector v along the geodesic from x to y."""
        return v + trig.transport_weight(self.inner(v, y), self.inner(x, y), self.curvature) * (x + y)

    def rotate(self, x: Tensor, angles: Tensor) -> Tensor:
        """Rotate x about the origin by Givens rotations: each angle rotates the next pair of coordinates.

        The first coordinate of a curved space, x₀, is left as it is.
        """
        first, count = abs(self.curvature), 2 * angles.shape[-1]
        before, pairs, after = x.split([first, count, self.dim - count], -1)
        a, b, cos, sin = pairs[..., ::2], pairs[..., 1::2], angles.cos(), angles.sin()
        rotated = torch.stack([cos * a - sin * b, sin * a + cos * b], -1).flatten(-2)
        return torch.cat([part.expand(*rotated.shape[:-1], -1) for part in (before, rotated, after)], -1)

    def shift(self, x: Tensor, to: Tensor) -> Tensor:
        """Apply to x the isometry that moves the origin along a geodesic to `to`.

        In flat space it is x + to.
        """
        if not self.curvature:
            return x + to
        along = (to[..., 1:] * x[..., 1:]).sum(-1, keepdim=True)
        amount = x[..., :1] - trig.shift_bend(to[..., :1], self.curvature) * along
        first = to[..., :1] * x[..., :1] - self.curvature * along
        return torch.cat([first, x[..., 1:] + amount * to[..., 1:]], -1)

    def geodesic(self, x: Tensor, y: Tensor, share: Tensor) -> Tensor:
        """Return the point that lies `share` of the way along the geodesic from x to y."""
        x_weight, y_weight = trig.geodesic_weights(self.dist(x, y), share, self.curvature)
        return x_weight * x + y_weight * y


class Euclidean(Space):
    """Flat space. The general formulas hold here too, but these overrides skip their terms that vanish."""

    curvature = 0
    letter = "E"

    def projx(self, x: Tensor) -> Tensor:
        return x

    def arc(self, chord_squared: Tensor) -> Tensor:
        return root(chord_squared)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        return u

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        return self.projx(x + v)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return v


def within_unit_ball(x: Tensor) -> Tensor:
    """Return x, scaled down to norm one wherever its norm is greater."""
    return x * squared_norm(x).clamp_min(1).rsqrt()


class Ball(Euclidean):
    """Flat space with a constraint: points are projected back into the unit ball after each step."""

    def projx(self, x: Tensor) -> Tensor:
        return within_unit_ball(x)


class Sphere(Space):
    """The unit sphere in dim + 1 coordinates."""

    curvature = 1
    letter = "S"

    def projx(self, x: Tensor) -> Tensor:
        return x / root(self.square(x))


@dataclass(frozen=True)
class Hyperboloid(Space):
    """Hyperbolic space in the Lorentz model: the points of Minkowski space with <x, x> = -1 and x₀ > 0."""

    max_radius: float = FLOAT32_RADIUS  # how far from the origin a point may lie
    curvature = -1
    letter = "H"

    def lower(self, u: Tensor) -> Tensor:
        return torch.cat([-u[..., :1], u[..., 1:]], -1)

    def projx(self, x: Tensor) -> Tensor:
        """Project onto the hyperboloid by recomputing x₀ from the other coordinates.

        A point beyond `max_radius` is first pulled in to that radius.
        """
        spatial = x[..., 1:]
        spatial = spatial * (math.sinh(self.max_radius) / root(squared_norm(spatial))).clamp_max(1)
        return torch.cat([(1 + squared_norm(spatial)).sqrt(), spatial], -1)

    @staticmethod
    def to_poincare(x: Tensor) -> Tensor:
        """Return the Poincaré-ball coordinates of points on the hyperboloid: [..., dim + 1] -> [..., dim]."""
        height, spatial = x.split([1, x.shape[-1] - 1], -1)
        return spatial * (1 + height).reciprocal()


class FarHyperboloid(Hyperboloid):
    """The hyperboloid for points far from the origin: float64, and no inner product of two large vectors.

    At radius r, coordinates are about cosh r, so Minkowski's inner product errs by ε cosh² r, where ε is the
    precision. These methods go through the Poincaré ball instead, and err by ε cosh r, which is as much as
    rounding the coordinates moves a point: about 1e-9 at radius 16, and 1e-6 at 24. Autograd's gradients of
    these distances do not grow with the radius, so `egrad2rgrad` is as accurate.
    """

    dtype = torch.float64

    @staticmethod
    def are_near(queries: Tensor) -> bool:
        """Return whether inner products with these points are exact enough to rank others by.

        Such a product gives cosh d to a relative error of ε cosh² r, where r is the radius of the query,
        wherever the other point lies. Within radius 10, that is less than the rounding of float32.
        """
        return bool((queries[..., 0] < math.cosh(10)).all())

    def chord_squared(self, x: Tensor, y: Tensor) -> Tensor:
        gap_squared = squared_norm(self.to_poincare(x) - self.to_poincare(y))
        return gap_squared * ((1 + x[..., :1]) * (1 + y[..., :1]))

    def cross_chords_squared(self, x: Tensor, y: Tensor) -> Tensor:
        # A matrix product would be faster, but near the ball's rim it loses the gap between close points.
        gaps = torch.cdist(
            self.to_poincare(x), self.to_poincare(y), compute_mode="donot_use_mm_for_euclid_dist"
        )
        return gaps.square() * ((1 + x[..., :1]) * (1 + y[..., :1]).mT)

    def norm_squared(self, x: Tensor, v: Tensor) -> Tensor:
        return squared_norm(self._at_origin(x, v))

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        """Return the tangent vector at x that differs from u only in its first coordinate.

        The orthogonal projection would magnify the rounding of u by cosh r.
        """
        spatial = u[..., 1:]
        return torch.cat([(x[..., 1:] * spatial).sum(-1, keepdim=True) / x[..., :1], spatial], -1)

    def egrad2rgrad(self, x: Tensor, gradient: Tensor) -> Tensor:
        return super().proju(x, self.lower(gradient))

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        chord_squared = self.chord_squared(x, y)
        return _towards(x, y, chord_squared) * trig.arc_over_sine(*trig.arc_and_sine(chord_squared, -1))

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        chord_squared = self.chord_squared(x, y)
        ahead = self._at_origin(x, _towards(x, y, chord_squared))
        v_at_y = (self._at_origin(x, v) * ahead).sum(-1, keepdim=True)
        return v + trig.transport_weight(v_at_y, -1 - chord_squared / 2, -1) * (x + y)

    def _at_origin(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the parallel transport of v from x to the origin, without its first coordinate of zero."""
        return v[..., 1:] - v[..., :1] * self.to_poincare(x)


def _towards(x: Tensor, y: Tensor, chord_squared: Tensor) -> Tensor:
    """Return y - x cosh d, the tangent vector at x that points to y, for hyperbolic points d apart."""
    return (y - x).addcmul(chord_squared, x, value=-0.5)


def hyperboloid(dim: int, max_radius: float) -> Hyperboloid:
    """Return the fastest hyperboloid that is accurate out to this radius."""
    return (FarHyperboloid if max_radius > FLOAT32_RADIUS else Hyperboloid)(dim, max_radius)
