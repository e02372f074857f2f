"""Manifolds in ambient coordinates, in torch, with geoopt's vocabulary."""

from dist_rte.geometry.ball import Ball
from dist_rte.geometry.euclidean import Euclidean
from dist_rte.geometry.hyperboloid import Hyperboloid
from dist_rte.geometry.product import Product
from dist_rte.geometry.signature import parse_manifold
from dist_rte.geometry.space import Space
from dist_rte.geometry.sphere import Sphere

__all__ = ["Ball", "Euclidean", "Hyperboloid", "Product", "Space", "Sphere", "parse_manifold"]
