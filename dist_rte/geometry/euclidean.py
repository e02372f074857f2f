"""Flat space."""

from torch import Tensor

from dist_rte.geometry.space import Space


class Euclidean(Space):
    curvature = 0
    letter = "E"

    def projx(self, x: Tensor) -> Tensor:
        return x
