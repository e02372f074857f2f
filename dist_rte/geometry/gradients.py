"""Squared norms and geodesic distances with hand-written backward passes,
which are several times faster than autograd's.
"""

from typing import Any

import torch
from torch import Tensor

from dist_rte.formulas.curvature import TINY, arc_and_sine


class _SquaredNorm(torch.autograd.Function):
    """The autograd function for <u, u> over the last axis,
    in the Euclidean or the Minkowski inner product.
    """

    @staticmethod
    def forward(context: Any, u: Tensor, is_minkowski: bool) -> Tensor:
        context.save_for_backward(u)
        context.is_minkowski = is_minkowski
        square = torch.linalg.vector_norm(u[..., int(is_minkowski) :], dim=-1, keepdim=True).square()
        return square - u[..., :1].square() if is_minkowski else square

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient = context.saved_tensors[0] * (2 * upstream)
        if context.is_minkowski:
            gradient[..., 0].neg_()
        return gradient, None


class _Arc(torch.autograd.Function):
    """The autograd function that turns squared chords into geodesic distances."""

    @staticmethod
    def forward(context: Any, chord_squared: Tensor, curvature: int) -> Tensor:
        arc, sine = arc_and_sine(chord_squared, curvature)
        context.save_for_backward(sine)
        return arc

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        # Between coincident points or antipodes the sine is at its floor. The gradient there is taken as
        # zero.
        sine = torch.threshold(context.saved_tensors[0], 2 * TINY**0.5, torch.inf)
        return upstream / sine.mul_(2), None


def curved_arc(chord_squared: Tensor, curvature: int) -> Tensor:
    """Return the geodesic distance between points whose squared chord <x-y, x-y> is given,
    at curvature ±1.
    """
    return _Arc.apply(chord_squared, curvature)


def squared_norm(u: Tensor, is_minkowski: bool = False) -> Tensor:
    """Return <u, u>: [..., width] -> [..., 1].

    The Minkowski product negates the first coordinate's square.
    """
    return _SquaredNorm.apply(u, is_minkowski)
