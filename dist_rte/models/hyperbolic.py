"""Models of the Poincaré ball. Both are meant to have entity biases and reciprocal relations."""

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.formulas.curvature import root
from dist_rte.geometry import Hyperboloid, Product, poincare
from dist_rte.geometry.gradients import curved_arc
from dist_rte.geometry.poincare import exp_origin, log_origin, mobius_add
from dist_rte.kernels.metrics import Metric
from dist_rte.kernels.ranking.forward_only import PoincareDistance, split_float64
from dist_rte.models.flat import flat, rotate
from dist_rte.models.model import Block, EntityGeometry, KernelSpec, Model, Rows, without_last
from dist_rte.settings import ModelSettings
from dist_rte.triples import HEAD


class PoincareModel(Model):
    """A model whose transformed points lie in the Poincaré ball.

    Its blocks are float64, which points near the rim need.
    """

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        if manifold.factors != (Hyperboloid(manifold.dim),):
            raise InputError(f"{settings.model} needs the hyperbolic manifold, not {settings.manifold}")
        super().__init__(manifold, settings)

    def kernel_metric(self) -> Metric:
        return PoincareDistance(self.manifold.dim)

    def kernel_rows(self, points: Tensor, scales: Tensor | float = 1) -> Tensor:
        """Return float64 points of the ball as the float32 rows that `PoincareDistance` takes.

        `scales` multiplies each point's squared distances. Columns of `points` after the ball's coordinates
        are ignored.
        """
        dim = self.manifold.dim
        rows = torch.empty(len(points), 2 * dim + 2)
        split_float64(points.contiguous().numpy(), dim, rows.numpy())
        rows[:, -2:-1] = poincare.conformal_factor(points[:, :dim])
        rows[:, -1] = scales
        return rows


class MuRP(PoincareModel):
    """MuRP: f = d(Exp₀(R·Log₀ h), t ⊕ r)² in the Poincaré ball,
    where R is diagonal and ⊕ is Möbius addition.
    """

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

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(self.kernel_metric(), encode=self.kernel_rows)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "scales":
            return torch.empty(count, block.manifold.width).uniform_(-1, 1, generator=generator)
        return super().initial_rows(block, count, generator)


class RotH(PoincareModel):
    """RotH: f = d(Rot(h ⊕ r₁) ⊕ r₂, t)², in a Poincaré ball whose curvature -c =
    -softplus(curvature) each relation learns.

    Entities and translations are stored as tangent vectors at the origin, since each relation has its own
    ball. That ball is the unit ball shrunk by √c, so a transformed point is a point of the unit ball with c
    appended.
    """

    def blocks(self) -> list[Block]:
        dim = self.manifold.dim
        if dim % 2:
            raise InputError(f"roth needs a dim that is a multiple of 2, not {dim}")
        widths = {"first_translation": dim, "angles": dim // 2, "second_translation": dim}
        relations = [Block(name, "relation", flat(width), torch.float64) for name, width in widths.items()]
        # At the ordinary learning rate, the curvature falls to zero before the entities have spread out
        # enough to gain from it.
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

    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            self.kernel_metric(), encode=lambda points: self.kernel_rows(points, points[:, -1].reciprocal())
        )

    def entity_geometry(self) -> EntityGeometry:
        """Return the hyperboloid of curvature -1, on which an entity lies at the
        exponential map of its stored tangent vector.
        """
        return EntityGeometry(self.manifold, _from_ball_tangents, _between_ball_tangents)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        if block.name == "angles":
            return torch.empty(count, block.manifold.width).uniform_(-torch.pi, torch.pi, generator=generator)
        return super().initial_rows(block, count, generator) + (block.name == "curvature")


def _from_ball_tangents(v: Tensor) -> Tensor:
    """Return the point on the hyperboloid that is Exp₀(v) in the Poincaré ball.

    It lies 2|v| from the origin.
    """
    length = _length(v)
    return torch.cat([(2 * length).cosh(), v * ((2 * length).sinh() / length)], -1)


def _between_ball_tangents(x: Tensor, y: Tensor) -> Tensor:
    """Return the hyperbolic distance between Exp₀(x) and Exp₀(y), by the law of haversines.

    These points have no greatest radius, and far from the origin a difference of ambient coordinates would be
    rounding noise.
    """
    a, b = _length(x), _length(y)
    across = _sinh(2 * a) * _sinh(2 * b) * (x / a - y / b).square().sum(-1, keepdim=True)
    return curved_arc(4 * _sinh(a - b).square() + across, -1)[..., 0]


def _sinh(x: Tensor) -> Tensor:
    """Return sinh(x). Unlike that of `torch.sinh`,
    its last digit does not depend on a number's position in the batch.
    """
    return (x.expm1() - (-x).expm1()) / 2


def _length(v: Tensor) -> Tensor:
    return root(v.square().sum(-1, keepdim=True))
