"""TransE: a relation is a translation of flat space."""

from torch import Tensor

from dist_rte.kernels.transforms import Translation
from dist_rte.models.flat import FlatModel, unit_sphere
from dist_rte.models.model import Block, KernelSpec, Rows
from dist_rte.triples import HEAD


class TransE(FlatModel):
    """TransE, whose dissimilarity is f = ‖h + r - t‖."""

    def blocks(self) -> list[Block]:
        entities = unit_sphere(self.dim) if self.settings.unit_entities else self.manifold
        return [Block("embedding", "entity", entities), Block("translation", "relation", self.manifold)]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        return entity["embedding"] + relation["translation"] if side == HEAD else entity["embedding"]

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            self.kernel_metric(), Translation(self.relation_block_index("translation")), rigid=True
        )

    def relation_norms(self, relations: Rows) -> Tensor:
        return self.dissimilarity(relations["translation"], relations["translation"] * 0)
