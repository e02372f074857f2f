"""The adaptive margins of TransA and hTransA. docs/models.md has the formulas.

A *summary* is what one side of one entity contributes: its M_ent, and then the ids of its relations plus
one, ended by a zero. An entity's row holds its summary as a head and then as a tail.
"""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH, Lanes, splat, where
from dist_rte.kernels.memory import Tile, address, allocate_lanes, as_floats, as_tile, load_some
from dist_rte.kernels.metrics import geodesic_distance, inner_products, paired_memo_size
from dist_rte.kernels.plan import Plan
from dist_rte.kernels.tiles import (
    Factors,
    Table,
    blend,
    factor_at,
    factors_of,
    fill,
    gather,
    inner,
    lane_of,
    spread,
    tiles_for,
)

SUMMARY_WIDTH = 16
MOST_NEIGHBOURS = 32
# -log cos α has no value at 90°, so it stops growing just before.
LEAST_COSINE = 0.01

_TILES = MOST_NEIGHBOURS // WIDTH
_NO_PAIR = 1e30


class Neighbourhoods(NamedTuple):
    """Each is an entity on one side of its triples. The arrays by neighbour end in WIDTH spare entries."""

    centres: np.ndarray  # rows of the table
    bounds: np.ndarray  # neighbourhood n has the neighbours from entry n up to entry n + 1
    neighbours: np.ndarray  # rows of the table, grouped by relation
    relations: np.ndarray  # by neighbour, as floats
    angle_weights: np.ndarray  # by neighbour: λ if its relation is hierarchical, and else zero


def scratch_for(points: Table) -> np.ndarray:
    stride = WIDTH * tiles_for(points.rows.shape[1])
    return allocate_lanes(
        (_TILES + 1) * stride + 2 * _TILES + 2 * WIDTH + paired_memo_size(len(points.factors))
    )


@kernel
def entity_margins(
    metric: Any,
    points: Table,
    hoods: Neighbourhoods,
    by_log_cosine: bool,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """M_ent of each neighbourhood."""
    factors, table, width = factors_of(points), address(points.rows), points.rows.shape[1]
    stride, centre = WIDTH * tiles_for(width), as_tile(address(scratch))
    directions = centre + stride
    distances = directions + _TILES * stride
    least, cosines = distances + _TILES, distances + 2 * _TILES
    spare, memo = cosines + WIDTH, cosines + 2 * WIDTH
    for hood in range(len(hoods.centres)):
        start, count = hoods.bounds[hood], hoods.bounds[hood + 1] - hoods.bounds[hood]
        spread(centre, table + hoods.centres[hood] * width, width)
        for tile in range(tiles_for(count)):
            gather(
                directions + tile * stride,
                table,
                width,
                width,
                address(hoods.neighbours) + (start + tile * WIDTH),
            )
            distances[tile] = metric.paired(factors, centre, directions + tile * stride, memo)
            _turn_into_directions(factors, centre, directions + tile * stride, memo)

        for tile in range(tiles_for(count)):
            relation = load_some(address(hoods.relations) + (start + tile * WIDTH), WIDTH)
            weight = load_some(address(hoods.angle_weights) + (start + tile * WIDTH), WIDTH)
            least[tile] = splat(_NO_PAIR)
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
                is_rival = (relation - hoods.relations[start + other]).abs() > 0
                least[tile] = where(is_rival, least[tile].clamp_max(gap), least[tile])
        out[hood] = _mean_of_least(least, hoods.relations[start : start + count])


@routine
def _turn_into_directions(factors: Factors, centre: Tile, points: Tile, memo: Tile) -> None:
    """Log_centre of each point, over its length. A point at the centre has the direction zero."""
    inverse = 1 / geodesic_distance(factors, centre, points, memo)
    for index in range(factors.size):
        factor, scale = factor_at(factors, index), memo[2 * index + 2] * inverse
        blend(points, splat(1), points, splat(-1), centre, factor)
        blend(
            points, scale, points, -factor.curvature * scale * inner(centre, points, factor), centre, factor
        )


@routine
def _cosines(factors: Factors, x: Tile, y: Tile, spare: Tile, out: Tile) -> None:
    fill(out, WIDTH, 0.0)
    for index in range(factors.size):
        inner_products(x, y, factor_at(factors, index), spare)
        for j in range(WIDTH):
            out[j] += spare[j]


@inlined
def _angle_penalty(cosine: Lanes, by_log_cosine: bool) -> Lanes:
    cosine = cosine.clamp_max(1)
    return (1 / cosine.clamp_min(LEAST_COSINE) - 1).log1p() if by_log_cosine else 1 - cosine


@inlined
def _mean_of_least(least: Tile, relations: np.ndarray) -> float:
    """The mean over the relations of the least gap among each one's neighbours."""
    total, runs, smallest = 0.0, 0, _NO_PAIR
    for index in range(len(relations)):
        smallest = min(smallest, lane_of(least, 0, index))
        if index + 1 == len(relations) or relations[index + 1] != relations[index]:
            total, runs, smallest = total + smallest, runs + 1, _NO_PAIR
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
    """out[side, i] is the margin when that side of triple i is corrupted: that of the entity which stays.

    `norms` is by relation row. An inverse's head is a tail in the data, and it competes with inverses.
    """
    for chunk in range(len(plan.chunks)):
        start, stop, for_head = plan.chunks[chunk, 0], plan.chunks[chunk, 1], plan.chunks[chunk, 2]
        relation, is_inverse = divmod(plan.triples[start, 1], directions)
        for side in range(0 if for_head > 0 else 1, 2 if for_head < plan.per_positive else 1):
            for index in range(start, stop):
                anchor = np.int64(plan.triples[index, 2 - 2 * side])
                summary = address(summaries) + (2 * anchor + (side == is_inverse)) * SUMMARY_WIDTH
                nearest = _NO_PAIR
                for slot in range(1, SUMMARY_WIDTH):
                    other = int(summary[slot]) - 1
                    if other < 0:
                        break
                    excess = norms[other * directions + is_inverse] - norms[plan.triples[start, 1]]
                    nearest = min(nearest, excess if excess >= 0 and other != relation else _NO_PAIR)
                out[side, index] = max(
                    floor, mix * summary[0] + (1 - mix) * (nearest if nearest < _NO_PAIR else 0)
                )
