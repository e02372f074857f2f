"""The fused step: gather, launch, score, loss, gradient and update, on a chunk that stays in cache.

Threads share the tables without locks. When two hold the same row at once, the later write wins.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.contrast import Chunk, contrast
from dist_rte.kernels.fused import FusedModel, load_relation
from dist_rte.kernels.handicaps import hide_true_negatives, offset_boosts
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH, Lanes, lane_numbers, splat, sum_across, where
from dist_rte.kernels.launches import Relation
from dist_rte.kernels.lookahead import fetch_row, fetch_some, lookahead
from dist_rte.kernels.losses import Loss
from dist_rte.kernels.memory import address, as_floats, load_some, take_ticket
from dist_rte.kernels.optimizers import Optimizer, update
from dist_rte.kernels.penalties import Penalty, penalise
from dist_rte.kernels.plan import Plan
from dist_rte.kernels.scratch import Scratch, as_tiles
from dist_rte.kernels.slots import (
    UNUSED,
    Layout,
    Slots,
    assign_slots,
    groups_of,
    is_in_use,
    layout_of,
    row_tile,
    side_of,
)
from dist_rte.kernels.tiles import Factors, Table, as_factors, factors_of, fill, gather, scatter, tile_at

# Threads take chunks in runs, because the counter has to travel between their cores.
_CHUNKS_A_TICKET = 8


class Tables(NamedTuple):
    """A table that the run does not have has no rows."""

    entities: Table
    biases: Table
    relations: tuple[Table, ...]
    frozen_entities: np.ndarray  # [row, 1]: not zero for a row that must not change
    frozen_relations: np.ndarray


@kernel
def train_chunks(
    model: FusedModel,
    tables: Tables,
    plan: Plan,
    margins: np.ndarray,
    loss: Loss,
    optimizer: Optimizer,
    relations_learn: bool,
    memory: Scratch,
    slots: Slots,
    next_chunk: np.ndarray,
) -> float:
    """Take chunks from a counter that threads share, until none is left. Return the summed loss.

    `margins` is [corrupted side, triple], or has no columns if all triples have the loss's own.
    """
    scratch, blocks = as_tiles(memory), len(tables.relations)
    relation = Relation(scratch.relation, scratch.relation_gradient, tile_at(scratch.relation, blocks))
    factors = as_factors(model.space)
    total, index = 0.0, _CHUNKS_A_TICKET * take_ticket(address(next_chunk))
    while index < len(plan.chunks):
        layout, start = layout_of(plan, index, loss.own_negative), plan.chunks[index, 0]
        relation_id = plan.triples[start, 1]
        assign_slots(plan, index, layout, slots)
        load_relation(model, tables.relations, relation_id, relation)
        for block in range(blocks):
            fill(tile_at(relation.gradients, block), tables.relations[block].rows.shape[1], 0.0)
        moves = model.launcher.moves(0, relation), model.launcher.moves(1, relation)
        upcoming = index + 1
        if upcoming % _CHUNKS_A_TICKET == 0:
            upcoming = _CHUNKS_A_TICKET * take_ticket(address(next_chunk))
        chances = 2 * layout.tiles + layout.height * (groups_of(layout, 0) + groups_of(layout, 1))
        ahead = lookahead(
            plan, upcoming, chances, address(slots.fetched), tables.entities.rows, tables.biases.rows
        )
        chunk = Chunk(layout, moves, len(tables.biases.rows) > 0, address(slots.reads), ahead)

        _gather_and_launch(model, tables, factors, relation, chunk, scratch)
        for side in range(2):
            handicaps = tile_at(scratch.handicaps, side)
            offset_boosts(plan, index, layout, side, loss, handicaps)
            hide_true_negatives(layout, slots, side, handicaps)
        for tile in range(layout.height):
            margin = _margins_from(margins, start + tile * WIDTH, loss)
            total += sum_across(contrast(model.metric, factors, loss, margin, chunk, tile, scratch))
        _launch_back(model, factors, relation, chunk, scratch)
        if model.penalty.weight:
            total += _penalise(model.penalty, tables, relation, layout, scratch)

        for table in tables.relations:
            fetch_row(address(table.rows), table.rows.shape[1], ahead.triples[1])
        _update_entities(optimizer, tables, chunk, slots, scratch)
        if relations_learn and not (len(tables.frozen_relations) and tables.frozen_relations[relation_id, 0]):
            _update_relation(optimizer, tables.relations, relation_id, scratch)
        index = upcoming
    return total


@inlined
def _margins_from(margins: np.ndarray, start: int, loss: Loss) -> tuple[Lanes, Lanes]:
    count = margins.shape[1]
    if count == 0:
        return splat(loss.margin), splat(loss.margin)
    first = address(margins) + start
    return load_some(first, count - start), load_some(first + count, count - start)


@routine
def _gather_and_launch(
    model: FusedModel, tables: Tables, factors: Factors, relation: Relation, chunk: Chunk, scratch: Scratch
) -> None:
    layout, entities, biases = chunk.layout, tables.entities.rows, tables.biases.rows
    for tile in range(layout.tiles + 2 * layout.height):
        if not is_in_use(layout, tile):
            continue
        row, side = tile_at(scratch.rows, row_tile(layout, tile)), side_of(layout, tile)
        if tile < layout.tiles:
            fetch_some(chunk.ahead)
            ids = chunk.entities + tile * WIDTH
            gather(row, address(entities), entities.shape[1], entities.shape[1], ids)
            if chunk.has_biases:
                gather(tile_at(scratch.biases, tile), address(biases), biases.shape[1], biases.shape[1], ids)
        fill(tile_at(scratch.gradients, tile), factors.width + 1, 0.0)
        if chunk.is_moved[side]:
            memo, point = tile_at(scratch.launch_memos, tile), tile_at(scratch.points, tile)
            model.launcher.launch(factors, relation, side, row, memo, point)


@routine
def _launch_back(
    model: FusedModel, factors: Factors, relation: Relation, chunk: Chunk, scratch: Scratch
) -> None:
    layout = chunk.layout
    for tile in range(layout.tiles + 2 * layout.height):
        if not is_in_use(layout, tile):
            continue
        row, side, gradient = row_tile(layout, tile), side_of(layout, tile), tile_at(scratch.gradients, tile)
        if chunk.is_moved[side]:
            memo = tile_at(scratch.launch_memos, tile)
            model.launcher.launch_back(factors, relation, side, tile_at(scratch.rows, row), memo, gradient)
        if row != tile:
            for c in range(factors.width + 1):
                tile_at(scratch.gradients, row)[c] += gradient[c]


@routine
def _penalise(
    penalty: Penalty, tables: Tables, relation: Relation, layout: Layout, scratch: Scratch
) -> float:
    total = splat(0)
    for tile in range(2 * layout.height * tables.entities.is_penalised):
        weight = where(lane_numbers() < layout.size - tile % layout.height * WIDTH, penalty.weight, 0)
        row, gradient = tile_at(scratch.rows, tile), tile_at(scratch.gradients, tile)
        total += penalise(penalty, factors_of(tables.entities), row, weight, gradient)
    for block in range(len(tables.relations)):
        if tables.relations[block].is_penalised:
            row, gradient = tile_at(relation.values, block), tile_at(relation.gradients, block)
            weight = splat(penalty.weight * layout.size / WIDTH)
            total += penalise(penalty, factors_of(tables.relations[block]), row, weight, gradient)
    return sum_across(total)


@routine
def _update_entities(
    optimizer: Optimizer, tables: Tables, chunk: Chunk, slots: Slots, scratch: Scratch
) -> None:
    """An entity takes one step, on the sum of its gradients, however often the chunk holds it."""
    layout, entities, biases = chunk.layout, tables.entities, tables.biases
    factors = factors_of(entities)
    for slot in slots.repeats:
        if slot == UNUSED:
            break
        first = slots.first[slot]
        source = as_floats(tile_at(scratch.gradients, slot // WIDTH)) + slot % WIDTH
        target = as_floats(tile_at(scratch.gradients, first // WIDTH)) + first % WIDTH
        for c in range(factors.width + 1):
            target[c * WIDTH] += source[c * WIDTH]
    for slot in range(layout.tiles * WIDTH if len(tables.frozen_entities) else 0):
        if tables.frozen_entities[slots.reads[slot], 0]:
            slots.writes[slot] = UNUSED
    for tile in range(layout.tiles):
        row, gradient = tile_at(scratch.rows, tile), tile_at(scratch.gradients, tile)
        fetch_some(chunk.ahead)
        ids = address(slots.writes) + tile * WIDTH
        update(optimizer, entities.rate, factors, row, gradient, scratch.points.start)
        scatter(row, address(entities.rows), entities.rows.shape[1], ids)
        if len(biases.rows):
            row = tile_at(scratch.biases, tile)
            update(
                optimizer,
                biases.rate,
                factors_of(biases),
                row,
                gradient + factors.width,
                scratch.points.start,
            )
            scatter(row, address(biases.rows), biases.rows.shape[1], ids)


@routine
def _update_relation(
    optimizer: Optimizer, relations: tuple[Table, ...], relation_id: int, scratch: Scratch
) -> None:
    for block in range(len(relations)):
        rows, factors = relations[block].rows, factors_of(relations[block])
        row, gradient = tile_at(scratch.relation, block), tile_at(scratch.relation_gradient, block)
        for c in range(factors.width):
            gradient[c] = splat(sum_across(gradient[c]))
        update(optimizer, relations[block].rate, factors, row, gradient, scratch.points.start)
        for column in range(rows.shape[1]):
            rows[relation_id, column] = as_floats(row + column)[0]
