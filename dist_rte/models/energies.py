"""The energy models that came before TransE."""

import torch
from torch import Tensor

from dist_rte.models.flat import FlatModel, InnerProductModel, flat, identities, transform, unit_sphere
from dist_rte.models.model import Block, Model, Rows

_SIDES = ("head", "tail")


class Unstructured(Model):
    """f = d(h, t), whatever the relation. In hyperbolic space these are Poincaré embeddings."""

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold)]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"]


class StructuredEmbedding(FlatModel):
    """f = ‖W_r h - W'_r t‖₁"""

    def blocks(self) -> list[Block]:
        matrices = [Block(f"{side}_matrix", "relation", flat(self.dim**2)) for side in _SIDES]
        return [Block("embedding", "entity", unit_sphere(self.dim)), *matrices]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return transform(relation[f"{_SIDES[side]}_matrix"], entity["embedding"])

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            super().initial_rows(block, count, generator)
            if block.scope == "entity"
            else identities(count, self.dim)
        )


class LinearSme(InnerProductModel):
    """f = -g(h, r)·g'(t, r) with g = W₁e + W₂r + b. All relations share the weights."""

    def blocks(self) -> list[Block]:
        shapes = {
            "entity_matrix": flat(self.dim**2),
            "relation_matrix": flat(self.dim**2),
            "offset": self.manifold,
        }
        return [
            Block("embedding", "entity", unit_sphere(self.dim)),
            Block("vector", "relation", self.manifold),
            *(Block(f"{side}_{name}", "global", shape) for side in _SIDES for name, shape in shapes.items()),
        ]

    def combine(self, entity: Tensor, relation: Tensor) -> Tensor:
        return entity + relation

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        name = _SIDES[side]
        of_entity = transform(relation[f"{name}_entity_matrix"], entity["embedding"])
        of_relation = transform(relation[f"{name}_relation_matrix"], relation["vector"])
        return self.combine(of_entity, of_relation) + relation[f"{name}_offset"]

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            identities(count, self.dim)
            if block.name.endswith("matrix")
            else super().initial_rows(block, count, generator)
        )


class BilinearSme(LinearSme):
    """g = (W₁e)∘(W₂r) + b"""

    def combine(self, entity: Tensor, relation: Tensor) -> Tensor:
        return entity * relation

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return super().initial_rows(block, count, generator) + (block.name == "vector")
