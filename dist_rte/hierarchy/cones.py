"""The geometry in which a hierarchy is laid out and trained: a radius, and a cone of directions.

With the root at the origin, an entity should be nearer to each of its ancestors than to the origin, and to
nothing else. Seen from far out, a point at radius r is nearer than the origin from the directions within the
angle α of its own, where sin α = 1 / cosh(r / 2). That is its *cone*, which should hold just its descendants.

A cone is about 2 exp(-r / 2) wide, but a geodesic step of length one turns a point by only 2 exp(-r).
Riemannian gradient descent therefore freezes deep entities where they are. Steps are instead measured in
*cone coordinates*: the change of radius, and the change of direction as a share of the cone's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dist_rte.formulas import Values

# Points stay this far from the origin, so that each has a direction.
LEAST_RADIUS = 1e-3


def cone_width(height: Values) -> Values:
    """Return the sine of the half-angle of a point's cone, from its first ambient coordinate, cosh r."""
    return (2 / (1 + height)) ** 0.5


@dataclass(frozen=True)
class ConeCoordinates:
    """Steps between points of the hyperboloid in cone coordinates, as [..., 1 + dim] with the radius first.

    It has the methods of a manifold that merging needs. The geodesic between two versions of a deep point
    passes far nearer the origin than either, so their changes cannot be added along it.
    """

    max_radius: float

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the step that takes x to y."""
        (radius, direction), (new_radius, new_direction) = _polar(x), _polar(y)
        return torch.cat([new_radius - radius, (new_direction - direction) / cone_width(x[..., :1])], -1)

    def expmap(self, x: Tensor, step: Tensor) -> Tensor:
        """Return the point to which a step takes x."""
        radius, direction = _polar(x)
        radius = (radius + step[..., :1]).clamp(LEAST_RADIUS, self.max_radius)
        direction = direction + step[..., 1:] * cone_width(x[..., :1])
        return torch.cat(
            [radius.cosh(), direction * (radius.sinh() / direction.norm(dim=-1, keepdim=True))], -1
        )

    def norm_squared(self, x: Tensor, step: Tensor) -> Tensor:
        return step.square().sum(-1)


def _polar(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the radius [..., 1] and the unit direction [..., dim] of points of the hyperboloid."""
    length = x[..., 1:].norm(dim=-1, keepdim=True)
    return length.asinh(), x[..., 1:] / length
