"""The textbook formulas of the hyperboloid in 80 digits, and points far from the origin to try them on.

Only the spatial coordinates of a float64 point or vector are read. The first follows from them exactly.
"""

import math

import mpmath
import torch

from tests.fixtures.graphs import seeded

precise = mpmath.MPContext()
precise.dps = 80


def resolution(radius):
    """How far rounding its coordinates to float64 can move a point at this radius."""
    return 2.0**-52 * math.cosh(radius)


def cluster(radius, dim, count, spread=1.0, seed=0):
    """Points about `spread` from one that lies at `radius`, in a direction that no seed changes."""
    outward = torch.nn.functional.normalize(
        torch.randn(dim, generator=seeded(99), dtype=torch.float64), dim=0
    )
    noise = (
        spread * torch.randn(count, dim + 1, generator=seeded(seed), dtype=torch.float64) / (dim + 1) ** 0.5
    )
    directions = torch.nn.functional.normalize(outward + noise[:, 1:] / math.sinh(radius))
    radii = radius + noise[:, :1]
    return torch.cat([radii.cosh(), radii.sinh() * directions], 1)


def point(coordinates):
    spatial = [precise.mpf(float(value)) for value in coordinates[1:]]
    return precise.matrix([precise.sqrt(1 + precise.fdot(spatial, spatial)), *spatial])


def tangent(x, coordinates):
    spatial = [precise.mpf(float(value)) for value in coordinates[1:]]
    return precise.matrix([precise.fdot(list(x)[1:], spatial) / x[0], *spatial])


def rounded(vectors):
    return torch.tensor([[float(value) for value in vector] for vector in vectors], dtype=torch.float64)


def inner(u, v):
    return precise.fdot(u, v) - 2 * u[0] * v[0]


def norm(v):
    return precise.sqrt(abs(inner(v, v)))


def dist(x, y):
    return precise.acosh(max(-inner(x, y), 1))


def expmap(x, v):
    return precise.cosh(norm(v)) * x + precise.sinh(norm(v)) / norm(v) * v


def logmap(x, y):
    return (y + inner(x, y) * x) * (dist(x, y) / precise.sinh(dist(x, y)))


def transp(x, y, v):
    return v + inner(y, v) / (1 - inner(x, y)) * (x + y)


def distances(xs, ys):
    """All pairs' distances between the rows of two arrays."""
    ends = [point(y) for y in ys]
    return rounded([dist(start, end) for end in ends] for start in map(point, xs))
