"""A graph with hubs, whose structure a translation can fit.

Entities live in the cells of a grid, and each relation is a step along one of its axes. Every triple joins
the next entity in turn, so that all occur, to one in the cell a step away, chosen there by Zipf's law.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.generate.parts import generator_for, require_between, write_parts
from dist_rte.data.layout import MAX_ENTITIES, MAX_RELATIONS
from dist_rte.storage import Location

_SIDE = 4
_STEPS = np.array([1, -1, 2, -2])  # At most half the side, so any cell can start or end any step.
_MOST_AXES = 4
_LEAST_PER_CELL = 32
_TRIPLES_PER_PART = 1_000_000


def write_power_law(out: Location, *, entities: int, triples: int, relations: int = 50, seed: int = 0) -> int:
    """Write a graph with hubs to the folder `out`, and return its number of rows, which is `triples`.

    A few rows are repeats. Every entity occurs if there are at least as many rows as entities.
    """
    require_between("entities", entities, _SIDE, MAX_ENTITIES)
    require_between("triples", triples, 1, 2**62)
    require_between("relations", relations, 1, MAX_RELATIONS)
    return write_parts(out, _parts(entities, triples, relations, generator_for(seed)))


def _parts(entities: int, triples: int, relations: int, random: np.random.Generator) -> Iterator[pa.Table]:
    axes = max(n for n in range(1, _MOST_AXES + 1) if n == 1 or _SIDE**n * _LEAST_PER_CELL <= entities)
    cells = _SIDE**axes  # Entity `e` is in cell `e % cells`, where its rank is `e // cells`.
    strides = _SIDE ** (np.arange(relations) % axes)
    steps = _STEPS[np.arange(relations) // axes % len(_STEPS)]
    relation_names = _named("relation_", np.arange(relations))
    for first in range(0, triples, _TRIPLES_PER_PART):
        size = min(_TRIPLES_PER_PART, triples - first)
        in_turn = np.arange(first, first + size) % entities
        relation = (relations * random.random(size) ** 2).astype(np.int32)
        stride, step, cell = strides[relation], steps[relation], in_turn % cells
        place = cell // stride % _SIDE
        can_start, can_end = _on_grid(place + step), _on_grid(place - step)
        starts = can_start & (~can_end | (random.random(size) < 0.5))
        other_cell = cell + np.where(starts, step, -step) * stride
        members = (entities - 1 - other_cell) // cells + 1
        rank = np.minimum(((members + 1) ** random.random(size)).astype(np.int64), members) - 1
        other = rank * cells + other_cell
        yield pa.table(
            {
                "head": _named("entity_", np.where(starts, in_turn, other)),
                "relation": pa.DictionaryArray.from_arrays(relation, relation_names),
                "tail": _named("entity_", np.where(starts, other, in_turn)),
            }
        )


def _on_grid(places: np.ndarray) -> np.ndarray:
    return (places >= 0) & (places < _SIDE)


def _named(prefix: str, numbers: np.ndarray) -> pa.StringArray:
    return pc.binary_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, prefix)
