"""Flat space."""

from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.space import Space


class Euclidean(Space):
    """The general formulas hold here too, but would spend passes on terms that vanish."""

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
