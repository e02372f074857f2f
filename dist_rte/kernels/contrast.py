"""The loss of a tile of triples against their negatives, and its gradient in the launched points."""

from typing import Any, NamedTuple

from dist_rte.formulas.losses import HIDDEN
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.lanes import WIDTH, Lanes, lane_numbers, splat, where
from dist_rte.kernels.lookahead import Lookahead, fetch_some
from dist_rte.kernels.losses import Loss, side_loss
from dist_rte.kernels.memory import Pointer, Tile, as_floats, load_square, transposed
from dist_rte.kernels.scratch import Scratch
from dist_rte.kernels.slots import Layout, groups_of, row_tile, side_of
from dist_rte.kernels.tiles import Factors, fill, lane_of, tile_at


class Chunk(NamedTuple):
    """A chunk whose entities are gathered and launched."""

    layout: Layout
    is_moved: tuple[bool, bool]  # by side. A point that does not move is its row.
    has_biases: bool
    entities: Pointer  # by slot
    ahead: Lookahead


class Points(NamedTuple):
    """A tile of launched entities."""

    at: Tile
    gradient: Tile
    bias: Tile
    d_bias: Tile


@inlined
def _points(chunk: Chunk, factors: Factors, scratch: Scratch, tile: int) -> Points:
    row, gradient = row_tile(chunk.layout, tile), tile_at(scratch.gradients, tile)
    is_moved = chunk.is_moved[side_of(chunk.layout, tile)]
    at = tile_at(scratch.points, tile) if is_moved else tile_at(scratch.rows, row)
    return Points(at, gradient, tile_at(scratch.biases, row), gradient + factors.width)


@inlined
def _paired(metric: Any, factors: Factors, x: Points, y: Points, memo: Tile) -> Lanes:
    """A model without biases has zeros for them."""
    return metric.paired(factors, x.at, y.at, memo) - x.bias[0] - y.bias[0]


@inlined
def _paired_back(metric: Any, factors: Factors, x: Points, y: Points, memo: Tile, slope: Lanes) -> None:
    metric.paired_back(factors, x.at, y.at, memo, slope, x.gradient, y.gradient)
    x.d_bias[0] -= slope
    y.d_bias[0] -= slope


@inlined
def _add_crossed_biases(x: Points, y: Points, out: Tile) -> None:
    for j in range(WIDTH):
        out[j] -= x.bias[0] + lane_of(y.bias, 0, j)


@inlined
def _crossed_biases_back(x: Points, y: Points, slopes: Tile) -> None:
    d_x, d_y, by_y = x.d_bias[0], y.d_bias[0], transposed(load_square(slopes))
    for j in range(WIDTH):
        d_x -= slopes[j]
    for slope in by_y:
        d_y -= slope
    x.d_bias[0], y.d_bias[0] = d_x, d_y


@routine
def contrast(
    metric: Any,
    factors: Factors,
    loss: Loss,
    margins: tuple[Lanes, Lanes],
    chunk: Chunk,
    tile: int,
    scratch: Scratch,
) -> Lanes:
    layout, memo, own_memo = chunk.layout, tile_at(scratch.paired_memos, 0), tile_at(scratch.paired_memos, 1)
    tiles = tile, layout.height + tile
    ends = _points(chunk, factors, scratch, tiles[0]), _points(chunk, factors, scratch, tiles[1])
    positive = _paired(metric, factors, ends[0], ends[1], memo)
    weight = where(lane_numbers() < layout.size - tile * WIDTH, 1, 0)
    # The own negative's distance comes just before the others.
    distances, total, positive_slope = scratch.distances.start + 1, splat(0), splat(0)

    for side in range(2):
        count, anchors = layout.negatives[side], ends[1 - side]
        if count == 0:
            continue
        groups = groups_of(layout, side)
        first = layout.negative_tile[side] + (0 if layout.shared else tile)
        step = 1 if layout.shared else layout.height

        for group in range(groups):
            fetch_some(chunk.ahead)
            others = _points(chunk, factors, scratch, first + group * step)
            note = tile_at(scratch.negative_memos, group)
            if layout.shared:
                metric.crossed(factors, anchors.at, others.at, note, distances + group * WIDTH)
                if chunk.has_biases:
                    _add_crossed_biases(anchors, others, distances + group * WIDTH)
            else:
                distances[group] = _paired(metric, factors, anchors, others, note)
        for j in range(count):
            distances[j] += tile_at(scratch.handicaps, side)[j * layout.height + tile]
        themselves = _points(chunk, factors, scratch, layout.tiles + tiles[1 - side])
        if layout.own:
            distances[-1] = _paired(metric, factors, anchors, themselves, own_memo)
            distances[-1] += tile_at(scratch.handicaps, side)[count * layout.height + tile]
            _hide_loops(chunk, tile, distances + -1)

        side_total, slope = side_loss(
            loss, margins[side], positive, distances + -layout.own, count + layout.own, weight
        )
        total += side_total
        positive_slope += slope

        if layout.own:
            _paired_back(metric, factors, anchors, themselves, own_memo, distances[-1])
        fill(distances + count, -count % WIDTH if layout.shared else 0, 0.0)
        for group in range(groups):
            others = _points(chunk, factors, scratch, first + group * step)
            note = tile_at(scratch.negative_memos, group)
            if layout.shared:
                slopes = distances + group * WIDTH
                if chunk.has_biases:
                    _crossed_biases_back(anchors, others, slopes)
                metric.crossed_back(
                    factors, anchors.at, others.at, note, slopes, anchors.gradient, others.gradient
                )
            else:
                _paired_back(metric, factors, anchors, others, note, distances[group])

    _paired_back(metric, factors, ends[0], ends[1], memo, positive_slope)
    return total


@inlined
def _hide_loops(chunk: Chunk, tile: int, distances: Tile) -> None:
    """The own negative of a triple whose head is its tail is that very triple."""
    heads = chunk.entities + tile * WIDTH
    for lane in range(WIDTH):
        if heads[lane] == heads[lane + chunk.layout.height * WIDTH]:
            as_floats(distances)[lane] += HIDDEN
