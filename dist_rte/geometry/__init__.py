"""Manifolds in ambient coordinates, in torch, with geoopt's method names."""

from dist_rte.geometry.product import Product, parse_manifold
from dist_rte.geometry.spaces import Ball, Euclidean, FarHyperboloid, Hyperboloid, Space, Sphere

__all__ = [
    "Ball",
    "Euclidean",
    "FarHyperboloid",
    "Hyperboloid",
    "Product",
    "Space",
    "Sphere",
    "parse_manifold",
]
