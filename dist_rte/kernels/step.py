"""The fused step: gather, launch, score, loss, gradient and update, on a chunk that stays in cache.

Threads share the tables without locks. When two hold the same row at once, the later write wins.
"""

from typing import Any

import numpy as np

from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH, Lanes, lane_numbers, splat, sum_across, where
from dist_rte.kernels.losses import Loss, side_loss
from dist_rte.kernels.memory import (
    address,
    as_floats,
    load_some,
    take_ticket,
)
from dist_rte.kernels.optimizers import Optimizer, update
from dist_rte.kernels.sampling import Plan
from dist_rte.kernels.scratch import Scratch, Tiles, as_tiles, tile_at
from dist_rte.kernels.slots import (
    UNUSED,
    Layout,
    Slots,
    assign_slots,
    hide_true_negatives,
    layout_of,
    side_of,
)
from dist_rte.kernels.tiles import Factors, Table, factors_of, fill, gather, scatter, spread, tiles_for


@kernel
def train_chunks(
    launcher: Any,
    metric: Any,
    space: np.ndarray,
    entities: Table,
    relations: tuple[Table, ...],
    plan: Plan,
    margins: np.ndarray,
    loss: Loss,
    optimizer: Optimizer,
    relations_learn: bool,
    frozen: tuple[np.ndarray, np.ndarray],
    memory: Scratch,
    slots: Slots,
    next_chunk: np.ndarray,
) -> float:
    """Take chunks from a counter that threads share, until none is left. Return the summed loss.

    `margins` is [corrupted side, triple], or has no columns if all triples have the loss's own.
    """
    scratch = as_tiles(memory)
    factors = factors_of(Table(entities.rows, space))
    table = address(entities.rows)
    columns = entities.rows.shape[1]
    relation, stride, total = scratch.relation.start, scratch.relation.stride, 0.0
    chunk = take_ticket(address(next_chunk))
    while chunk < len(plan.chunks):
        layout, relation_id = layout_of(plan, chunk), plan.triples[plan.chunks[chunk, 0], 1]
        assign_slots(plan, chunk, layout, slots)
        _load_relation(relations, relation_id, scratch)
        moves = launcher.moves(0, relation), launcher.moves(1, relation)

        for tile in range(layout.tiles):
            row = tile_at(scratch.rows, tile)
            gather(row, table, columns, columns, address(slots.reads) + tile * WIDTH)
            fill(tile_at(scratch.gradients, tile), factors.width, 0.0)
            if moves[side_of(layout, tile)]:
                memo = tile_at(scratch.launch_memos, tile)
                launcher.launch(factors, relation, stride, row, memo, tile_at(scratch.points, tile))

        for side in range(2):
            hide_true_negatives(layout, slots, side, tile_at(scratch.hidden, side))
        points = scratch.points if moves[0] else scratch.rows, scratch.points if moves[1] else scratch.rows
        for tile in range(layout.height):
            margin = _margins_from(margins, plan.chunks[chunk, 0] + tile * WIDTH, loss)
            total += sum_across(_contrast(metric, factors, loss, margin, layout, tile, points, scratch))

        for tile in range(layout.tiles):
            if moves[side_of(layout, tile)]:
                row = tile_at(scratch.rows, tile)
                memo = tile_at(scratch.launch_memos, tile)
                gradient = tile_at(scratch.gradients, tile)
                launcher.launch_back(
                    factors, relation, stride, row, memo, gradient, scratch.relation_gradient.start
                )
        for slot in range(layout.tiles * WIDTH * (len(frozen[0]) > 0)):
            if frozen[0][slots.reads[slot], 0]:
                slots.writes[slot] = UNUSED
        _update_entities(optimizer, entities, layout, slots, scratch)
        if relations_learn and not (len(frozen[1]) and frozen[1][relation_id, 0]):
            _update_relation(optimizer, relations, relation_id, slots, scratch)
        chunk = take_ticket(address(next_chunk))
    return total


@inlined
def _margins_from(margins: np.ndarray, start: int, loss: Loss) -> tuple[Lanes, Lanes]:
    count = margins.shape[1]
    if count == 0:
        return splat(loss.margin), splat(loss.margin)
    first = address(margins) + start
    return load_some(first, count - start), load_some(first + count, count - start)


@routine
def _contrast(
    metric: Any,
    factors: Factors,
    loss: Loss,
    margins: tuple[Lanes, Lanes],
    layout: Layout,
    tile: int,
    points: tuple[Tiles, Tiles],
    scratch: Scratch,
) -> Lanes:
    """The loss of one tile of triples against their negatives. Its gradients are added to the points'."""
    tiles = tile, layout.height + tile
    heads, tails, memo = (
        tile_at(points[0], tiles[0]),
        tile_at(points[1], tiles[1]),
        scratch.positive_memo.start,
    )
    positive = metric.paired(factors, heads, tails, memo)
    weight = where(lane_numbers() < layout.size - tile * WIDTH, 1, 0)
    distances, total, positive_slope = scratch.distances.start, splat(0), splat(0)

    for side in range(2):
        count = layout.negatives[side]
        if count == 0:
            continue
        anchors, d_anchors = (
            tile_at(points[1 - side], tiles[1 - side]),
            tile_at(scratch.gradients, tiles[1 - side]),
        )
        groups = tiles_for(count) if layout.shared else count
        first = layout.negative_tile[side] + (0 if layout.shared else tile)
        step = 1 if layout.shared else layout.height

        for group in range(groups):
            others, note = tile_at(points[side], first + group * step), tile_at(scratch.negative_memos, group)
            if layout.shared:
                metric.crossed(factors, anchors, others, note, distances + group * WIDTH)
            else:
                distances[group] = metric.paired(factors, anchors, others, note)
        for j in range(count):
            distances[j] += tile_at(scratch.hidden, side)[j * layout.height + tile]

        side_total, slope = side_loss(loss, margins[side], positive, distances, count, weight)
        total += side_total
        positive_slope += slope

        fill(distances + count, -count % WIDTH if layout.shared else 0, 0.0)
        for group in range(groups):
            others, note = tile_at(points[side], first + group * step), tile_at(scratch.negative_memos, group)
            d_others = tile_at(scratch.gradients, first + group * step)
            if layout.shared:
                metric.crossed_back(
                    factors, anchors, others, note, distances + group * WIDTH, d_anchors, d_others
                )
            else:
                metric.paired_back(factors, anchors, others, note, distances[group], d_anchors, d_others)

    d_heads, d_tails = tile_at(scratch.gradients, tiles[0]), tile_at(scratch.gradients, tiles[1])
    metric.paired_back(factors, heads, tails, memo, positive_slope, d_heads, d_tails)
    return total


@routine
def _update_entities(
    optimizer: Optimizer, entities: Table, layout: Layout, slots: Slots, scratch: Scratch
) -> None:
    """An entity takes one step, on the sum of its gradients, however often the chunk holds it."""
    factors, table, columns = factors_of(entities), address(entities.rows), entities.rows.shape[1]
    for slot in range(layout.tiles * WIDTH):
        first = slots.first[slot]
        if first != slot:
            source = as_floats(tile_at(scratch.gradients, slot // WIDTH)) + slot % WIDTH
            target = as_floats(tile_at(scratch.gradients, first // WIDTH)) + first % WIDTH
            for c in range(factors.width):
                target[c * WIDTH] += source[c * WIDTH]
    for tile in range(layout.tiles):
        row = tile_at(scratch.rows, tile)
        update(optimizer, factors, row, tile_at(scratch.gradients, tile), scratch.points.start)
        scatter(row, table, columns, address(slots.writes) + tile * WIDTH)


@routine
def _load_relation(relations: tuple[Table, ...], relation_id: int, scratch: Scratch) -> None:
    for block in range(len(relations)):
        rows = relations[block].rows
        spread(tile_at(scratch.relation, block), address(rows) + relation_id * rows.shape[1], rows.shape[1])
        fill(tile_at(scratch.relation_gradient, block), rows.shape[1], 0.0)


@routine
def _update_relation(
    optimizer: Optimizer, relations: tuple[Table, ...], relation_id: int, slots: Slots, scratch: Scratch
) -> None:
    for block in range(len(relations)):
        rows, factors = relations[block].rows, factors_of(relations[block])
        row, gradient = tile_at(scratch.relation, block), tile_at(scratch.relation_gradient, block)
        for c in range(factors.width):
            gradient[c] = splat(sum_across(gradient[c]))
        update(optimizer, factors, row, gradient, scratch.points.start)
        for column in range(rows.shape[1]):
            rows[relation_id, column] = as_floats(row + column)[0]
