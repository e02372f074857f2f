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
    """A map from a space to a picture, with how much of the entities' spread the picture keeps."""

    shape: str  # disk (Poincaré coordinates), sphere (unit vectors of three numbers) or plane
    place: Chart  # maps points of the space to their coordinates in the picture
    spread: float  # the entities' mean squared distance from the centre, before they are projected
    kept: float  # the share of that which the picture shows


def project(space: Space, entities: Tensor) -> Projection:
    """Return the projection of one factor that fits these entities best: onto a disk, a sphere or a plane.

    The disk and the plane never show two points farther apart than they are.
    """
    if space.curvature > 0:
        return _onto_sphere(entities)
    chart = _flat_chart(space, entities)
    plane = _onto_plane(chart, entities)
    if space.curvature == 0:
        return plane
    return plane._replace(shape="disk", place=lambda points: exp_origin(plane.place(points) / 2))


def flatten(factors: tuple[Space, ...], entities: Tensor) -> Projection:
    """Return the projection of a whole product manifold onto the one plane that fits the entities best."""
    widths = [space.width for space in factors]
    charts = [_flat_chart(*factor) for factor in zip(factors, entities.split(widths, -1), strict=True)]

    def chart(points: Tensor) -> Tensor:
        return torch.cat([one(part) for one, part in zip(charts, points.split(widths, -1), strict=True)], -1)

    return _onto_plane(chart, entities)


def _flat_chart(space: Space, entities: Tensor) -> Chart:
    """Return a function that maps points to vectors from the entities' centre.

    On a hyperboloid it is the logarithmic map. On a sphere it gives chords, since the logarithmic map is not
    continuous at the antipode.
    """
    mean = entities.mean(0)
    if space.curvature >= 0:
        return lambda points: points - mean
    centre = Hyperboloid.to_poincare(mean / root(-space.inner(mean, mean)))
    return lambda points: 2 * log_origin(mobius_add(-centre, Hyperboloid.to_poincare(points)))


def _onto_plane(chart: Chart, entities: Tensor) -> Projection:
    """Return the projection onto the two principal axes of the entities' vectors under `chart`."""
    axes, spread, kept = _main_axes(chart(entities), 2)
    return Projection("plane", lambda points: chart(points) @ axes, spread, kept)


def _onto_sphere(entities: Tensor) -> Projection:
    """Return the projection onto the great 2-sphere that fits best, with the entities facing the viewer."""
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
    """Return the first `count` principal axes, [width, count], the vectors' spread, and the share kept.

    The spread is their mean squared length. Axes beyond the vectors' own number of dimensions are zero.
    """
    some = vectors[:: -(-len(vectors) // _MOST_POINTS_TO_FIT)]
    axes = torch.linalg.svd(some, full_matrices=False).Vh[:count].T
    axes = torch.nn.functional.pad(axes, (0, count - axes.shape[1]))
    return axes, *_spread_and_share(vectors, axes)


def _spread_and_share(vectors: Tensor, axes: Tensor) -> tuple[float, float]:
    """Return the vectors' mean squared length, and the share of it that lies along these axes."""
    spread, shown = (each.square().sum(-1).mean().item() for each in (vectors, vectors @ axes))
    return spread, shown / spread if spread else 1.0
