"""A round's triples by relation: both ways if relations are reciprocal, and shuffled within each."""

import numpy as np

from dist_rte.kernels.hashing import random_below
from dist_rte.kernels.jit import kernel


def with_inverses(triples: np.ndarray) -> np.ndarray:
    """With reciprocal relations, a triple's head is corrupted as the tail of its inverse."""
    both = np.empty((2, *triples.shape), triples.dtype)
    _write_both_ways(triples, *both)
    return both.reshape(-1, 3)


@kernel
def _write_both_ways(triples: np.ndarray, forward: np.ndarray, inverse: np.ndarray) -> None:
    for index in range(len(triples)):
        head, relation, tail = triples[index, 0], triples[index, 1], triples[index, 2]
        forward[index, 0], forward[index, 1], forward[index, 2] = head, 2 * relation, tail
        inverse[index, 0], inverse[index, 1], inverse[index, 2] = tail, 2 * relation + 1, head


def relation_bounds(triples: np.ndarray, relations: int) -> np.ndarray:
    """[relation, start stop], once the triples are grouped."""
    counts = np.zeros(relations, np.int64)
    _count_relations(triples, counts)
    return np.stack([counts.cumsum() - counts, counts.cumsum()], 1)


@kernel
def _count_relations(triples: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(triples)):
        counts[triples[index, 1]] += 1


def grouped_by_relation(triples: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> np.ndarray:
    grouped = np.empty_like(triples)
    _place_by_relation(triples, seed, bounds[:, [0, 0]].copy(), grouped)
    return grouped


@kernel
def _place_by_relation(triples: np.ndarray, seed: np.uint64, bounds: np.ndarray, out: np.ndarray) -> None:
    """A counting sort that shuffles each relation's triples, inside out, as it places them.

    `bounds` has each relation's triples so far, and so starts with none.
    """
    for index in range(len(triples)):
        relation = triples[index, 1]
        first, free = bounds[relation, 0], bounds[relation, 1]
        place = first + random_below(free - first + 1, seed, index)
        out[free, 0], out[free, 1], out[free, 2] = out[place, 0], relation, out[place, 2]
        out[place, 0], out[place, 2] = triples[index, 0], triples[index, 2]
        bounds[relation, 1] = free + 1
