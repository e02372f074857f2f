"""Score positive triples against their negatives, and backpropagate the loss to the transformed points.

A *chunk* is a mini-batch of triples with the same relation, and a *tile* holds WIDTH of its entities, one in
each SIMD lane. A *self-negative* corrupts a triple with its own other entity: (t, r, t) or (h, r, h).
"""

from typing import Any, NamedTuple

from dist_rte.formulas.losses import MASKED
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, lane_numbers, where
from dist_rte.kernels.simd.memory import Pointer, Tile, as_floats, load_square, transposed
from dist_rte.kernels.simd.tiles import Factors, fill, lane_of, tile_at
from dist_rte.kernels.training.chunk import ChunkLayout, TrainingScratch, negative_tiles_of, row_tile, side_of
from dist_rte.kernels.training.losses import Loss, side_loss
from dist_rte.kernels.training.prefetch import Prefetcher, prefetch_some
from dist_rte.triples import HEAD


class LoadedChunk(NamedTuple):
    """A chunk of triples whose entities are in a thread's scratch memory."""

    layout: ChunkLayout
    is_transformed: tuple[bool, bool]  # by side; if not, an entity's point is its stored row
    has_biases: bool
    entities: Pointer  # the entity id in each lane of each tile
    prefetcher: Prefetcher  # for the chunk that comes next


class _Points(NamedTuple):
    """A tile of entities after the relation transform, with their biases and the gradients of both."""

    at: Tile
    gradient: Tile
    bias: Tile
    d_bias: Tile


@inlined
def _points(chunk: LoadedChunk, factors: Factors, scratch: TrainingScratch, tile: int) -> _Points:
    """Return the transformed points, biases and gradients of the chunk's tile number `tile`."""
    row, gradient = row_tile(chunk.layout, tile), tile_at(scratch.gradients, tile)
    is_transformed = chunk.is_transformed[side_of(chunk.layout, tile)]
    at = tile_at(scratch.points, tile) if is_transformed else tile_at(scratch.rows, row)
    return _Points(at, gradient, tile_at(scratch.biases, row), gradient + factors.width)


@inlined
def _paired(metric: Any, factors: Factors, x: _Points, y: _Points, saved: Tile) -> Lanes:
    """Return, lane by lane, the dissimilarity of x and y minus both biases,
    which are zero in a model without any.
    """
    return metric.paired(factors, x.at, y.at, saved) - x.bias[0] - y.bias[0]


@inlined
def _paired_backward(
    metric: Any, factors: Factors, x: _Points, y: _Points, saved: Tile, d_out: Lanes
) -> None:
    """Add to the gradients of x, y and their biases,
    given the loss's derivative `d_out` in their dissimilarity.
    """
    metric.paired_backward(factors, x.at, y.at, saved, d_out, x.gradient, y.gradient)
    x.d_bias[0] -= d_out
    y.d_bias[0] -= d_out


@inlined
def _subtract_all_pairs_biases(x: _Points, y: _Points, out: Tile) -> None:
    """Subtract from lane i of `out[j]` the biases of entity i of x and entity j of y."""
    for j in range(WIDTH):
        out[j] -= x.bias[0] + lane_of(y.bias, 0, j)


@inlined
def _all_pairs_biases_backward(x: _Points, y: _Points, d_out: Tile) -> None:
    """Add to the biases' gradients, given in lane i of `d_out[j]` the loss's
    derivative for entity i of x and entity j of y.
    """
    d_x, d_y, d_out_by_y = x.d_bias[0], y.d_bias[0], transposed(load_square(d_out))
    for j in range(WIDTH):
        d_x -= d_out[j]
    for derivative in d_out_by_y:
        d_y -= derivative
    x.d_bias[0], y.d_bias[0] = d_x, d_y


@routine
def contrast(
    metric: Any,
    factors: Factors,
    loss: Loss,
    margins: tuple[Lanes, Lanes],
    chunk: LoadedChunk,
    tile: int,
    scratch: TrainingScratch,
) -> Lanes:
    """Return the loss of each triple in the chunk's tile number `tile`, summed over both corrupted sides.

    The gradients of all transformed points and biases that take part are added to `scratch.gradients`.
    `margins` has each triple's margin by corrupted side.
    """
    layout = chunk.layout
    saved, self_saved = tile_at(scratch.paired_saved, 0), tile_at(scratch.paired_saved, 1)
    head_tile, tail_tile = tile, layout.triple_tiles + tile
    heads, tails = _points(chunk, factors, scratch, head_tile), _points(chunk, factors, scratch, tail_tile)
    positive = _paired(metric, factors, heads, tails, saved)
    weight = where(lane_numbers() < layout.size - tile * WIDTH, 1, 0)
    # The self-negative's dissimilarity goes in `distances[-1]`, just before those of the drawn negatives.
    distances = scratch.distances.start + 1
    total = d_positive = full_like(positive, 0)

    for side in range(2):
        # The anchors are the entities on the side that is not corrupted.
        anchors, anchor_tile = (tails, tail_tile) if side == HEAD else (heads, head_tile)
        count = layout.negatives[side]
        if count == 0:
            continue
        groups = negative_tiles_of(layout, side)
        first = layout.negative_tile[side] + (0 if layout.shared else tile)
        step = 1 if layout.shared else layout.triple_tiles

        for group in range(groups):
            prefetch_some(chunk.prefetcher)
            others = _points(chunk, factors, scratch, first + group * step)
            negative_saved = tile_at(scratch.negative_saved, group)
            if layout.shared:
                metric.all_pairs(factors, anchors.at, others.at, negative_saved, distances + group * WIDTH)
                if chunk.has_biases:
                    _subtract_all_pairs_biases(anchors, others, distances + group * WIDTH)
            else:
                distances[group] = _paired(metric, factors, anchors, others, negative_saved)
        for j in range(count):
            distances[j] += tile_at(scratch.corrections, side)[j * layout.triple_tiles + tile]
        self_negatives = _points(chunk, factors, scratch, layout.tiles + anchor_tile)
        if layout.self_negatives:
            distances[-1] = _paired(metric, factors, anchors, self_negatives, self_saved)
            distances[-1] += tile_at(scratch.corrections, side)[count * layout.triple_tiles + tile]
            _mask_self_loops(chunk, tile, distances + -1)

        side_total, side_d_positive = side_loss(
            loss,
            margins[side],
            positive,
            distances + -layout.self_negatives,
            count + layout.self_negatives,
            weight,
        )
        total += side_total
        d_positive += side_d_positive

        if layout.self_negatives:
            _paired_backward(metric, factors, anchors, self_negatives, self_saved, distances[-1])
        # The loss has replaced the dissimilarities by their derivatives. Lanes of padding get zero.
        fill(distances + count, -count % WIDTH if layout.shared else 0, 0.0)
        for group in range(groups):
            others = _points(chunk, factors, scratch, first + group * step)
            negative_saved = tile_at(scratch.negative_saved, group)
            if layout.shared:
                d_out = distances + group * WIDTH
                if chunk.has_biases:
                    _all_pairs_biases_backward(anchors, others, d_out)
                metric.all_pairs_backward(
                    factors, anchors.at, others.at, negative_saved, d_out, anchors.gradient, others.gradient
                )
            else:
                _paired_backward(metric, factors, anchors, others, negative_saved, distances[group])

    _paired_backward(metric, factors, heads, tails, saved, d_positive)
    return total


@inlined
def _mask_self_loops(chunk: LoadedChunk, tile: int, distances: Tile) -> None:
    """Mask the self-negative of each triple in this tile whose head is its tail,
    because it is that very triple.
    """
    heads = chunk.entities + tile * WIDTH
    for lane in range(WIDTH):
        if heads[lane] == heads[lane + chunk.layout.triple_tiles * WIDTH]:
            as_floats(distances)[lane] += MASKED
