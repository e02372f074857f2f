"""Functions that state their own slopes, since autograd would take several times the passes to find them."""

from typing import Any

import torch
from torch import Tensor

from dist_rte.formulas.curvature import TINY, arc_and_sine


class _SquaredNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, u: Tensor, is_minkowski: bool) -> Tensor:
        context.save_for_backward(u)
        context.is_minkowski = is_minkowski
        square = torch.linalg.vector_norm(u[..., int(is_minkowski) :], dim=-1, keepdim=True).square()
        return square - u[..., :1].square() if is_minkowski else square

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None]:
        gradient = context.saved_tensors[0] * (2 * slope)
        if context.is_minkowski:
            gradient[..., 0].neg_()
        return gradient, None


class _Arc(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, chord_squared: Tensor, curvature: int) -> Tensor:
        arc, sine = arc_and_sine(chord_squared, curvature)
        context.save_for_backward(sine)
        return arc

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None]:
        # Where the sine is at its floor, between coincident points or antipodes, there is no slope.
        sine = torch.threshold(context.saved_tensors[0], 2 * TINY**0.5, torch.inf)
        return slope / sine.mul_(2), None


def curved_arc(chord_squared: Tensor, curvature: int) -> Tensor:
    """The geodesic distance that spans a chord."""
    return _Arc.apply(chord_squared, curvature)


def squared_norm(u: Tensor, is_minkowski: bool = False) -> Tensor:
    """[..., width] -> [..., 1]. Minkowski's metric negates the first coordinate's square."""
    return _SquaredNorm.apply(u, is_minkowski)
