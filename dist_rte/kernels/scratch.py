"""The memory in which one thread trains a chunk."""

from typing import Any, NamedTuple

from dist_rte.kernels.jit import inlined
from dist_rte.kernels.lanes import WIDTH
from dist_rte.kernels.launches import launch_memo_size
from dist_rte.kernels.metrics import crossed_memo_size, paired_memo_size
from dist_rte.kernels.slots import Slots, most_tiles
from dist_rte.kernels.tiles import Table, allocate_stacks, stack_of, tiles_for


class Scratch(NamedTuple):
    """One thread's memory. Python passes arrays [tiles, lanes × WIDTH], and the kernel makes them `Tiles`."""

    rows: Any  # values and state
    biases: Any  # the same
    points: Any  # launched
    gradients: Any  # of the values, and then of the bias
    launch_memos: Any
    negative_memos: Any
    paired_memos: Any  # of the positives, and of the own negatives
    handicaps: Any  # by side: what is added to the negatives' dissimilarities
    distances: Any
    relation: Any  # by block, and then two for the launcher's notes
    relation_gradient: Any

    @classmethod
    def allocate(
        cls,
        factors: int,
        entities: Table,
        relations: tuple[Table, ...],
        chunk_size: int,
        negatives: int,
        shared: bool,
    ) -> "tuple[Scratch, Slots]":
        tiles = most_tiles(chunk_size, negatives, shared)
        launched = tiles + 2 * tiles_for(chunk_size)
        columns = WIDTH * tiles_for(entities.rows.shape[1])
        relation_columns = WIDTH * tiles_for(max(table.rows.shape[1] for table in relations))
        memos = (
            (tiles_for(negatives), crossed_memo_size(factors))
            if shared
            else (negatives, paired_memo_size(factors))
        )
        shapes = [
            (tiles, columns),
            (tiles, WIDTH),
            *[(launched, columns + 1)] * 2,
            (launched, launch_memo_size(factors, columns)),
            memos,
            (2, paired_memo_size(factors)),
            (2, (negatives + 1) * tiles_for(chunk_size)),
            (1, negatives + WIDTH + 1),
            *[(len(relations) + 2, relation_columns)] * 2,
        ]
        return cls._make(allocate_stacks(shapes)), Slots.allocate(tiles)


@inlined
def as_tiles(memory: Scratch) -> Scratch:
    return Scratch(
        stack_of(memory.rows),
        stack_of(memory.biases),
        stack_of(memory.points),
        stack_of(memory.gradients),
        stack_of(memory.launch_memos),
        stack_of(memory.negative_memos),
        stack_of(memory.paired_memos),
        stack_of(memory.handicaps),
        stack_of(memory.distances),
        stack_of(memory.relation),
        stack_of(memory.relation_gradient),
    )
