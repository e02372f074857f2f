"""The same manifolds in geoopt, and points and vectors to try them on."""

import geoopt
import torch

from tests.fixtures.graphs import seeded

_SPACES = {"E": lambda: geoopt.Euclidean(1), "S": geoopt.SphereExact, "H": geoopt.Lorentz}


def in_geoopt(manifold):
    return geoopt.ProductManifold(*((_SPACES[f.letter](), f.width) for f in manifold.factors)).double()


def points(manifold, seed, count=50):
    return manifold.projx(manifold.random(count, 1.5, seeded(seed)).double())


def vectors(manifold, seed, count=50):
    return 0.4 * torch.randn(count, manifold.width, generator=seeded(seed), dtype=torch.float64)
