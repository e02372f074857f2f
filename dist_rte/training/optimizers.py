"""Row-wise Riemannian optimizers in torch, and the schedule of the rate."""

import math

import torch
from torch import Tensor

from dist_rte.formulas import steps
from dist_rte.geometry import Product
from dist_rte.kernels.optimizers import Optimizer


def rate_factor(decay: str, share_done: float) -> float:
    return {"none": 1.0, "linear": 1 - share_done, "cosine": (1 + math.cos(math.pi * share_done)) / 2}[decay]


def updated(optimizer: Optimizer, manifold: Product, rows: Tensor, euclidean_gradient: Tensor) -> Tensor:
    """The rows, values and state, after one step."""
    points, state = rows[:, : manifold.width], rows[:, manifold.width :]
    gradient = manifold.egrad2rgrad(points, euclidean_gradient)
    norm_squared = manifold.norm_squared(gradient)[:, None]
    if optimizer.kind == steps.SGD:
        return manifold.expmap(
            points, -optimizer.rate * steps.clipped_scale(norm_squared, optimizer.clip) * gradient
        )
    if optimizer.kind == steps.ADAGRAD:
        state = state + norm_squared
        return torch.cat(
            [manifold.expmap(points, -optimizer.rate * steps.adagrad_scale(state) * gradient), state], 1
        )
    norm_mean, count = steps.running_mean(state[:, :1], norm_squared, steps.NORM_MEMORY), state[:, 1:2] + 1
    mean = steps.running_mean(state[:, steps.ADAM_SCALARS :], gradient, steps.GRADIENT_MEMORY)
    moved = manifold.expmap(points, -optimizer.rate * steps.adam_scale(norm_mean, count) * mean)
    return torch.cat([moved, norm_mean, count, manifold.transp(points, moved, mean)], 1)
