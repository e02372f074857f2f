"""The unit ball of flat space, for parameters whose norm is at most one."""

from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.euclidean import Euclidean


def within_unit_ball(x: Tensor) -> Tensor:
    return x / root(x.square().sum(-1, keepdim=True)).clamp_min(1)


class Ball(Euclidean):
    def projx(self, x: Tensor) -> Tensor:
        return within_unit_ball(x)
