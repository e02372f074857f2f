"""The spaces of constant curvature: flat space, its unit ball, the unit sphere and the hyperboloid."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dist_rte.formulas import curvature as trig
from dist_rte.formulas.curvature import MAX_SPATIAL_NORM, root
from dist_rte.geometry.gradients import curved_arc, squared_norm


@dataclass(frozen=True)
class Space(ABC):
    """A manifold of constant curvature and dimension `dim`, whose points are stored in ambient coordinates.

    Coordinates lie on the last axis of a tensor. A scalar result keeps that axis, with length one.
    """

    dim: int
    curvature: ClassVar[int]
    letter: ClassVar[str]  # its name in a signature such as H8xS4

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

    def arc(self, chord_squared: Tensor) -> Tensor:
        """Return the geodesic distance between two points x and y, given <x-y, x-y>."""
        return curved_arc(chord_squared, self.curvature)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distance between x and y."""
        return self.arc(self.square(x - y))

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
        x_weight, v_weight = trig.exp_weights(trig.root(self.square(v)), self.curvature)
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


class Hyperboloid(Space):
    """Hyperbolic space in the Lorentz model: the points of Minkowski space with <x, x> = -1 and x₀ > 0."""

    curvature = -1
    letter = "H"

    def lower(self, u: Tensor) -> Tensor:
        return torch.cat([-u[..., :1], u[..., 1:]], -1)

    def projx(self, x: Tensor) -> Tensor:
        """Project onto the hyperboloid by recomputing x₀ from the other coordinates.

        A point beyond `MAX_RADIUS`, where float32 is too coarse, is first pulled in to that radius.
        """
        spatial = x[..., 1:]
        spatial = spatial * (MAX_SPATIAL_NORM / root(squared_norm(spatial))).clamp_max(1)
        return torch.cat([(1 + squared_norm(spatial)).sqrt(), spatial], -1)

    @staticmethod
    def to_poincare(x: Tensor) -> Tensor:
        """Return the Poincaré-ball coordinates of points on the hyperboloid: [..., dim + 1] -> [..., dim]."""
        height, spatial = x.split([1, x.shape[-1] - 1], -1)
        return spatial * (1 + height).reciprocal()
