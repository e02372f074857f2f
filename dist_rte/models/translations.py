"""TransE's descendants, which project the entities or change the space before they translate."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry.ball import within_unit_ball
from dist_rte.geometry.slopes import squared_norm
from dist_rte.models.flat import FlatModel, flat, identities, rotate, times, transform, unit_ball, unit_sphere
from dist_rte.models.model import HEAD, Block, Rows


class ProjectingModel(FlatModel):
    """f = ‖P_r(h) + r - P_r(t)‖"""

    @abstractmethod
    def project(self, entity: Rows, relation: Rows) -> Tensor: ...

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        projected = self.project(entity, relation)
        return projected + relation["translation"] if side == HEAD else projected


class TransH(ProjectingModel):
    """Onto the hyperplane with the unit normal w."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("translation", "relation", self.manifold),
            Block("normal", "relation", unit_sphere(self.dim)),
        ]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        e, w = entity["embedding"], relation["normal"]
        return e + times(e, w[..., None]) * -w


class TransR(ProjectingModel):
    """By a matrix, and back into the unit ball."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", unit_ball(self.dim)),
            Block("translation", "relation", unit_ball(self.dim)),
            Block("matrix", "relation", flat(self.dim**2)),
        ]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        return within_unit_ball(transform(relation["matrix"], entity["embedding"]))

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            identities(count, self.dim)
            if block.name == "matrix"
            else super().initial_rows(block, count, generator)
        )


class TransD(ProjectingModel):
    """By I + w·e_pᵀ, and back into the unit ball. e and e_p have half of the dimensions each."""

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


class TorusE(ProjectingModel):
    """Each coordinate counts modulo one."""

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("translation", "relation", self.manifold)]

    def project(self, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"]

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        gaps = x + -y  # the slope is then negated after its sum over the pairs, not before
        gaps -= gaps.detach().round()
        return gaps.abs().sum(-1) if self.settings.norm == "l1" else root(squared_norm(gaps).squeeze(-1))


class RotatE(FlatModel):
    """f = ‖h∘r - t‖ with unit complex r: a translation of the phases."""

    dim_multiple = 2

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("angles", "relation", flat(self.dim // 2))]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return rotate(entity["embedding"], relation["angles"]) if side == HEAD else entity["embedding"]

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "angles":
            return torch.empty(count, block.manifold.width).uniform_(-math.pi, math.pi, generator=generator)
        return super().initial_rows(block, count, generator)
