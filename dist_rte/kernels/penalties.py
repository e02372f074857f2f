"""The slope of `Model.penalty`."""

from typing import NamedTuple

from dist_rte.formulas.curvature import root
from dist_rte.kernels.jit import routine
from dist_rte.kernels.lanes import Lanes, splat
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.tiles import Factors, factor_at


class Penalty(NamedTuple):
    weight: float
    is_cubic: bool
    is_complex: bool


@routine
def penalise(penalty: Penalty, factors: Factors, row: Tile, weight: Lanes, gradient: Tile) -> Lanes:
    """Add to the gradient, and return the weighted penalty."""
    total, half = splat(0), factors.width // 2
    for index in range(factors.size):
        factor = factor_at(factors, index)
        for c in range(factor.start + abs(factor.curvature), factor.stop):
            scale = weight
            if penalty.is_cubic:
                partner = row[c + half if c < half else c - half] if penalty.is_complex else splat(0)
                scale *= root(row[c] * row[c] + partner * partner)
            total += scale * row[c] * row[c]
            gradient[c] += (2 + penalty.is_cubic) * scale * row[c]
    return total
