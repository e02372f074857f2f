"""What the spaces of constant curvature have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dist_rte.formulas import curvature as trig
from dist_rte.geometry.slopes import curved_arc, squared_norm


@dataclass(frozen=True)
class Space(ABC):
    """Coordinates lie on the last axis. Scalar results keep that axis, with length one."""

    dim: int
    curvature: ClassVar[int]
    letter: ClassVar[str]

    @property
    def width(self) -> int:
        """The number of ambient coordinates."""
        return self.dim + abs(self.curvature)

    @abstractmethod
    def projx(self, x: Tensor) -> Tensor:
        """A point of the space that is close to the ambient vector x."""

    def lower(self, u: Tensor) -> Tensor:
        """Apply the ambient metric, so that a plain dot product gives the inner product."""
        return u

    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        return (self.lower(u) * v).sum(-1, keepdim=True)

    def square(self, u: Tensor) -> Tensor:
        """<u, u>"""
        return squared_norm(u, is_minkowski=self.curvature < 0)

    def arc(self, chord_squared: Tensor) -> Tensor:
        return curved_arc(chord_squared, self.curvature)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        return self.arc(self.square(x - y))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """All distances: [..., m, width], [..., n, width] -> [..., m, n]."""
        return self.arc(self.cross_chords_squared(x, y))

    def cross_chords_squared(self, x: Tensor, y: Tensor) -> Tensor:
        """By a matrix product."""
        return (self.square(x) + self.square(y).mT).sub(x @ self.lower(y).mT, alpha=2)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        """The part of u that is tangent at x."""
        return u.addcmul(self.inner(x, u), x, value=-self.curvature)

    def egrad2rgrad(self, x: Tensor, gradient: Tensor) -> Tensor:
        return self.proju(x, self.lower(gradient))

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        stay, go = trig.exp_weights(trig.root(self.square(v)), self.curvature)
        return self.projx((stay * x).addcmul(go, v))

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        chord = y - x
        return self.proju(x, chord) * trig.stretch(*trig.arc_and_sine(self.square(chord), self.curvature))

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Carry the tangent vector v in parallel along the geodesic from x to y."""
        return v + trig.transport_weight(self.inner(v, y), self.inner(x, y), self.curvature) * (x + y)

    def turn(self, x: Tensor, angles: Tensor) -> Tensor:
        first, count = abs(self.curvature), 2 * angles.shape[-1]
        before, pairs, after = x.split([first, count, self.dim - count], -1)
        a, b, cos, sin = pairs[..., ::2], pairs[..., 1::2], angles.cos(), angles.sin()
        turned = torch.stack([cos * a - sin * b, sin * a + cos * b], -1).flatten(-2)
        return torch.cat([part.expand(*turned.shape[:-1], -1) for part in (before, turned, after)], -1)

    def shift(self, x: Tensor, to: Tensor) -> Tensor:
        """The isometry that slides the origin along a geodesic to `to`. In flat space it adds `to`."""
        if not self.curvature:
            return x + to
        along = (to[..., 1:] * x[..., 1:]).sum(-1, keepdim=True)
        amount = x[..., :1] - trig.shift_bend(to[..., :1], self.curvature) * along
        first = to[..., :1] * x[..., :1] - self.curvature * along
        return torch.cat([first, x[..., 1:] + amount * to[..., 1:]], -1)

    def geodesic(self, x: Tensor, y: Tensor, share: Tensor) -> Tensor:
        """The point that lies `share` of the way from x to y."""
        stay, go = trig.geodesic_weights(self.dist(x, y), share, self.curvature)
        return stay * x + go * y
