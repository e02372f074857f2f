"""The base classes of the models in flat space, and the linear algebra that they share."""

from typing import ClassVar

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Ball, Euclidean, Product, Sphere
from dist_rte.kernels.metrics import Geodesic, Manhattan, Metric, NegatedDot
from dist_rte.kernels.ranking.forward_only import MatrixTransform
from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.models.model import Model
from dist_rte.settings import ModelSettings


def flat(width: int) -> Product:
    """Return flat space with so many coordinates, as a block's manifold."""
    return Product(Euclidean(width))


def unit_ball(width: int) -> Product:
    """Return the manifold of a block whose rows have so many coordinates, and a norm of at most one."""
    return Product(Ball(width))


def unit_sphere(width: int) -> Product:
    """Return the manifold of a block whose rows have so many coordinates, and a norm of one."""
    if width < 2:
        raise InputError("unit vectors need a dim of at least 2")
    return Product(Sphere(width - 1))


def matrix_times(matrix: Tensor, x: Tensor) -> Tensor:
    """Return W·x, where the last axis of `matrix` holds W row after row."""
    return times(x, matrix.unflatten(-1, (-1, x.shape[-1])).mT)


def times(x: Tensor, matrix: Tensor) -> Tensor:
    """Return xᵀ·W for matrices [..., i, j].

    Unlike matmul, einsum does not copy W for each x, and with x first its result is contiguous.
    """
    return torch.einsum("...i,...ij->...j", x, matrix)


def identities(count: int, size: int) -> Tensor:
    """Return `count` identity matrices, each flattened into a row."""
    return torch.eye(size).flatten().repeat(count, 1)


def complex_product(x: Tensor, y: Tensor) -> Tensor:
    """Return the element-wise product of complex vectors,
    each stored as its real parts and then its imaginary parts.
    """
    (a, b), (c, d) = x.chunk(2, -1), y.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Return x after Givens rotations: angle i rotates coordinate i with coordinate i + width / 2."""
    return complex_product(x, torch.cat([angles.cos(), angles.sin()], -1))


def matrix_transform(matrices: Tensor, offsets: Tensor, within_ball: bool) -> tuple[MatrixTransform, Tensor]:
    """Return the ranking kernels' transform x → W·x + offset,
    and a row of its parameters for each of n relations.

    `matrices` is [n, dim²], row after row, and `offsets` is [n, dim]. If `within_ball`, W·x is first
    projected into the unit ball.
    """
    count, dim = offsets.shape
    padded = torch.nn.functional.pad(matrices.unflatten(1, (dim, dim)), (0, -dim % WIDTH))
    return MatrixTransform(padded.numpy(), within_ball), torch.column_stack([torch.arange(count), offsets])


class FlatModel(Model):
    """A model in flat space, whose dissimilarity is the L1 or L2 distance, as the `norm` setting says."""

    dim_multiple: ClassVar[int] = 1  # the dimension must be a multiple of this

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        if any(factor.curvature for factor in manifold.factors):
            raise InputError(
                f"{settings.model} needs the euclidean manifold, not {settings.manifold}: try rte"
            )
        if manifold.dim % self.dim_multiple:
            raise InputError(
                f"{settings.model} needs a dim that is a multiple of {self.dim_multiple}, not {manifold.dim}"
            )
        super().__init__(manifold, settings)
        self.dim = manifold.dim
        self.is_l1 = {"l1": True, "l2": False}[settings.norm]

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return (x - y).abs().sum(-1) if self.is_l1 else flat(x.shape[-1]).dist(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cdist(x, y, p=1) if self.is_l1 else flat(x.shape[-1]).cdist(x, y)

    def kernel_metric(self) -> Metric:
        return Manhattan() if self.is_l1 else Geodesic()


class InnerProductModel(FlatModel):
    """A model in flat space, whose dissimilarity is the negated dot product."""

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return -(x * y).sum(-1)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return x @ -y.mT

    def kernel_metric(self) -> Metric:
        return NegatedDot()
