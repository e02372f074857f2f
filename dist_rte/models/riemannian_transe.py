"""Riemannian TransE: a relation walks one side of the triple towards its attraction point."""

import torch
from torch import Tensor

from dist_rte.geometry import Euclidean, Product
from dist_rte.models.model import HEAD, Block, Model, Rows


class RiemannianTransE(Model):
    """f = d(move(h; max(l, 0), p), move(t; max(-l, 0), p)): a positive length moves the head."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", self.manifold),
            Block("length", "relation", Product(Euclidean(1))),
            Block("point", "relation", self.manifold),
        ]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        length = relation["length"][..., 0]
        reach = (length if side == HEAD else -length).clamp_min(0)
        return self.manifold.move(entity["embedding"], relation["point"], reach)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        """A distant point moves all entities alike, as a translation does, and does not yet crush them."""
        if block.name == "point":
            return self.manifold.random(count, self.settings.init_distance, generator)
        return super().initial_rows(block, count, generator)

    def relation_norms(self, relations: Rows) -> Tensor:
        return relations["length"][..., 0].abs()

    def orient(self, relations: Rows, more_heads: Tensor) -> None:
        """A move gathers points together, so it starts on the side that has more of them.

        The loss has a kink at length zero, which a length seldom crosses by itself.
        """
        relations["length"][:, 0] = torch.where(more_heads, 1, -1) * self.settings.init_length
