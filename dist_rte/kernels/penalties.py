"""The slope of `Model.penalty`."""

from typing import NamedTuple

from dist_rte.formulas.curvature import root
from dist_rte.kernels.jit import routine
from dist_rte.kernels.lanes import Lanes, splat
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.tiles import Factors, factor_at, first_sign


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
        for c in range(factor.start, factor.stop):
            is_height = c == factor.start and factor.curvature != 0
            offset, scale = row[c] - int(is_height), weight
            if penalty.is_cubic and penalty.is_complex:
                partner = row[c + half if c < half else c - half]
                scale *= root(offset * offset + partner * partner)
            elif penalty.is_cubic:
                scale *= offset.abs()
            total += scale * offset * offset
            gradient[c] += (2 + penalty.is_cubic) * (first_sign(factor) if is_height else 1) * scale * offset
    return total
