"""Merge the changes that several workers made to the same rows in one round."""

import torch
from torch import Tensor

from dist_rte.formulas.optimizers import ADAGRAD, ADAM, ADAM_SCALARS, SGD
from dist_rte.models import Block


def merge(block: Block, optimizer: int, before: Tensor, changed: Tensor, row_of: Tensor) -> Tensor:
    """Return the rows `before` with every worker's changes applied, to values and optimizer state.

    `changed[i]` is one worker's version of `before[row_of[i]]`. A row's changes δ are added in the tangent
    space, and the sum is scaled by min(1, Σ‖δ‖² / ‖Σδ‖²). Unrelated changes then all count in full, while a
    correction that every worker made is made once, where a plain sum would overshoot.
    """
    manifold, width = block.manifold, block.manifold.width
    steps = block.step_coordinates or manifold
    start = before[:, :width].double()
    starts = start[row_of]
    changes = steps.logmap(starts, changed[:, :width].double())
    total = _sum_by_row(changes, row_of, len(before))
    sum_of_squares = _sum_by_row(steps.norm_squared(starts, changes), row_of, len(before))
    shortening = (sum_of_squares / steps.norm_squared(start, total).clamp_min(1e-30)).clamp_max(1)
    points = steps.expmap(start, total * shortening[:, None]).to(before.dtype)
    # The exponential map rounds even a step of zero, but a frozen row must keep its exact value.
    is_moved = _sum_by_row((changed[:, :width] != before[row_of, :width]).sum(1), row_of, len(before)) > 0
    points = torch.where(is_moved[:, None], points, before[:, :width])

    state = before[:, width:]
    increments = _sum_by_row(changed[:, width:] - state[row_of], row_of, len(before))
    if optimizer in (SGD, ADAGRAD):  # Adagrad's sums of squares add up, and SGD's state has no columns.
        return torch.cat([points, state + increments], 1)
    if optimizer != ADAM:
        raise NotImplementedError(f"there is no rule for merging the state of optimizer {optimizer}")
    # Adam's moments are running means, so the writers' versions are averaged.
    state = state + increments / torch.bincount(row_of, minlength=len(before)).clamp_min(1)[:, None]
    return torch.cat([points, state[:, :ADAM_SCALARS], manifold.proju(points, state[:, ADAM_SCALARS:])], 1)


def _sum_by_row(values: Tensor, row_of: Tensor, rows: int) -> Tensor:
    """Return `rows` sums, where sum r adds up every `values[i]` whose `row_of[i]` is r."""
    return values.new_zeros(rows, *values.shape[1:]).index_add_(0, row_of, values)
