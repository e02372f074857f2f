"""Riemannian TransE with an isometry before the move, which gives it symmetric and inverse relations."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Product
from dist_rte.models.flat import flat
from dist_rte.models.model import HEAD, Block, Rows
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.settings import ModelSettings


class RotatingTransE(RiemannianTransE):
    """The f of Riemannian TransE for Shift(Rot(h)), in a space of the given curvature, and perhaps squared.

    Points are stored at curvature ±1. A space with less is the same one, enlarged.
    """

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        super().__init__(manifold, settings)
        self.scale = settings.curvature ** (-1 if settings.squared else -0.5)
        self.stretches = settings.stretch_rate > 0
        if self.stretches and manifold.width > manifold.dim:
            raise InputError(f"stretch_rate needs the euclidean manifold, not {settings.manifold}")

    def blocks(self) -> list[Block]:
        entities, *moves = super().blocks()
        rate, angles = self.settings.relation_rate, flat(max(1, len(self.manifold.planes())))
        shift = Block("shift", "relation", self.manifold, rate=rate, penalised=False)
        return [
            replace(entities, penalised=True),
            *(replace(block, rate=rate, penalised=False) for block in moves),
            Block("angles", "relation", angles, rate=self.settings.angle_rate, penalised=False),
            shift,
            *[replace(shift, name="stretch", rate=self.settings.stretch_rate)] * self.stretches,
        ]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        point = entity["embedding"]
        if side == HEAD:
            point = point * relation["stretch"] if self.stretches else point
            point = self.manifold.shift(self.manifold.turn(point, relation["angles"]), relation["shift"])
        return super().launch(side, {"embedding": point}, relation)

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_distance(self.manifold.dist(x, y))

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_distance(self.manifold.cdist(x, y))

    def _from_distance(self, distance: Tensor) -> Tensor:
        return self.scale * (distance.square() if self.settings.squared else distance)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        """Entities start close together, where every manifold is nearly flat."""
        if block.name == "angles":
            bound = math.radians(self.settings.init_angle)
            return torch.empty(count, block.manifold.width).uniform_(-bound, bound, generator=generator)
        if block.name == "stretch":
            return torch.ones(count, block.manifold.width)
        if block.name in ("embedding", "shift"):
            spread = self.settings.init_spread if block.scope == "entity" else 0
            return self.manifold.near_origin(count, spread, generator)
        return super().initial_rows(block, count, generator)

    def orient(self, relations: Rows, more_heads: Tensor) -> None:
        """An inverse starts by turning the other way. Both move the head, so that no negative has to move."""
        if self.directions == 2:
            relations["angles"][1::2] = -relations["angles"][::2]
            more_heads = torch.ones_like(more_heads)
        super().orient(relations, more_heads)
