"""TorusE's dissimilarity, for ranking: a metric as in `metrics`, without gradients."""

from typing import NamedTuple

from dist_rte.kernels.jit import inlined, with_methods
from dist_rte.kernels.lanes import WIDTH, Lanes, nearest_integer, splat
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.tiles import Factors, lane_of


@with_methods
class Torus(NamedTuple):
    """The L1 or L2 distance, with each coordinate modulo one."""

    is_l1: bool

    def paired(self, factors: Factors, x: Tile, y: Tile, memo: Tile) -> Lanes:
        total = splat(0)
        for c in range(factors.width):
            total += _term(self, x[c] - y[c])
        return total if self.is_l1 else total.sqrt()

    def crossed(self, factors: Factors, x: Tile, y: Tile, memo: Tile, out: Tile) -> None:
        for j in range(WIDTH):
            total = splat(0)
            for c in range(factors.width):
                total += _term(self, x[c] - lane_of(y, c, j))
            out[j] = total if self.is_l1 else total.sqrt()


@inlined
def _term(metric: Torus, difference: Lanes) -> Lanes:
    gap = difference - nearest_integer(difference)
    return gap.abs() if metric.is_l1 else gap * gap
