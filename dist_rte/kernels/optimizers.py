"""The optimizers of `training.optimizers`, on a tile of rows."""

from typing import NamedTuple

from dist_rte.formulas import Values, steps
from dist_rte.formulas.curvature import MAX_SPATIAL_NORM, exp_weights, root, transport_weight
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.lanes import Lanes, splat, sum_across, where
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.tiles import Factor, Factors, blend, dot, factor_at, inner


class Optimizer(NamedTuple):
    kind: int
    rate: Values  # a number, or for the torch step a tensor without axes
    clip: float


@routine
def update(
    optimizer: Optimizer, pace: float, factors: Factors, row: Tile, gradient: Tile, spare: Tile
) -> None:
    """Step the rows, and their state, against a raised gradient, which is used up."""
    optimizer = Optimizer(optimizer.kind, optimizer.rate * pace, optimizer.clip)
    norm_squared, factor_norms_squared = splat(0), spare
    for index in range(factors.size):
        factor = factor_at(factors, index)
        if factor.curvature != 0:
            blend(gradient, splat(1), gradient, -factor.curvature * inner(row, gradient, factor), row, factor)
        factor_norms_squared[index] = inner(gradient, gradient, factor).clamp_min(0)
        norm_squared += factor_norms_squared[index]

    state = row + factors.width
    if optimizer.kind == steps.ADAM:
        _adam(optimizer, factors, row, gradient, norm_squared)
        return
    if optimizer.kind == steps.ADAGRAD:
        state[0] += norm_squared
        scale = optimizer.rate * steps.adagrad_scale(state[0])
    else:
        scale = optimizer.rate * steps.clipped_scale(norm_squared, optimizer.clip)
    for index in range(factors.size):
        _descend(factor_at(factors, index), row, gradient, factor_norms_squared[index], scale)


@inlined
def _adam(optimizer: Optimizer, factors: Factors, row: Tile, gradient: Tile, norm_squared: Lanes) -> None:
    state = row + factors.width
    state[0] = steps.running_mean(state[0], norm_squared, steps.NORM_MEMORY)
    state[1] += 1
    scale = optimizer.rate * steps.adam_scale(state[0], state[1])
    mean, before = state + steps.ADAM_SCALARS, gradient
    for c in range(factors.width):
        mean[c] = steps.running_mean(mean[c], gradient[c], steps.GRADIENT_MEMORY)
        before[c] = row[c]
    for index in range(factors.size):
        factor = factor_at(factors, index)
        _descend(factor, row, mean, inner(mean, mean, factor), scale)
        if factor.curvature != 0:
            weight = transport_weight(inner(mean, row, factor), inner(before, row, factor), factor.curvature)
            for c in range(factor.start, factor.stop):
                mean[c] += weight * (before[c] + row[c])


@routine
def _descend(factor: Factor, row: Tile, direction: Tile, norm_squared: Lanes, scale: Lanes) -> None:
    """row = Exp_row(-scale · direction), projected as `geometry` does."""
    if factor.curvature == 0:
        blend(row, splat(1), row, -scale, direction, factor)
        return
    stay, go = exp_weights(root(norm_squared * scale * scale), factor.curvature)
    blend(row, stay, row, -go * scale, direction, factor)
    if factor.curvature > 0:
        _rescale(row, factor.start, factor.stop, 1 / root(dot(row, row, factor.start, factor.stop)))
    elif factor.curvature < 0:
        spatial_squared = dot(row, row, factor.start + 1, factor.stop)
        if sum_across(where(spatial_squared > MAX_SPATIAL_NORM**2, 1, 0)) > 0:
            shrink = (MAX_SPATIAL_NORM / root(spatial_squared)).clamp_max(1)
            _rescale(row, factor.start + 1, factor.stop, shrink)
            spatial_squared *= shrink * shrink
        row[factor.start] = (1 + spatial_squared).sqrt()


@inlined
def _rescale(row: Tile, start: int, stop: int, scale: Lanes) -> None:
    for c in range(start, stop):
        row[c] *= scale
