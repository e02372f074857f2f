"""What the models of flat space share."""

from typing import ClassVar

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Ball, Euclidean, Product, Sphere
from dist_rte.models.model import Model
from dist_rte.settings import ModelSettings


def flat(width: int) -> Product:
    return Product(Euclidean(width))


def unit_ball(width: int) -> Product:
    return Product(Ball(width))


def unit_sphere(width: int) -> Product:
    if width < 2:
        raise InputError("unit vectors need a dim of at least 2")
    return Product(Sphere(width - 1))


def transform(matrix: Tensor, x: Tensor) -> Tensor:
    """W·x, where `matrix` holds W row after row."""
    return times(x, matrix.unflatten(-1, (-1, x.shape[-1])).mT)


def times(x: Tensor, matrix: Tensor) -> Tensor:
    """xᵀ·W. Unlike matmul, einsum does not copy W for each x, and with x first its result is contiguous."""
    return torch.einsum("...i,...ij->...j", x, matrix)


def identities(count: int, size: int) -> Tensor:
    return torch.eye(size).flatten().repeat(count, 1)


def complex_product(x: Tensor, y: Tensor) -> Tensor:
    """Of vectors that hold their real parts and then their imaginary parts."""
    (a, b), (c, d) = x.chunk(2, -1), y.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Givens rotations, each of coordinate i with coordinate i + width / 2."""
    return complex_product(x, torch.cat([angles.cos(), angles.sin()], -1))


class FlatModel(Model):
    """Its dissimilarity is the L1 or L2 distance."""

    dim_multiple: ClassVar[int] = 1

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

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return (x - y).abs().sum(-1) if self.settings.norm == "l1" else flat(x.shape[-1]).dist(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cdist(x, y, p=1) if self.settings.norm == "l1" else flat(x.shape[-1]).cdist(x, y)


class InnerProductModel(FlatModel):
    """Its dissimilarity is the negated dot product."""

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return -(x * y).sum(-1)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return x @ -y.mT
