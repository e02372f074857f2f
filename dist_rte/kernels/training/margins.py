"""Kernels for the adaptive margins of TransA and hTransA, whose formulas are in docs/models.md.

A margin mixes an entity term, M_ent, from the distances to an entity's neighbours, with a relation term,
M_rel, from the norms of its relations. An entity has a *summary* of SUMMARY_WIDTH floats as a head, and
another as a tail. A summary is M_ent, and then the id plus one of each of the entity's relations on that
side, ended by a zero. A *tile* holds WIDTH points, one in each SIMD lane.
"""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.geometry import inner_products, to_heading
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.metrics import arc_over_sine_at, geodesic_distance, paired_saved_size
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, splat, where
from dist_rte.kernels.simd.memory import Tile, address, allocate_lanes, as_floats, as_tile, load_some
from dist_rte.kernels.simd.tiles import (
    BlockTable,
    Factors,
    broadcast_row,
    factor_at,
    factors_of,
    fill,
    gather,
    lane_of,
    tiles_for,
)
from dist_rte.plan import Plan
from dist_rte.triples import entity_on

SUMMARY_WIDTH = 16
MOST_NEIGHBOURS = 32  # on each side of an entity; one with more keeps a sample
# -log cos α is infinite at 90°, so the cosine is clamped to at least this.
LEAST_COSINE = 0.01

_TILES = MOST_NEIGHBOURS // WIDTH
_NONE = 1e30  # the minimum of no values


class Neighbourhoods(NamedTuple):
    """Some entities, each with its neighbours on one side of its triples, in compressed sparse row form.

    The arrays that have an entry for each neighbour end in WIDTH entries of padding.
    """

    centres: np.ndarray  # each neighbourhood's entity, as a row of the table of points
    bounds: np.ndarray  # neighbourhood n is `neighbours[bounds[n] : bounds[n + 1]]`
    neighbours: np.ndarray  # rows of the table of points, grouped by relation within a neighbourhood
    relations: np.ndarray  # for each neighbour, the id of its relation, as a float
    angle_weights: np.ndarray  # for each neighbour, λ if its relation is hierarchical, and otherwise 0


def scratch_for(points: BlockTable) -> np.ndarray:
    """Return the scratch memory that `entity_margins` needs for points of this table."""
    stride = WIDTH * tiles_for(points.rows.shape[1])
    return allocate_lanes(
        (_TILES + 1) * stride + 2 * _TILES + 2 * WIDTH + paired_saved_size(len(points.factors)),
        points.rows.dtype,
    )


@kernel
def entity_margins(
    metric: Any,
    points: BlockTable,
    neighbourhoods: Neighbourhoods,
    by_log_cosine: bool,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write to `out` the entity term of the adaptive margin, M_ent, of each neighbourhood.

    For each of the entity's relations, take the least gap |d(e, t') - d(e, t)| + λ·φ(angle) between a
    neighbour t by that relation and a neighbour t' by another. M_ent is the mean of these. φ is -log cos if
    `by_log_cosine`, and otherwise 1 - cos.
    """
    factors, width = factors_of(points), points.rows.shape[1]
    stride, centre = WIDTH * tiles_for(width), as_tile(address(scratch))
    directions = centre + stride
    distances = directions + _TILES * stride
    least, cosines = distances + _TILES, distances + 2 * _TILES
    spare, saved = cosines + WIDTH, cosines + 2 * WIDTH
    for index in range(len(neighbourhoods.centres)):
        start = neighbourhoods.bounds[index]
        count = neighbourhoods.bounds[index + 1] - start
        broadcast_row(centre, points.rows, neighbourhoods.centres[index])
        for tile in range(tiles_for(count)):
            gather(
                directions + tile * stride,
                points.rows,
                width,
                address(neighbourhoods.neighbours) + (start + tile * WIDTH),
            )
            distances[tile] = metric.paired(factors, centre, directions + tile * stride, saved)
            _to_unit_directions(factors, centre, directions + tile * stride, saved)

        for tile in range(tiles_for(count)):
            relation = load_some(address(neighbourhoods.relations) + (start + tile * WIDTH), WIDTH)
            weight = load_some(address(neighbourhoods.angle_weights) + (start + tile * WIDTH), WIDTH)
            least[tile] = splat(_NONE)
            for other in range(count):
                if other % WIDTH == 0:
                    _cosines(
                        factors,
                        directions + tile * stride,
                        directions + other // WIDTH * stride,
                        spare,
                        cosines,
                    )
                gap = (distances[tile] - as_floats(distances)[other]).abs()
                gap += weight * _angle_penalty(cosines[other % WIDTH], by_log_cosine)
                is_other_relation = (relation - neighbourhoods.relations[start + other]).abs() > 0
                least[tile] = where(is_other_relation, least[tile].clamp_max(gap), least[tile])
        out[index] = _mean_of_least(least, neighbourhoods.relations[start : start + count])


@routine
def _to_unit_directions(factors: Factors, centre: Tile, points: Tile, saved: Tile) -> None:
    """Replace each point by the unit tangent vector at `centre` that points to it,
    or by zero if it is at the centre.
    """
    inverse = 1 / geodesic_distance(factors, centre, points, saved)
    for index in range(factors.size):
        to_heading(factor_at(factors, index), centre, points, saved[arc_over_sine_at(index)] * inverse)


@routine
def _cosines(factors: Factors, x: Tile, y: Tile, spare: Tile, out: Tile) -> None:
    """Set lane i of `out[j]` to the cosine of the angle between unit tangent vector i
    of x and unit tangent vector j of y.
    """
    fill(out, WIDTH, 0.0)
    for index in range(factors.size):
        inner_products(factor_at(factors, index), x, y, spare)
        for j in range(WIDTH):
            out[j] += spare[j]


@inlined
def _angle_penalty(cosine: Lanes, by_log_cosine: bool) -> Lanes:
    """Return hTransA's penalty on an angle, from its cosine: -log cos if `by_log_cosine`,
    and otherwise 1 - cos.
    """
    cosine = cosine.clamp_max(1)
    return (1 / cosine.clamp_min(LEAST_COSINE) - 1).log1p() if by_log_cosine else 1 - cosine


@inlined
def _mean_of_least(least: Tile, relations: np.ndarray) -> float:
    """Return the mean over relations of the minimum of `least` among each relation's neighbours.

    `least` has one float for each neighbour, and `relations` has their relations, with equal ones together.
    """
    total, runs, smallest = 0.0, 0, _NONE
    for index in range(len(relations)):
        smallest = min(smallest, lane_of(least, 0, index))
        if index + 1 == len(relations) or relations[index + 1] != relations[index]:
            total, runs, smallest = total + smallest, runs + 1, _NONE
    return total / runs


@kernel
def triple_margins(
    plan: Plan,
    summaries: np.ndarray,
    norms: np.ndarray,
    directions: int,
    mix: float,
    floor: float,
    out: np.ndarray,
) -> None:
    """Set `out[side, i]` to the adaptive margin of the plan's triple i when that side is corrupted.

    It is max(floor, mix · M_ent + (1 - mix) · M_rel), for the entity on the other side. M_rel is the least
    amount by which the norm of another of that entity's relations exceeds the norm of the triple's relation,
    or 0 if none does.

    `norms` has a norm for each relation row. With reciprocal relations, `directions` is 2, and an inverse
    relation is compared with other inverses.
    """
    for chunk in plan.chunks:
        start, stop, for_head = chunk.start, chunk.stop, chunk.head_negatives
        relation, is_inverse = divmod(plan.triples[start].relation, directions)
        for side in range(0 if for_head > 0 else 1, 2 if for_head < plan.per_positive else 1):
            # The entity that stays is on the other side, and an inverse swaps the sides of the data.
            other_side, side_in_data = 1 - side, int(side == is_inverse)
            for index in range(start, stop):
                anchor = np.int64(entity_on(plan.triples[index], other_side))
                summary = address(summaries) + (2 * anchor + side_in_data) * SUMMARY_WIDTH
                nearest = _NONE
                for slot in range(1, SUMMARY_WIDTH):
                    other = int(summary[slot]) - 1
                    if other < 0:
                        break
                    excess = norms[other * directions + is_inverse] - norms[plan.triples[start].relation]
                    nearest = min(nearest, excess if excess >= 0 and other != relation else _NONE)
                out[side, index] = max(
                    floor, mix * summary[0] + (1 - mix) * (nearest if nearest < _NONE else 0)
                )
