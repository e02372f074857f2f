"""The space in which a model's entities lie, and the coordinates in which users may have them."""

import math
from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.formulas.curvature import root
from dist_rte.geometry import FarHyperboloid, Product, Space
from dist_rte.models import Model

Coordinates: TypeAlias = Literal["ambient", "poincare", "tangent", "inner-product"]

# A float64 inner product on the hyperboloid errs by about 1e-16 cosh²(radius), which is 0.002 at this radius.
_INNER_PRODUCT_RADIUS = 16


class EntitySpace:
    """The manifold on which a model's entities lie, as the model declares it.

    `points` maps stored embeddings to ambient coordinates on `manifold`. `dist` returns the distance between
    two tensors of stored embeddings.
    """

    def __init__(self, model: Model) -> None:
        self.manifold, self.points, self.dist = model.entity_geometry()

    def convert(self, embeddings: Tensor, coordinates: Coordinates) -> dict[str, Tensor]:
        """Return stored embeddings in other coordinates, as the column `embedding`.

        For inner-product coordinates there is also `query`, whose inner products with `embedding` are
        greatest for the nearest neighbours.
        """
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
    """Return points in Poincaré or tangent coordinates around x₀ = 1: one number fewer per curved factor."""
    chart = {"poincare": _stereographic, "tangent": _log_at_origin}[coordinates]
    parts = points.double().split([factor.width for factor in manifold.factors], -1)
    charted = [
        chart(factor, factor.projx(x) if factor.curvature > 0 else x) if factor.curvature else x
        for factor, x in zip(manifold.factors, parts, strict=True)
    ]
    return torch.cat(charted, -1).to(points.dtype)


def _stereographic(factor: Space, x: Tensor) -> Tensor:
    """Return the stereographic projection from x₀ = -1, which maps a hyperboloid to the Poincaré ball."""
    return x[..., 1:] / (1 + x[..., :1]).clamp_min(torch.finfo(x.dtype).eps)


def _log_at_origin(factor: Space, x: Tensor) -> Tensor:
    """Return the logarithmic map at x₀ = 1: the tangent vector whose length is the distance to `x`."""
    sine = _length(x[..., 1:])
    return x[..., 1:] * ((sine.atan2(x[..., :1]) if factor.curvature > 0 else sine.asinh()) / sine)


def _for_inner_products(manifold: Product, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return (stored, query) vectors for points `x`, whose inner products fall as distance d grows.

    query(x) · stored(y) is cos d on the sphere, -cosh d on the hyperboloid, and (|x|² - d²) / 2 in flat
    space. A product with a curved factor has no such vectors, and raises InputError. So do points that lie
    too far from the origin for an inner product to tell their neighbours apart.
    """
    if not any(factor.curvature for factor in manifold.factors):
        offset = -x.square().sum(-1, keepdim=True) / 2
        return torch.cat([x, offset], -1), torch.cat([x, torch.ones_like(offset)], -1)
    if len(manifold.factors) > 1:
        raise InputError(
            f"no inner product ranks points by their distance on the product {manifold}: "
            "use neighbors, or train with --manifold spherical, hyperbolic or euclidean"
        )
    if (
        isinstance(manifold.factors[0], FarHyperboloid)
        and (x[..., 0] > math.cosh(_INNER_PRODUCT_RADIUS)).any()
    ):
        raise InputError(
            f"inner products cannot rank this run's points beyond radius {_INNER_PRODUCT_RADIUS}: "
            f"use neighbors or ambient coordinates, or train with --max-radius {_INNER_PRODUCT_RADIUS - 1}"
        )
    return x, manifold.factors[0].lower(x)


def _length(v: Tensor) -> Tensor:
    """Return the Euclidean length of each vector, [..., 1], kept above zero so that it can divide."""
    return root(v.square().sum(-1, keepdim=True))
