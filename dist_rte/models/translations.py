"""TransE's descendants, which project the entities or change the space before they translate."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry import Product, Sphere
from dist_rte.geometry.gradients import squared_norm
from dist_rte.geometry.spaces import within_unit_ball
from dist_rte.kernels.metrics import Metric
from dist_rte.kernels.ranking.forward_only import HyperplaneProjection, MatrixTransform, TorusDistance
from dist_rte.models.flat import (
    FlatModel,
    flat,
    identities,
    matrix_times,
    matrix_transform,
    rotate,
    times,
    unit_ball,
    unit_sphere,
)
from dist_rte.models.model import Block, EntityGeometry, KernelSpec, Rows
from dist_rte.triples import HEAD


class ProjectingModel(FlatModel):
    """A model that projects both entities, and then translates the head: f = ‖P_r(h) + r - P_r(t)‖."""

    @abstractmethod
    def project(self, entity: Rows, relation: Rows) -> Tensor:
        """Return P_r(e), the relation's projection of an entity."""

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        projected = self.project(entity, relation)
        return projected + relation["translation"] if side == HEAD else projected


class TransH(ProjectingModel):
    """TransH: TransE after projecting the entities onto the relation's hyperplane, whose unit normal is w."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("translation", "relation", self.manifold),
            Block("normal", "relation", unit_sphere(self.dim)),
        ]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        e, w = entity["embedding"], relation["normal"]
        return e + times(e, w[..., None]) * -w

    def kernel_spec(self) -> KernelSpec:
        def ranking_transform(relations: Rows, is_head: Tensor) -> tuple[HyperplaneProjection, Tensor]:
            offsets = relations["translation"] * is_head[:, None]
            return HyperplaneProjection(), torch.column_stack([relations["normal"], offsets])

        return KernelSpec(self.kernel_metric(), ranking_transform=ranking_transform)


class TransR(ProjectingModel):
    """TransR: TransE after multiplying the entities by the relation's matrix,
    and projecting them back into the unit ball.
    """

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("translation", "relation", unit_ball(self.dim)),
            Block("matrix", "relation", flat(self.dim**2)),
        ]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        return within_unit_ball(matrix_times(relation["matrix"], entity["embedding"]))

    def kernel_spec(self) -> KernelSpec:
        def ranking_transform(relations: Rows, is_head: Tensor) -> tuple[MatrixTransform, Tensor]:
            offsets = relations["translation"] * is_head[:, None]
            return matrix_transform(relations["matrix"], offsets, within_ball=True)

        return KernelSpec(self.kernel_metric(), ranking_transform=ranking_transform)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            identities(count, self.dim)
            if block.name == "matrix"
            else super().initial_rows(block, count, generator)
        )


class TransD(ProjectingModel):
    """TransD: TransE after e → (I + w·e_pᵀ) e, projected back into the unit ball.

    w belongs to the relation. An entity's embedding e and its projection vector e_p have half of the
    dimensions each.
    """

    dim_multiple = 2

    def blocks(self) -> list[Block]:
        half = self.dim // 2
        return [
            Block("embedding", "entity", unit_ball(half)),
            Block("projection", "entity", flat(half)),
            Block("translation", "relation", unit_ball(half)),
            Block("direction", "relation", flat(half)),
        ]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        e = entity["embedding"]
        return within_unit_ball(e + (entity["projection"] * e).sum(-1, keepdim=True) * relation["direction"])

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric())


class TorusE(ProjectingModel):
    """TorusE: TransE on a torus, where each coordinate counts modulo one."""

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("translation", "relation", self.manifold)]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"]

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        gaps = x + -y  # autograd then negates y's gradient after summing over the pairs, not before
        gaps -= gaps.detach().round()
        return gaps.abs().sum(-1) if self.is_l1 else root(squared_norm(gaps).squeeze(-1))

    def kernel_metric(self) -> Metric:
        return TorusDistance(self.is_l1)

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)

    def entity_geometry(self) -> EntityGeometry:
        """Return the torus as a product of unit circles, on which a stored coordinate counts whole turns."""
        torus = Product(*[Sphere(1)] * self.dim)

        def points(turns: Tensor) -> Tensor:
            angles = 2 * torch.pi * turns
            return torch.stack([angles.cos(), angles.sin()], -1).flatten(-2)

        return EntityGeometry(torus, points, lambda x, y: torus.dist(points(x), points(y)))


class RotatE(FlatModel):
    """RotatE: f = ‖h∘r - t‖, where r is complex numbers of modulus one, stored as their angles."""

    dim_multiple = 2

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("angles", "relation", flat(self.dim // 2))]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return rotate(entity["embedding"], relation["angles"]) if side == HEAD else entity["embedding"]

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "angles":
            return torch.empty(count, block.manifold.width).uniform_(-math.pi, math.pi, generator=generator)
        return super().initial_rows(block, count, generator)
