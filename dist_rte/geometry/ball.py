"""The unit ball of flat space, for parameters whose norm is at most one."""

from torch import Tensor

from dist_rte.geometry.euclidean import Euclidean
from dist_rte.geometry.slopes import squared_norm


def within_unit_ball(x: Tensor) -> Tensor:
    return x * squared_norm(x).clamp_min(1).rsqrt()


class Ball(Euclidean):
    def projx(self, x: Tensor) -> Tensor:
        return within_unit_ball(x)
