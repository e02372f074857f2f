"""Stage 7: count each relation's distinct heads and tails, and the entities that train has.

A pair of an entity and the side of a relation on which it occurs is the number
`entity * 2 * relations + side * relations + relation`, where the head is side 0.
"""

import numpy as np

from dist_rte.data.layout import BucketLayout
from dist_rte.data.stages.spill import SpillColumn, read_spills, sorted_distinct, write_spill
from dist_rte.data.stages.workspace import Workspace
from dist_rte.storage import Location

_SLOTS = 4096
_BYTES_PER_PAIR = 40


def spill_pairs(location: Location, columns: np.ndarray, layout: BucketLayout) -> np.ndarray:
    """Spill the distinct pairs of some triples by range of entities, and return each range's size."""
    sides = 2 * layout.relations
    pairs = columns[::2].astype(np.int64)
    pairs *= sides
    pairs += columns[1]
    pairs[1] += layout.relations
    pairs = sorted_distinct(pairs.ravel())
    borders = np.searchsorted(pairs, np.arange(_SLOTS + 1) * layout.entities // _SLOTS * sides)
    write_spill(location, SpillColumn(pairs, borders))
    return np.diff(borders)


def count_ends(
    spills: list[Location], sizes: np.ndarray, layout: BucketLayout, workspace: Workspace
) -> tuple[np.ndarray, int]:
    """int64 [2, relations]: distinct heads, then distinct tails. And the distinct entities."""
    sides = 2 * layout.relations
    tasks = [(spills, slots, sides) for slots in workspace.divide(sizes * _BYTES_PER_PAIR)]
    ends, entities = np.zeros(sides, np.int64), 0
    for range_ends, range_entities in workspace.map(_count_range, tasks):
        ends += range_ends
        entities += range_entities
    return ends.reshape(2, -1), entities


def _count_range(task: tuple[list[Location], range, int]) -> tuple[np.ndarray, int]:
    spills, slots, sides = task
    pairs = np.concatenate([column.values for (column,) in read_spills(spills, slots, np.int64)])
    pairs = sorted_distinct(pairs)
    entities = pairs // sides
    ends = pairs - entities * sides  # several times faster than `%`
    return np.bincount(ends, minlength=sides), int(np.count_nonzero(entities[1:] != entities[:-1])) + bool(
        len(pairs)
    )
