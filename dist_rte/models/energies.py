"""The energy models that came before TransE."""

import torch
from torch import Tensor

from dist_rte.kernels.ranking.forward_only import MatrixTransform
from dist_rte.kernels.transforms import Identity
from dist_rte.models.flat import (
    FlatModel,
    InnerProductModel,
    flat,
    identities,
    matrix_times,
    matrix_transform,
    unit_sphere,
)
from dist_rte.models.model import Block, KernelSpec, Model, Rows
from dist_rte.triples import Side


class Unstructured(Model):
    """The Unstructured model: f = d(h, t), whatever the relation.

    In hyperbolic space these are Poincaré embeddings.
    """

    def blocks(self) -> list[Block]:
        return [Block("embedding", "entity", self.manifold)]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"]

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), Identity(), rigid=True)


class StructuredEmbedding(FlatModel):
    """Structured Embedding (SE), with a matrix for each side of a relation: f = ‖W_r h - W'_r t‖."""

    def blocks(self) -> list[Block]:
        matrices = [Block(f"{side.field}_matrix", "relation", flat(self.dim**2)) for side in Side]
        return [Block("embedding", "entity", unit_sphere(self.dim)), *matrices]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return matrix_times(relation[f"{Side(side).field}_matrix"], entity["embedding"])

    def kernel_spec(self) -> KernelSpec:
        def ranking_transform(relations: Rows, is_head: Tensor) -> tuple[MatrixTransform, Tensor]:
            matrices = torch.where(is_head[:, None], relations["head_matrix"], relations["tail_matrix"])
            return matrix_transform(matrices, torch.zeros(len(matrices), self.dim), within_ball=False)

        return KernelSpec(self.kernel_metric(), ranking_transform=ranking_transform)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            super().initial_rows(block, count, generator)
            if block.scope == "entity"
            else identities(count, self.dim)
        )


class LinearSme(InnerProductModel):
    """Semantic Matching Energy, linear: f = -g(h, r)·g'(t, r), with g(e, r) = W₁e + W₂r + b.

    All relations share each side's W₁, W₂ and b.
    """

    def blocks(self) -> list[Block]:
        shapes = {
            "entity_matrix": flat(self.dim**2),
            "relation_matrix": flat(self.dim**2),
            "offset": self.manifold,
        }
        return [
            Block("embedding", "entity", unit_sphere(self.dim)),
            Block("vector", "relation", self.manifold),
            *(
                Block(f"{side.field}_{name}", "global", shape)
                for side in Side
                for name, shape in shapes.items()
            ),
        ]

    def combine(self, entity: Tensor, relation: Tensor) -> Tensor:
        """Return g without its offset b, from the two terms W₁e and W₂r."""
        return entity + relation

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        name = Side(side).field
        of_entity = matrix_times(relation[f"{name}_entity_matrix"], entity["embedding"])
        of_relation = matrix_times(relation[f"{name}_relation_matrix"], relation["vector"])
        return self.combine(of_entity, of_relation) + relation[f"{name}_offset"]

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            identities(count, self.dim)
            if block.name.endswith("matrix")
            else super().initial_rows(block, count, generator)
        )


class BilinearSme(LinearSme):
    """Semantic Matching Energy, bilinear: f = -g(h, r)·g'(t, r), with g(e, r) = (W₁e)∘(W₂r) + b."""

    def combine(self, entity: Tensor, relation: Tensor) -> Tensor:
        return entity * relation

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), rigid=True)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return super().initial_rows(block, count, generator) + (block.name == "vector")
