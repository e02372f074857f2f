"""The space in which a model's entities lie, and the coordinates in which users may have them."""

from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.formulas.curvature import root
from dist_rte.geometry import Product, Space, Sphere
from dist_rte.geometry.slopes import curved_arc
from dist_rte.models import Model, family_of
from dist_rte.models.hyperbolic import RotH
from dist_rte.models.translations import TorusE

Coordinates: TypeAlias = Literal["ambient", "poincare", "tangent", "inner-product"]


class EntitySpace:
    """`points` takes stored embeddings to ambient coordinates of `manifold`, and `dist` compares them."""

    def __init__(self, model: Model) -> None:
        stored, family = model.blocks()[0].manifold, family_of(model.settings.model)
        # A block's own manifold may be only a constraint, as when TransE keeps to unit vectors.
        self.manifold = model.manifold if stored.width == model.manifold.width else stored
        self.points: Callable[[Tensor], Tensor] = lambda embeddings: embeddings
        self.dist = lambda x, y: self.manifold.dist(self.points(x), self.points(y))
        if issubclass(family, RotH):
            self.manifold, self.points = model.manifold, _from_ball_tangents
            self.dist = _between_ball_tangents
        elif issubclass(family, TorusE):
            self.manifold, self.points = Product(*[Sphere(1)] * stored.width), _from_turns

    def convert(self, embeddings: Tensor, coordinates: Coordinates) -> dict[str, Tensor]:
        """`embedding`, and for inner-product search also the `query` that finds its neighbours."""
        if coordinates not in get_args(Coordinates):
            raise InputError(f"unknown coordinates {coordinates!r}: use {', '.join(get_args(Coordinates))}")
        if coordinates == "ambient":
            return {"embedding": embeddings}
        points = self.points(embeddings.double())
        if coordinates == "inner-product":
            stored, query = _for_inner_products(self.manifold, points)
            return {"embedding": stored.to(embeddings.dtype), "query": query.to(embeddings.dtype)}
        return {"embedding": in_chart(self.manifold, points, coordinates).to(embeddings.dtype)}


def in_chart(manifold: Product, points: Tensor, coordinates: Coordinates) -> Tensor:
    """Poincaré or tangent coordinates around x₀ = 1: one number fewer for each curved factor."""
    chart = _stereographic if coordinates == "poincare" else _log_at_origin
    parts = points.double().split([factor.width for factor in manifold.factors], -1)
    charted = [
        chart(factor, factor.projx(x) if factor.curvature > 0 else x) if factor.curvature else x
        for factor, x in zip(manifold.factors, parts, strict=True)
    ]
    return torch.cat(charted, -1).to(points.dtype)


def _stereographic(factor: Space, x: Tensor) -> Tensor:
    return x[..., 1:] / (1 + x[..., :1]).clamp_min(torch.finfo(x.dtype).eps)


def _log_at_origin(factor: Space, x: Tensor) -> Tensor:
    sine = _length(x[..., 1:])
    return x[..., 1:] * ((sine.atan2(x[..., :1]) if factor.curvature > 0 else sine.asinh()) / sine)


def _for_inner_products(manifold: Product, x: Tensor) -> tuple[Tensor, Tensor]:
    """query(x) · stored(y) is cos d on the sphere, -cosh d on the hyperboloid, or (|x|² - d²) / 2 if flat."""
    if not any(factor.curvature for factor in manifold.factors):
        offset = -x.square().sum(-1, keepdim=True) / 2
        return torch.cat([x, offset], -1), torch.cat([x, torch.ones_like(offset)], -1)
    if len(manifold.factors) > 1:
        raise InputError(
            f"no inner product ranks points by their distance on the product {manifold}: "
            "use neighbors, or train with --manifold spherical, hyperbolic or euclidean"
        )
    return x, manifold.factors[0].lower(x)


def _from_ball_tangents(v: Tensor) -> Tensor:
    """Exp₀(v) in the ball of curvature -1, which lies 2|v| from the origin."""
    length = _length(v)
    return torch.cat([(2 * length).cosh(), v * ((2 * length).sinh() / length)], -1)


def _between_ball_tangents(x: Tensor, y: Tensor) -> Tensor:
    """By the law of haversines. These points have no greatest radius, and far out a plain chord is noise."""
    a, b = _length(x), _length(y)
    across = _sinh(2 * a) * _sinh(2 * b) * (x / a - y / b).square().sum(-1, keepdim=True)
    return curved_arc(4 * _sinh(a - b).square() + across, -1)[..., 0]


def _sinh(x: Tensor) -> Tensor:
    """The last digit of torch's own depends on a number's place in the batch."""
    return (x.expm1() - (-x).expm1()) / 2


def _from_turns(turns: Tensor) -> Tensor:
    angles = 2 * torch.pi * turns
    return torch.stack([angles.cos(), angles.sin()], -1).flatten(-2)


def _length(v: Tensor) -> Tensor:
    return root(v.square().sum(-1, keepdim=True))
