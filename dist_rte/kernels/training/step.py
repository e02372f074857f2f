"""The fused training step: gather rows, transform, score, backpropagate and update,
all within the CPU's cache.

It trains one *chunk* at a time: a mini-batch of triples with the same relation. The chunk's rows are copied
into *tiles* of scratch memory, each of which holds WIDTH rows, one in each SIMD lane.

Threads train Hogwild: they share the tables, and when two hold the same row at once, the later write wins.
Only float64 rows are locked while they are copied: see `locks`.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.formulas.optimizers import Optimizer
from dist_rte.kernels.fused import FusedModel, Regulariser, load_relation
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, lane_numbers, splat, sum_across, where
from dist_rte.kernels.simd.memory import address, as_floats, atomic_increment, load_some
from dist_rte.kernels.simd.tiles import (
    BlockTable,
    Factors,
    as_factors,
    factors_of,
    fill,
    gather,
    scatter,
    store_row,
    tile_at,
)
from dist_rte.kernels.training.chunk import (
    UNUSED,
    ChunkLayout,
    Slots,
    TrainingScratch,
    as_tiles,
    assign_slots,
    is_in_use,
    layout_of,
    negative_tiles_of,
    row_tile,
    side_of,
)
from dist_rte.kernels.training.contrast import LoadedChunk, contrast
from dist_rte.kernels.training.locks import gather_whole, lock, scatter_whole, unlock
from dist_rte.kernels.training.losses import Loss, mask_false_negatives, regularise, write_log_q_corrections
from dist_rte.kernels.training.optimizers import update
from dist_rte.kernels.training.prefetch import prefetch_row, prefetch_some, prefetcher_for
from dist_rte.kernels.transforms import RelationTiles
from dist_rte.plan import Plan
from dist_rte.triples import HEAD, TAIL

# A thread claims several chunks at once, because the shared counter has to travel between the cores.
_CHUNKS_PER_CLAIM = 8


class TrainingTables(NamedTuple):
    """The tables that the training kernel reads and updates.

    One that the run does not have is an array with no rows.
    """

    entities: BlockTable
    biases: BlockTable
    relations: tuple[BlockTable, ...]
    frozen_entities: np.ndarray  # [rows, 1]: not zero for a row that must not change
    frozen_relations: np.ndarray
    locks: np.ndarray  # from `allocate_locks`


@kernel
def train_chunks(
    model: FusedModel,
    tables: TrainingTables,
    plan: Plan,
    margins: np.ndarray,
    loss: Loss,
    optimizer: Optimizer,
    relations_learn: bool,
    memory: TrainingScratch,
    slots: Slots,
    claims: np.ndarray,
) -> float:
    """Train chunks of a plan until none is left, and return the sum of their losses.

    Every thread calls this with scratch `memory` and `slots` of its own, and the same counter `claims`, which
    starts at zero and hands out the chunks. `margins` is [corrupted side, triple], or has no columns if every
    triple uses `loss.margin`.
    """
    scratch, blocks = as_tiles(memory), len(tables.relations)
    relation = RelationTiles(scratch.relation, scratch.relation_gradient, tile_at(scratch.relation, blocks))
    factors = as_factors(model.space)
    total, index = 0.0, _CHUNKS_PER_CLAIM * atomic_increment(address(claims))
    while index < len(plan.chunks):
        layout, start = layout_of(plan, index, loss.has_self_negative), plan.chunks[index].start
        relation_id = plan.triples[start].relation
        assign_slots(plan, index, layout, slots)
        lock(tables.locks, relation_id)
        load_relation(model, tables.relations, relation_id, relation)
        unlock(tables.locks, relation_id)
        for block in range(blocks):
            fill(tile_at(relation.gradients, block), tables.relations[block].rows.shape[1], 0.0)
        is_transformed = (
            model.transform.applies_to(HEAD.value, relation),
            model.transform.applies_to(TAIL.value, relation),
        )

        # The next chunk is claimed now, so that its rows can be prefetched while this one trains.
        upcoming = index + 1
        if upcoming % _CHUNKS_PER_CLAIM == 0:
            upcoming = _CHUNKS_PER_CLAIM * atomic_increment(address(claims))
        prefetch_calls = 2 * layout.tiles + layout.triple_tiles * (
            negative_tiles_of(layout, HEAD.value) + negative_tiles_of(layout, TAIL.value)
        )
        prefetcher = prefetcher_for(
            plan, upcoming, prefetch_calls, address(slots.fetched), tables.entities.rows, tables.biases.rows
        )
        chunk = LoadedChunk(
            layout, is_transformed, len(tables.biases.rows) > 0, address(slots.reads), prefetcher
        )

        # The forward and backward passes.
        _gather_and_transform(model, tables, factors, relation, chunk, scratch)
        for side in range(2):
            corrections = tile_at(scratch.corrections, side)
            write_log_q_corrections(plan, index, layout, side, loss, corrections)
            mask_false_negatives(layout, slots, side, corrections)
        for tile in range(layout.triple_tiles):
            margin = _margins_from(margins, start + tile * WIDTH, loss)
            total += sum_across(contrast(model.metric, factors, loss, margin, chunk, tile, scratch))
        _transform_backward(model, factors, relation, chunk, scratch)
        if model.regulariser.weight:
            total += _regularise(model.regulariser, tables, relation, layout, scratch)

        # The optimizer's step.
        for table in tables.relations:
            prefetch_row(address(table.rows), table.rows.shape[1], prefetcher.relation)
        _update_entities(optimizer, tables, chunk, slots, scratch)
        if relations_learn and not (len(tables.frozen_relations) and tables.frozen_relations[relation_id, 0]):
            _update_relation(optimizer, tables.relations, tables.locks, relation_id, scratch)
        index = upcoming
    return total


@inlined
def _margins_from(margins: np.ndarray, start: int, loss: Loss) -> tuple[Lanes, Lanes]:
    """Return the margins of the WIDTH triples from `start` on: for a corrupted head,
    and for a corrupted tail.
    """
    count = margins.shape[1]
    if count == 0:
        return splat(loss.margin), splat(loss.margin)
    first = address(margins) + start
    return load_some(first, count - start), load_some(first + count, count - start)


@routine
def _gather_and_transform(
    model: FusedModel,
    tables: TrainingTables,
    factors: Factors,
    relation: RelationTiles,
    chunk: LoadedChunk,
    scratch: TrainingScratch,
) -> None:
    """Copy the chunk's rows and biases into scratch memory, zero their gradients,
    and apply the relation transform.
    """
    layout, entities, biases = chunk.layout, tables.entities.rows, tables.biases.rows
    for tile in range(layout.tiles + 2 * layout.triple_tiles):
        if not is_in_use(layout, tile):
            continue
        row, side = tile_at(scratch.rows, row_tile(layout, tile)), side_of(layout, tile)
        if tile < layout.tiles:
            prefetch_some(chunk.prefetcher)
            ids = chunk.entities + tile * WIDTH
            gather_whole(tables.locks, row, entities, ids)
            if chunk.has_biases:
                gather(tile_at(scratch.biases, tile), biases, biases.shape[1], ids)
        fill(tile_at(scratch.gradients, tile), factors.width + 1, 0.0)
        if chunk.is_transformed[side]:
            saved, point = tile_at(scratch.transform_saved, tile), tile_at(scratch.points, tile)
            model.transform.forward(factors, relation, side, row, saved, point)


@routine
def _transform_backward(
    model: FusedModel, factors: Factors, relation: RelationTiles, chunk: LoadedChunk, scratch: TrainingScratch
) -> None:
    """Backpropagate through the relation transform,
    from the gradients of the points to those of the rows and the relation.
    """
    layout = chunk.layout
    for tile in range(layout.tiles + 2 * layout.triple_tiles):
        if not is_in_use(layout, tile):
            continue
        row, side, gradient = row_tile(layout, tile), side_of(layout, tile), tile_at(scratch.gradients, tile)
        if chunk.is_transformed[side]:
            saved = tile_at(scratch.transform_saved, tile)
            model.transform.backward(factors, relation, side, tile_at(scratch.rows, row), saved, gradient)
        if row != tile:  # a self-negative, whose gradient belongs to a head or a tail
            for c in range(factors.width + 1):
                tile_at(scratch.gradients, row)[c] += gradient[c]


@routine
def _regularise(
    regulariser: Regulariser,
    tables: TrainingTables,
    relation: RelationTiles,
    layout: ChunkLayout,
    scratch: TrainingScratch,
) -> float:
    """Return the penalty on the entities and the relation of the chunk's positive triples,
    and add to their gradients.
    """
    total = full_like(scratch.rows.start, 0)
    for tile in range(2 * layout.triple_tiles * tables.entities.is_penalised):
        is_triple = lane_numbers() < layout.size - tile % layout.triple_tiles * WIDTH
        weight = where(is_triple, full_like(total, regulariser.weight), 0)
        row, gradient = tile_at(scratch.rows, tile), tile_at(scratch.gradients, tile)
        total += regularise(regulariser, factors_of(tables.entities), row, weight, gradient)
    for block in range(len(tables.relations)):
        if tables.relations[block].is_penalised:
            row, gradient = tile_at(relation.values, block), tile_at(relation.gradients, block)
            weight = full_like(row, regulariser.weight * layout.size / WIDTH)
            total += regularise(regulariser, factors_of(tables.relations[block]), row, weight, gradient)
    return sum_across(total)


@routine
def _update_entities(
    optimizer: Optimizer, tables: TrainingTables, chunk: LoadedChunk, slots: Slots, scratch: TrainingScratch
) -> None:
    """Take an optimizer step on the chunk's entities and their biases,
    and write those that are not frozen back to the tables.

    An entity takes one step, on the sum of its gradients, however often it occurs in the chunk.
    """
    layout, entities, biases = chunk.layout, tables.entities, tables.biases
    factors = factors_of(entities)
    # Add each repeat's gradient to that of the first lane that holds the same entity.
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
        prefetch_some(chunk.prefetcher)
        ids = address(slots.writes) + tile * WIDTH
        update(
            optimizer, entities.rate, factors, entities.max_spatial_norm, row, gradient, scratch.points.start
        )
        scatter_whole(tables.locks, row, entities.rows, ids)
        if len(biases.rows):
            row = tile_at(scratch.biases, tile)
            update(
                optimizer,
                biases.rate,
                factors_of(biases),
                biases.max_spatial_norm,
                row,
                gradient + factors.width,
                scratch.points.start,
            )
            scatter(row, biases.rows, ids)


@routine
def _update_relation(
    optimizer: Optimizer,
    relations: tuple[BlockTable, ...],
    locks: np.ndarray,
    relation_id: int,
    scratch: TrainingScratch,
) -> None:
    """Sum the lanes' gradients of the chunk's relation, take an optimizer step, and write its rows back."""
    for block in range(len(relations)):
        table, factors = relations[block], factors_of(relations[block])
        row, gradient = tile_at(scratch.relation, block), tile_at(scratch.relation_gradient, block)
        for c in range(factors.width):
            gradient[c] = full_like(gradient, sum_across(gradient[c]))
        update(optimizer, table.rate, factors, table.max_spatial_norm, row, gradient, scratch.points.start)
        lock(locks, relation_id)
        store_row(row, table.rows, relation_id)
        unlock(locks, relation_id)
