"""Riemannian SGD, Adagrad and Adam for the fused step. `training.autograd.descent` has the same in torch.

They work on *tiles*, which hold WIDTH rows, one in each SIMD lane.
"""

from dist_rte.formulas import optimizers
from dist_rte.formulas.curvature import exp_weights, root
from dist_rte.formulas.optimizers import Optimizer
from dist_rte.kernels import geometry
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.lanes import Lanes, full_like, sum_across, where
from dist_rte.kernels.simd.memory import Tile
from dist_rte.kernels.simd.tiles import Factor, Factors, blend, dot, factor_at, inner


@routine
def update(
    optimizer: Optimizer,
    rate_factor: float,
    factors: Factors,
    max_spatial_norm: float,
    row: Tile,
    gradient: Tile,
    spare: Tile,
) -> None:
    """Take one optimizer step, in place, on a tile of rows,
    each of which is its values and then its optimizer state.

    `gradient` is the Euclidean gradient with the first coordinate of each hyperbolic factor negated. It is
    overwritten, as is `spare`, which needs a register for each factor. `rate_factor` multiplies the learning
    rate, and `max_spatial_norm` is that of the rows' `BlockTable`.
    """
    optimizer = Optimizer(optimizer.kind, optimizer.rate * rate_factor, optimizer.clip)
    norm_squared, factor_norms_squared = full_like(row, 0), spare
    for index in range(factors.size):
        factor = factor_at(factors, index)
        if factor.curvature != 0:
            blend(
                gradient,
                full_like(row, 1),
                gradient,
                -factor.curvature * inner(row, gradient, factor),
                row,
                factor,
            )
        factor_norms_squared[index] = geometry.norm_squared(factor, row, gradient).clamp_min(0)
        norm_squared += factor_norms_squared[index]

    state = row + factors.width
    if optimizer.kind == optimizers.ADAM:
        _adam(optimizer, factors, max_spatial_norm, row, gradient, norm_squared)
        return
    if optimizer.kind == optimizers.ADAGRAD:
        state[0] += norm_squared
        scale = optimizer.rate * optimizers.adagrad_scale(state[0])
    elif optimizer.kind == optimizers.SGD:
        scale = optimizer.rate * optimizers.clipped_scale(norm_squared, optimizer.clip)
    else:
        raise NotImplementedError("the fused kernels have no optimizer of this kind")
    for index in range(factors.size):
        _descend(
            factor_at(factors, index), max_spatial_norm, row, gradient, factor_norms_squared[index], scale
        )


@inlined
def _adam(
    optimizer: Optimizer,
    factors: Factors,
    max_spatial_norm: float,
    row: Tile,
    gradient: Tile,
    norm_squared: Lanes,
) -> None:
    """Take one step of Riemannian Adam from a tangent `gradient`,
    and transport the momentum to the new point.
    """
    state = row + factors.width
    norm_mean, steps = optimizers.running_mean(state[0], norm_squared, optimizers.ADAM_BETA2), state[1] + 1
    state[0], state[1] = norm_mean, steps
    scale = optimizer.rate * optimizers.adam_scale(norm_mean, steps)
    mean, before = state + optimizers.ADAM_SCALARS, gradient
    for c in range(factors.width):
        mean[c] = optimizers.running_mean(mean[c], gradient[c], optimizers.ADAM_BETA1)
        before[c] = row[c]
    for index in range(factors.size):
        factor = factor_at(factors, index)
        _descend(factor, max_spatial_norm, row, mean, geometry.norm_squared(factor, row, mean), scale)
        if factor.curvature != 0:
            weight = geometry.weight_to_transport(factor, before, row, mean)
            for c in range(factor.start, factor.stop):
                mean[c] += weight * (before[c] + row[c])


@routine
def _descend(
    factor: Factor, max_spatial_norm: float, row: Tile, direction: Tile, norm_squared: Lanes, scale: Lanes
) -> None:
    """Within one factor, set row = expmap(row, -scale · direction), and project it back onto the manifold.

    `norm_squared` is that of `direction`. A hyperbolic point is also kept within its greatest radius.
    """
    if factor.curvature == 0:
        blend(row, full_like(row, 1), row, -scale, direction, factor)
        return
    row_weight, direction_weight = exp_weights(root(norm_squared * scale * scale), factor.curvature)
    blend(row, row_weight, row, -direction_weight * scale, direction, factor)
    if factor.curvature > 0:
        _rescale(row, factor.start, factor.stop, 1 / root(dot(row, row, factor.start, factor.stop)))
    elif factor.curvature < 0:
        spatial_squared = dot(row, row, factor.start + 1, factor.stop)
        if sum_across(where(spatial_squared > max_spatial_norm * max_spatial_norm, 1, 0)) > 0:
            shrink = (max_spatial_norm / root(spatial_squared)).clamp_max(1)
            _rescale(row, factor.start + 1, factor.stop, shrink)
            spatial_squared *= shrink * shrink
        row[factor.start] = (1 + spatial_squared).sqrt()


@inlined
def _rescale(row: Tile, start: int, stop: int, scale: Lanes) -> None:
    for c in range(start, stop):
        row[c] *= scale
