"""Bilinear models: f = -<W_r h, t>, each with its own family of matrices."""

from abc import abstractmethod

import torch
from torch import Tensor

from dist_rte.models.flat import InnerProductModel, complex_product, flat, times, unit_ball
from dist_rte.models.model import HEAD, Block, Rows


class Bilinear(InnerProductModel):
    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("weights", "relation", self.manifold)]

    @abstractmethod
    def apply(self, weights: Tensor, head: Tensor) -> Tensor: ...

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return self.apply(relation["weights"], entity["embedding"]) if side == HEAD else entity["embedding"]


class Rescal(Bilinear):
    """f = -hᵀ W t"""

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("weights", "relation", flat(self.dim**2))]

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return times(head, weights.unflatten(-1, (self.dim, self.dim)))


class DistMult(Bilinear):
    """f = -Σ h·r·t"""

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return weights * head


class ComplEx(Bilinear):
    """f = -Re Σ h·r·conj(t)"""

    dim_multiple = 2

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return complex_product(weights, head)

    def squared_sizes(self, values: Tensor) -> Tensor:
        return values.square().unflatten(-1, (2, -1)).sum(-2)


class HolE(Bilinear):
    """f = -r·(h ⋆ t), which is -t·(h * r): circular correlation with t is convolution with r."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("weights", "relation", self.manifold),
        ]

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(weights) * torch.fft.rfft(head), self.dim)


class Analogy(Bilinear):
    """DistMult on the first half of the coordinates, and ComplEx on the second."""

    dim_multiple = 4

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        (scales, turns), (reals, pairs) = weights.chunk(2, -1), head.chunk(2, -1)
        return torch.cat([scales * reals, complex_product(turns, pairs)], -1)
