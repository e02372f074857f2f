"""How a thread lays out one chunk, a mini-batch of one relation, in its scratch memory.

The chunk's entities are copied into tiles of WIDTH rows each, and a *slot* is one lane of one tile. The tiles
hold, in order: the heads, the tails, the negatives for the head, and the negatives for the tail. Shared
negatives are packed. Otherwise negative j of the triples in one tile has a tile to itself.

A *self-negative* (the `own_weight` setting) corrupts a triple with its own other entity: (t, r, t) or (h, r,
h). Self-negatives have tiles of points and gradients, after all the others, but no slots, because they reuse
the rows of the heads and tails. Each is such a row transformed as if it stood on the other side.
"""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.metrics import all_pairs_saved_size, paired_saved_size
from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.kernels.simd.tiles import BlockTable, allocate_stacks, stack_of, tiles_for
from dist_rte.kernels.transforms import transform_saved_size
from dist_rte.plan import Plan, negative_copies, negatives_start
from dist_rte.triples import TAIL

UNUSED = -1  # in place of a row id or a slot number


class ChunkLayout(NamedTuple):
    """The sizes of one chunk, and the tiles in which its heads, tails and negatives lie."""

    size: int  # triples in the chunk
    triple_tiles: int  # tiles that the heads fill; the tails fill as many
    negatives: tuple[int, int]  # by corrupted side, the negatives for each triple
    negative_tile: tuple[int, int]  # by corrupted side, the first tile of negatives
    tiles: int  # tiles of heads, tails and negatives together, without those of self-negatives
    shared: bool  # whether all triples have the same negatives
    copies: int  # sets of negatives: 1 if they are shared, and otherwise `size`
    self_negatives: int  # 1 if each side that has negatives also has a self-negative, and otherwise 0


class Slots(NamedTuple):
    """Which entity row each SIMD lane (slot) of a chunk's tiles holds, and which slots hold the same row."""

    reads: np.ndarray  # by slot, the row to load; a slot that is only padding repeats some row
    writes: np.ndarray  # by slot, the row to write back, or UNUSED unless it is the first slot with that row
    first: np.ndarray  # by slot, the first slot that holds the same row
    repeats: np.ndarray  # a list of the slots that are not the first with their row, ended by UNUSED
    fetched: np.ndarray  # entry 0 counts the next chunk's rows that have been prefetched
    marks: np.ndarray  # by slot, scratch space for the false-negative mask
    hashed: np.ndarray  # scratch space for an open-addressing hash table from rows to slots

    @classmethod
    def allocate(cls, tiles: int) -> "Slots":
        """Return zeroed arrays for chunks of up to so many tiles."""
        by_slot = [np.zeros(tiles * WIDTH, np.int32) for _ in range(6)]
        return cls._make([*by_slot, np.zeros(8 << (tiles * WIDTH).bit_length(), np.int32)])


def most_tiles(chunk_size: int, negatives: int, shared: bool) -> int:
    """Return the most tiles that the heads, tails and negatives of one chunk can fill."""
    triple_tiles = tiles_for(chunk_size)
    return 2 * triple_tiles + (tiles_for(negatives) + 1 if shared else negatives * triple_tiles)


@inlined
def layout_of(plan: Plan, chunk: int, self_negatives: bool) -> ChunkLayout:
    """Return the layout of chunk number `chunk` of a plan."""
    size, for_head = plan.chunks[chunk].stop - plan.chunks[chunk].start, plan.chunks[chunk].head_negatives
    triple_tiles, for_tail = tiles_for(size), plan.per_positive - for_head
    middle = 2 * triple_tiles + (tiles_for(for_head) if plan.shared else for_head * triple_tiles)
    end = middle + (tiles_for(for_tail) if plan.shared else for_tail * triple_tiles)
    copies = negative_copies(plan, chunk)
    return ChunkLayout(
        size,
        triple_tiles,
        (for_head, for_tail),
        (2 * triple_tiles, middle),
        end,
        plan.shared,
        copies,
        int(self_negatives),
    )


@inlined
def side_of(layout: ChunkLayout, tile: int) -> int:
    """Return the side, 0 for the head or 1 for the tail,
    on which the entities in tile number `tile` are scored.
    """
    if tile >= layout.tiles:
        return int(tile - layout.tiles < layout.triple_tiles)
    return int(
        layout.triple_tiles <= tile < 2 * layout.triple_tiles or tile >= layout.negative_tile[TAIL.value]
    )


@inlined
def negative_tiles_of(layout: ChunkLayout, side: int) -> int:
    """Return how many tiles of negatives each tile of triples is scored against when
    this side is corrupted.
    """
    return tiles_for(layout.negatives[side]) if layout.shared else layout.negatives[side]


@inlined
def row_tile(layout: ChunkLayout, tile: int) -> int:
    """Return the tile that holds the stored rows for tile number `tile`: itself,
    or for self-negatives a tile of heads or tails.
    """
    return tile if tile < layout.tiles else tile - layout.tiles


@inlined
def is_in_use(layout: ChunkLayout, tile: int) -> bool:
    """Return whether tile number `tile` is scored.

    All are, except self-negatives that are off, or on a side with no negatives.
    """
    return tile < layout.tiles or layout.self_negatives * layout.negatives[side_of(layout, tile)] > 0


@inlined
def negative_slot(layout: ChunkLayout, side: int, j: int) -> int:
    """Return the slot of negative j on this side.

    If negatives are not shared, that of the chunk's first triple, and the others follow.
    """
    return layout.negative_tile[side] * WIDTH + (j if layout.shared else j * layout.triple_tiles * WIDTH)


@routine
def assign_slots(plan: Plan, chunk: int, layout: ChunkLayout, slots: Slots) -> None:
    """Fill `slots` with the entities of chunk number `chunk`, and find the slots that repeat an entity."""
    start, count = plan.chunks[chunk].start, layout.tiles * WIDTH
    for slot in range(count):
        slots.writes[slot] = UNUSED
    for i in range(layout.size):
        slots.writes[i] = plan.triples[start + i].head
        slots.writes[layout.triple_tiles * WIDTH + i] = plan.triples[start + i].tail
    source = negatives_start(plan, chunk)
    for side in range(2):
        for j in range(layout.negatives[side]):
            for i in range(layout.copies):
                slots.writes[negative_slot(layout, side, j) + i] = plan.negatives[source + i]
            source += layout.copies
    _find_repeats(slots, count)


@inlined
def _find_repeats(slots: Slots, count: int) -> None:
    """From the rows in the first `count` entries of `slots.writes`, fill `reads`, `first` and `repeats`.

    Each repeat's entry of `writes` becomes UNUSED, so that a row is written back only once.
    """
    # A sparse table keeps collisions, and so mispredicted branches, rare.
    capacity = WIDTH
    while capacity < 8 * count:
        capacity *= 2
    for place in range(capacity):
        slots.hashed[place] = count
    repeats = 0
    for slot in range(count):
        row, first = slots.writes[slot], slot
        slots.reads[slot] = slots.writes[0] if row == UNUSED else row
        if row != UNUSED:
            # A free place holds a number above every slot's, so `min` gives this slot itself, and only a
            # collision takes a branch.
            place = (row * 0x9E3779B1 >> 12) & (capacity - 1)
            first = min(slots.hashed[place], slot)
            while slots.reads[first] != row:
                place = (place + 1) & (capacity - 1)
                first = min(slots.hashed[place], slot)
            slots.hashed[place], slots.writes[slot] = first, row | -(first != slot)
        slots.first[slot], slots.repeats[repeats] = first, slot
        repeats += first != slot
    slots.repeats[repeats] = UNUSED


class TrainingScratch(NamedTuple):
    """The memory in which one thread trains a chunk.

    In Python each field is an array with a row for each tile. Inside the kernel, `as_tiles` makes it a
    `TileStack`.
    """

    rows: Any  # the entities' rows: values and optimizer state
    biases: Any  # the entities' biases, with their optimizer state
    points: Any  # the entities after the relation transform
    gradients: Any  # of each entity's values, and then of its bias
    transform_saved: Any  # what the transform saves for its backward pass
    negative_saved: Any  # what the metric saves for each tile of negatives
    paired_saved: Any  # what the metric saves for the positives, and for the self-negatives
    corrections: Any  # by side, the logQ correction and the false-negative mask
    distances: Any  # one side's negatives' dissimilarities, and later their gradients
    relation: Any  # a tile for each relation block, and then two for `RelationTiles.prepared`
    relation_gradient: Any

    @classmethod
    def allocate(
        cls,
        factors: int,
        entities: BlockTable,
        relations: tuple[BlockTable, ...],
        chunk_size: int,
        negatives: int,
        shared: bool,
    ) -> "tuple[TrainingScratch, Slots]":
        """Return one thread's scratch memory and slots,
        for chunks of up to `chunk_size` triples on a manifold of so many factors.
        """
        tiles = most_tiles(chunk_size, negatives, shared)
        with_self_negatives = tiles + 2 * tiles_for(chunk_size)
        columns = WIDTH * tiles_for(entities.rows.shape[1])
        relation_columns = WIDTH * tiles_for(max(1, *(table.rows.shape[1] for table in relations)))
        negative_saved = (
            (tiles_for(negatives), all_pairs_saved_size(factors))
            if shared
            else (negatives, paired_saved_size(factors))
        )
        shapes = [
            (tiles, columns),
            (tiles, WIDTH),
            *[(with_self_negatives, columns + 1)] * 2,
            (with_self_negatives, transform_saved_size(factors, columns)),
            negative_saved,
            (2, paired_saved_size(factors)),
            (2, (negatives + 1) * tiles_for(chunk_size)),
            (1, negatives + WIDTH + 1),
            *[(len(relations) + 2, relation_columns)] * 2,
        ]
        return cls._make(allocate_stacks(shapes, entities.rows.dtype)), Slots.allocate(tiles)


@inlined
def as_tiles(memory: TrainingScratch) -> TrainingScratch:
    """Return the same scratch memory with each array viewed as a `TileStack`."""
    return TrainingScratch(
        stack_of(memory.rows),
        stack_of(memory.biases),
        stack_of(memory.points),
        stack_of(memory.gradients),
        stack_of(memory.transform_saved),
        stack_of(memory.negative_saved),
        stack_of(memory.paired_saved),
        stack_of(memory.corrections),
        stack_of(memory.distances),
        stack_of(memory.relation),
        stack_of(memory.relation_gradient),
    )
