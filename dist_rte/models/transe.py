"""TransE: a relation is a translation of flat space."""

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Product
from dist_rte.models.model import HEAD, Block, Model, Rows
from dist_rte.settings import ModelSettings


class TransE(Model):
    """f = ‖h + r - t‖, in the L1 or the L2 norm."""

    default_manifold = "euclidean"

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        if any(factor.curvature for factor in manifold.factors):
            raise InputError(f"transe needs the euclidean manifold, not {settings.manifold}: try rte")
        super().__init__(manifold, settings)

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold), Block("translation", "relation", self.manifold)]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"] + relation["translation"] if side == HEAD else entity["embedding"]

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return (x - y).abs().sum(-1) if self.settings.norm == "l1" else super().dissimilarity(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cdist(x, y, p=1) if self.settings.norm == "l1" else super().cross_dissimilarity(x, y)
