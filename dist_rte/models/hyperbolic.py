"""Models of the Poincaré ball. Both are meant to have entity biases and reciprocal relations."""

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.geometry import Hyperboloid, Product, poincare
from dist_rte.geometry.poincare import exp_origin, log_origin, mobius_add
from dist_rte.models.flat import flat, rotate
from dist_rte.models.model import HEAD, Block, Model, Rows, without_last
from dist_rte.settings import ModelSettings


class PoincareModel(Model):
    """Points near the rim of the ball need float64."""

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        if manifold.factors != (Hyperboloid(manifold.dim),):
            raise InputError(f"{settings.model} needs the hyperbolic manifold, not {settings.manifold}")
        super().__init__(manifold, settings)


class MuRP(PoincareModel):
    """f = d(Exp₀(R·Log₀ h), t ⊕ r)², with a diagonal R."""

    def blocks(self) -> list[Block]:
        return [
            Block("embedding", "entity", self.manifold, torch.float64),
            Block("scales", "relation", flat(self.manifold.dim), torch.float64),
            Block("translation", "relation", self.manifold, torch.float64),
        ]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        point = Hyperboloid.to_poincare(entity["embedding"])
        if side == HEAD:
            return exp_origin(relation["scales"] * log_origin(point))
        return mobius_add(point, Hyperboloid.to_poincare(relation["translation"]))

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return poincare.dist(x, y).square()

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        return poincare.cdist(x, y).square()

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "scales":
            return torch.empty(count, block.manifold.width).uniform_(-1, 1, generator=generator)
        return super().initial_rows(block, count, generator)


class RotH(PoincareModel):
    """f = d(Rot(h ⊕ r₁) ⊕ r₂, t)², in the relation's own ball, of curvature -c = -softplus(curvature).

    Entities and translations are tangent vectors at the origin, since each relation has its own ball.
    That ball is the unit ball shrunk by √c, so a launched point is one of the unit ball followed by c.
    """

    def blocks(self) -> list[Block]:
        dim = self.manifold.dim
        if dim % 2:
            raise InputError(f"roth needs a dim that is a multiple of 2, not {dim}")
        widths = {"first_translation": dim, "angles": dim // 2, "second_translation": dim}
        relations = [Block(name, "relation", flat(width), torch.float64) for name, width in widths.items()]
        # At the common rate, it falls to zero before the entities have spread out enough to gain from it.
        curvature = Block("curvature", "relation", flat(1), torch.float64, rate=1e-4)
        return [Block("embedding", "entity", flat(dim), torch.float64), *relations, curvature]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        c = torch.nn.functional.softplus(relation["curvature"])
        point = exp_origin(entity["embedding"], c.sqrt())
        if side == HEAD:
            first, second = (
                exp_origin(relation[f"{which}_translation"], c.sqrt()) for which in ("first", "second")
            )
            point = mobius_add(rotate(mobius_add(point, first), relation["angles"]), second)
        return torch.cat([point, c.expand(*point.shape[:-1], 1)], -1)

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        (x, c), (y, _) = without_last(x), without_last(y)
        return poincare.dist(x, y).square() / c[..., 0]

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        (x, c), (y, _) = without_last(x), without_last(y)
        return poincare.cdist(x, y).square() * c.reciprocal()

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "angles":
            return torch.empty(count, block.manifold.width).uniform_(-torch.pi, torch.pi, generator=generator)
        return super().initial_rows(block, count, generator) + (block.name == "curvature")
