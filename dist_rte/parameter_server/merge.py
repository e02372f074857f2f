"""Reconcile rows that several workers changed in one round."""

import torch
from torch import Tensor

from dist_rte.formulas.optimizers import ADAM, ADAM_SCALARS
from dist_rte.models import Block


def merge(block: Block, optimizer: int, before: Tensor, changed: Tensor, row_of: Tensor) -> Tensor:
    """Return `before` with all changes applied. `changed[i]` is one writer's version of `before[row_of[i]]`.

    Changes are added in the tangent space, and the sum is shortened as far as they repeat each other.
    Writers that learned unrelated things then all count in full. Writers that made the same correction
    make it once, where a plain sum would overshoot.
    """
    manifold, width = block.manifold, block.manifold.width
    start = before[:, :width].double()
    changes = manifold.logmap(start[row_of], changed[:, :width].double())
    total = _sum_by_row(changes, row_of, len(before))
    apart = _sum_by_row(manifold.norm_squared(changes), row_of, len(before))
    shortening = (apart / manifold.norm_squared(total).clamp_min(1e-30)).clamp_max(1)
    points = manifold.expmap(start, total * shortening[:, None]).to(before.dtype)
    # Exp rounds even a step of nothing, and a frozen row must keep every bit.
    is_moved = _sum_by_row((changed[:, :width] != before[row_of, :width]).sum(1), row_of, len(before)) > 0
    points = torch.where(is_moved[:, None], points, before[:, :width])

    state = before[:, width:]
    increments = _sum_by_row(changed[:, width:] - state[row_of], row_of, len(before))
    if optimizer != ADAM:
        return torch.cat([points, state + increments], 1)
    state = state + increments / torch.bincount(row_of, minlength=len(before)).clamp_min(1)[:, None]
    return torch.cat([points, state[:, :ADAM_SCALARS], manifold.proju(points, state[:, ADAM_SCALARS:])], 1)


def _sum_by_row(values: Tensor, row_of: Tensor, rows: int) -> Tensor:
    return values.new_zeros(rows, *values.shape[1:]).index_add_(0, row_of, values)
