"""Riemannian TransE, in which a relation moves the head or the tail along a geodesic
towards its attraction point.
"""

import numpy as np
import torch
from torch import Tensor

from dist_rte.geometry import Euclidean, Product
from dist_rte.kernels.transforms import Attraction
from dist_rte.models.model import Block, KernelSpec, Model, Rows
from dist_rte.triples import HEAD


class RiemannianTransE(Model):
    """The model `rte`: f = d(move(h; max(l, 0), p), move(t; max(-l, 0), p)),
    for a relation's signed length l and point p.

    move(q; λ, p) goes a distance λ from q along the geodesic to p, and stops on arrival. So a positive length
    moves the head, and a negative one the tail.
    """

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", self.manifold),
            Block("length", "relation", Product(Euclidean(1)), self.manifold.dtype),
            Block("point", "relation", self.manifold),
        ]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        length = relation["length"][..., 0]
        reach = (length if side == HEAD else -length).clamp_min(0)
        return self.manifold.move(entity["embedding"], relation["point"], reach)

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), self.attraction(), rigid=self.is_rigid)

    def attraction(self) -> Attraction:
        """Return the kernels' version of the move towards the relation's point."""
        return Attraction(self.relation_block_index("length"), self.relation_block_index("point"))

    def is_rigid(self, tables: Rows, relations: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Return, for each relation row and side, whether the transform is an isometry: that is,
        whether the side is not the one moved.
        """
        return (tables["length"].numpy()[relations, 0] >= 0) != (sides == HEAD)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        """Return random initial rows, with the attraction points far from the entities.

        A distant point moves all entities alike, as a translation does, and does not yet collapse them
        together.
        """
        if block.name == "point":
            return self.manifold.random(count, self.settings.init_distance, generator)
        return super().initial_rows(block, count, generator)

    def relation_norms(self, relations: Rows) -> Tensor:
        return relations["length"][..., 0].abs()

    def orient(self, relations: Rows, more_heads: Tensor) -> None:
        """Give each initial length the sign that moves the side with more distinct entities,
        since a move gathers points together.

        The loss has a kink at length zero, so training seldom changes that sign.
        """
        relations["length"][:, 0] = torch.where(more_heads, 1, -1) * self.settings.init_length
