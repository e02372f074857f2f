"""Riemannian TransE with an isometry before the move, which gives it symmetric and inverse relations."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Product
from dist_rte.kernels.metrics import Geodesic, Metric
from dist_rte.kernels.transforms import NO_BLOCK, RotateShiftAttract
from dist_rte.models.flat import flat
from dist_rte.models.model import Block, KernelSpec, Rows
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.settings import ModelSettings
from dist_rte.triples import HEAD

# On a sphere, a shift to a point whose x₀ is below this is no longer a good isometry, because its formula
# divides by 1 + x₀.
_NEAR_ANTIPODE = -0.9


class RotatingTransE(RiemannianTransE):
    """The model `rte-rot`: Riemannian TransE, after the relation has rotated the head
    about the origin and shifted it.

    Points are stored at curvature ±1. The `curvature` setting only scales the distance, which `squared`
    squares.
    """

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        super().__init__(manifold, settings)
        self.scale = settings.curvature ** (-1 if settings.squared else -0.5)
        self.stretches = settings.stretch_rate > 0
        if self.stretches and manifold.width > manifold.dim:
            raise InputError(f"stretch_rate needs the euclidean manifold, not {settings.manifold}")

    def blocks(self) -> list[Block]:
        inherited = {block.name: block for block in super().blocks()}
        rate, angles = self.settings.relation_rate, flat(max(1, len(self.manifold.planes())))
        shift = Block("shift", "relation", self.manifold, rate=rate, penalised=False)
        return [
            replace(inherited["embedding"], penalised=True),
            *(replace(inherited[name], rate=rate, penalised=False) for name in ("length", "point")),
            Block(
                "angles",
                "relation",
                angles,
                self.manifold.dtype,
                rate=self.settings.angle_rate,
                penalised=False,
            ),
            shift,
            *[replace(shift, name="stretch", rate=self.settings.stretch_rate)] * self.stretches,
        ]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        point = entity["embedding"]
        if side == HEAD:
            point = point * relation["stretch"] if self.stretches else point
            point = self.manifold.shift(self.manifold.rotate(point, relation["angles"]), relation["shift"])
        return super().launch(side, {"embedding": point}, relation)

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_distance(self.manifold.dist(x, y))

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_distance(self.manifold.cdist(x, y))

    def _from_distance(self, distance: Tensor) -> Tensor:
        return self.scale * (distance.square() if self.settings.squared else distance)

    def kernel_metric(self) -> Metric:
        return Geodesic(self.settings.squared, float(self.scale))

    def kernel_spec(self) -> KernelSpec:
        transform = RotateShiftAttract(
            self.attraction(),
            angles=self.relation_block_index("angles"),
            shift=self.relation_block_index("shift"),
            stretch=self.relation_block_index("stretch") if self.stretches else NO_BLOCK,
            planes=np.array(self.manifold.planes(), np.int64).reshape(-1, 2),
        )
        return KernelSpec(self.kernel_metric(), transform, rigid=self.is_rigid)

    def is_rigid(self, tables: Rows, relations: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Return, for each relation row and side, whether the transform is an isometry.

        It is not on the side that is moved, nor for a head that is stretched, or shifted nearly to the
        antipode of a sphere.
        """
        is_distorted, start = np.full(len(relations), self.stretches), 0
        for factor in self.manifold.factors:
            if factor.curvature > 0:
                is_distorted |= tables["shift"].numpy()[relations, start] < _NEAR_ANTIPODE
            start += factor.width
        return super().is_rigid(tables, relations, sides) & ~(is_distorted & (sides == HEAD))

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        """Return initial rows: entities close to the origin, where every manifold is nearly flat, random
        angles, and no shift or stretch.
        """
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
        """Set the initial signs of the lengths, and start each inverse relation with the opposite angles.

        With reciprocal relations only tails are corrupted, so every relation starts by moving the head, and
        no negative has to be moved.
        """
        if self.directions == 2:
            relations["angles"][1::2] = -relations["angles"][::2]
            more_heads = torch.ones_like(more_heads)
        super().orient(relations, more_heads)
