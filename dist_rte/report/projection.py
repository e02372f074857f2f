"""Draw a space of any dimension in two, keeping its curvature.

Each projection is fitted to the entities, and then applied to any points. It keeps all distances of a
space that has two dimensions already.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dist_rte.formulas.curvature import root
from dist_rte.geometry import Hyperboloid, Space
from dist_rte.geometry.poincare import exp_origin, log_origin, mobius_add

Chart = Callable[[Tensor], Tensor]
_MOST_POINTS_TO_FIT = 2000


class Projection(NamedTuple):
    shape: str  # disk (Poincaré coordinates), sphere (unit vectors of three numbers) or plane
    place: Chart
    spread: float  # the entities' mean squared distance from the centre, before they are projected
    kept: float  # the share of that which the picture shows


def project(space: Space, entities: Tensor) -> Projection:
    """The disk and the plane never show two points farther apart than they are."""
    if space.curvature > 0:
        return _onto_sphere(entities)
    chart = _flat_chart(space, entities)
    plane = _onto_plane(chart, entities)
    if space.curvature == 0:
        return plane
    return plane._replace(shape="disk", place=lambda points: exp_origin(plane.place(points) / 2))


def flatten(factors: tuple[Space, ...], entities: Tensor) -> Projection:
    """A whole product on one plane."""
    widths = [space.width for space in factors]
    charts = [_flat_chart(*factor) for factor in zip(factors, entities.split(widths, -1), strict=True)]

    def chart(points: Tensor) -> Tensor:
        return torch.cat([one(part) for one, part in zip(charts, points.split(widths, -1), strict=True)], -1)

    return _onto_plane(chart, entities)


def _flat_chart(space: Space, entities: Tensor) -> Chart:
    """Vectors from the entities' centre. A sphere's are chords, since its Log tears at the antipode."""
    mean = entities.mean(0)
    if space.curvature >= 0:
        return lambda points: points - mean
    centre = Hyperboloid.to_poincare(mean / root(-space.inner(mean, mean)))
    return lambda points: 2 * log_origin(mobius_add(-centre, Hyperboloid.to_poincare(points)))


def _onto_plane(chart: Chart, entities: Tensor) -> Projection:
    axes, spread, kept = _main_axes(chart(entities), 2)
    return Projection("plane", lambda points: chart(points) @ axes, spread, kept)


def _onto_sphere(entities: Tensor) -> Projection:
    """To the nearest point of the great sphere that fits best. The first axis points at the viewer."""
    axes, _, _ = _main_axes(entities, 3)
    if entities.mean(0) @ axes[:, 0] < 0:
        axes = -axes
    # Without the mean, or a tight cluster would seem to be shown whole.
    chords = entities - entities.mean(0)
    return Projection(
        "sphere",
        lambda points: torch.nn.functional.normalize(points @ axes, dim=-1),
        *_spread_and_share(chords, axes),
    )


def _main_axes(vectors: Tensor, count: int) -> tuple[Tensor, float, float]:
    """[width, count], with zeros for the axes that the vectors lack."""
    some = vectors[:: -(-len(vectors) // _MOST_POINTS_TO_FIT)]
    axes = torch.linalg.svd(some, full_matrices=False).Vh[:count].T
    axes = torch.nn.functional.pad(axes, (0, count - axes.shape[1]))
    return axes, *_spread_and_share(vectors, axes)


def _spread_and_share(vectors: Tensor, axes: Tensor) -> tuple[float, float]:
    spread, shown = (each.square().sum(-1).mean().item() for each in (vectors, vectors @ axes))
    return spread, shown / spread if spread else 1.0
