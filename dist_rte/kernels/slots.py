"""Where a chunk's entities sit in tiles, and which of them repeat.

A slot is one lane of one tile. The tiles hold, in order: heads, tails, negatives for the head, negatives
for the tail. Shared negatives are packed. Otherwise negative j of the triples in tile t has a tile to itself.

Own negatives have tiles but no slots. They follow the others, and mirror the heads and tails: each is
such a tile launched as the other side.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.lanes import WIDTH
from dist_rte.kernels.plan import Plan, negative_copies, negatives_start
from dist_rte.kernels.tiles import tiles_for

UNUSED = -1


class Layout(NamedTuple):
    size: int  # triples
    height: int  # tiles that they fill
    negatives: tuple[int, int]  # for each positive, by side
    negative_tile: tuple[int, int]  # the first, by side
    tiles: int  # that have slots
    shared: bool
    copies: int  # entities drawn for each negative
    own: int  # own negatives for each positive on a side that has others: 0 or 1


class Slots(NamedTuple):
    reads: np.ndarray  # the row in each slot; a spare slot repeats some row
    writes: np.ndarray  # the same, but UNUSED in all slots except a row's first
    first: np.ndarray  # the first slot that holds the same row
    repeats: np.ndarray  # the slots that are not the first with their row, and then UNUSED
    fetched: np.ndarray  # scratch: how far the lookahead has come
    marks: np.ndarray  # scratch, by slot
    hashed: np.ndarray  # scratch: an open-addressing table of slots

    @classmethod
    def allocate(cls, tiles: int) -> "Slots":
        by_slot = [np.zeros(tiles * WIDTH, np.int32) for _ in range(6)]
        return cls._make([*by_slot, np.zeros(8 << (tiles * WIDTH).bit_length(), np.int32)])


def most_tiles(chunk_size: int, negatives: int, shared: bool) -> int:
    height = tiles_for(chunk_size)
    return 2 * height + (tiles_for(negatives) + 1 if shared else negatives * height)


@inlined
def layout_of(plan: Plan, chunk: int, own: bool) -> Layout:
    size, for_head = plan.chunks[chunk, 1] - plan.chunks[chunk, 0], plan.chunks[chunk, 2]
    height, for_tail = tiles_for(size), plan.per_positive - for_head
    middle = 2 * height + (tiles_for(for_head) if plan.shared else for_head * height)
    end = middle + (tiles_for(for_tail) if plan.shared else for_tail * height)
    copies = negative_copies(plan, chunk)
    return Layout(
        size, height, (for_head, for_tail), (2 * height, middle), end, plan.shared, copies, int(own)
    )


@inlined
def side_of(layout: Layout, tile: int) -> int:
    if tile >= layout.tiles:
        return int(tile - layout.tiles < layout.height)
    return int(layout.height <= tile < 2 * layout.height or tile >= layout.negative_tile[1])


@inlined
def groups_of(layout: Layout, side: int) -> int:
    """The tiles of negatives that a tile of triples meets."""
    return tiles_for(layout.negatives[side]) if layout.shared else layout.negatives[side]


@inlined
def row_tile(layout: Layout, tile: int) -> int:
    return tile if tile < layout.tiles else tile - layout.tiles


@inlined
def is_in_use(layout: Layout, tile: int) -> bool:
    return tile < layout.tiles or layout.own * layout.negatives[side_of(layout, tile)] > 0


@inlined
def negative_slot(layout: Layout, side: int, j: int) -> int:
    """Of a shared negative, or of the first triple's."""
    return layout.negative_tile[side] * WIDTH + (j if layout.shared else j * layout.height * WIDTH)


@routine
def assign_slots(plan: Plan, chunk: int, layout: Layout, slots: Slots) -> None:
    start, count = plan.chunks[chunk, 0], layout.tiles * WIDTH
    for slot in range(count):
        slots.writes[slot] = UNUSED
    for i in range(layout.size):
        slots.writes[i] = plan.triples[start + i, 0]
        slots.writes[layout.height * WIDTH + i] = plan.triples[start + i, 2]
    source = negatives_start(plan, chunk)
    for side in range(2):
        for j in range(layout.negatives[side]):
            for i in range(layout.copies):
                slots.writes[negative_slot(layout, side, j) + i] = plan.negatives[source + i]
            source += layout.copies
    _find_repeats(slots, count)


@inlined
def _find_repeats(slots: Slots, count: int) -> None:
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
            # A free place counts as holding this very slot, so that only a collision takes a branch.
            place = (row * 0x9E3779B1 >> 12) & (capacity - 1)
            first = min(slots.hashed[place], slot)
            while slots.reads[first] != row:
                place = (place + 1) & (capacity - 1)
                first = min(slots.hashed[place], slot)
            slots.hashed[place], slots.writes[slot] = first, row | -(first != slot)
        slots.first[slot], slots.repeats[repeats] = first, slot
        repeats += first != slot
    slots.repeats[repeats] = UNUSED
