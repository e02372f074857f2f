"""The unit sphere."""

from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.space import Space


class Sphere(Space):
    curvature = 1
    letter = "S"

    def projx(self, x: Tensor) -> Tensor:
        return x / root(self.square(x))
