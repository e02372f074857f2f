"""Bilinear models, whose dissimilarity is f = -<W_r h, t>. Each has its own family of matrices W_r."""

from abc import abstractmethod

import torch
from torch import Tensor

from dist_rte.kernels.transforms import Multiplication
from dist_rte.models.flat import InnerProductModel, complex_product, flat, times, unit_ball
from dist_rte.models.model import Block, KernelSpec, Rows
from dist_rte.triples import HEAD


class Bilinear(InnerProductModel):
    """A model that multiplies the head by a matrix made from the relation's `weights`,
    and takes the dot product with the tail.
    """

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("weights", "relation", self.manifold)]

    @abstractmethod
    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        """Return W_r·head, for the matrix that these relation weights stand for."""

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return self.apply(relation["weights"], entity["embedding"]) if side == HEAD else entity["embedding"]

    def multiplication(self, reals: int) -> Multiplication:
        """Return the kernels' element-wise product with the weights,
        on `reals` real coordinates followed by complex ones.
        """
        return Multiplication(self.relation_block_index("weights"), reals)


class Rescal(Bilinear):
    """RESCAL, with a full matrix for each relation: f = -hᵀ W t."""

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("weights", "relation", flat(self.dim**2))]

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return times(head, weights.unflatten(-1, (self.dim, self.dim)))

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)


class DistMult(Bilinear):
    """DistMult, with a diagonal matrix for each relation: f = -Σ h·r·t."""

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return weights * head

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), self.multiplication(reals=self.dim), rigid=True)


class ComplEx(Bilinear):
    """ComplEx, which is DistMult in complex numbers: f = -Re Σ h·r·conj(t)."""

    dim_multiple = 2

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return complex_product(weights, head)

    def squared_sizes(self, values: Tensor) -> Tensor:
        return values.square().unflatten(-1, (2, -1)).sum(-2)

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), self.multiplication(reals=0), rigid=True, is_complex=True)


class HolE(Bilinear):
    """HolE: f = -r·(h ⋆ t), where ⋆ is circular correlation.

    It is computed as -t·(h * r), where * is circular convolution.
    """

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("weights", "relation", self.manifold),
        ]

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(weights) * torch.fft.rfft(head), self.dim)

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)


class Analogy(Bilinear):
    """ANALOGY: DistMult on the first half of the coordinates, and ComplEx on the second."""

    dim_multiple = 4

    def apply(self, weights: Tensor, head: Tensor) -> Tensor:
        (scales, turns), (reals, pairs) = weights.chunk(2, -1), head.chunk(2, -1)
        return torch.cat([scales * reals, complex_product(turns, pairs)], -1)

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), self.multiplication(reals=self.dim // 2), rigid=True)
