"""Hyperbolic space, as the sheet <x, x> = -1, x₀ > 0 of Minkowski space."""

import torch
from torch import Tensor

from dist_rte.formulas.curvature import MAX_SPATIAL_NORM, root
from dist_rte.geometry.slopes import squared_norm
from dist_rte.geometry.space import Space


class Hyperboloid(Space):
    curvature = -1
    letter = "H"

    def lower(self, u: Tensor) -> Tensor:
        return torch.cat([-u[..., :1], u[..., 1:]], -1)

    def projx(self, x: Tensor) -> Tensor:
        """Keep the spatial coordinates, within the radius that float32 can serve, and solve for x₀."""
        spatial = x[..., 1:]
        spatial = spatial * (MAX_SPATIAL_NORM / root(squared_norm(spatial))).clamp_max(1)
        return torch.cat([(1 + squared_norm(spatial)).sqrt(), spatial], -1)

    @staticmethod
    def to_poincare(x: Tensor) -> Tensor:
        height, spatial = x.split([1, x.shape[-1] - 1], -1)
        return spatial * (1 + height).reciprocal()
