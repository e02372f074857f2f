"""Draw a round's plan for a hierarchy: children with all their ancestors, and hard negatives.

Each direct edge of the round gives one chunk, whose triples pair the edge's child with each of its ancestors.
An entity with several parents, which is the hardest kind to place, is therefore trained more often. A chunk's
triples share their negatives, so a child costs the sum of its ancestors and negatives, and not their product.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.hierarchy.structure import Hierarchy, Walk, find_ancestors, forget
from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.plan import CHUNK, NegativePool, Plan
from dist_rte.triples import TRIPLE


class Chances(NamedTuple):
    """The probabilities that steer the random walk to a negative."""

    anywhere: float  # of starting at any entity, and not below the child or one of its ancestors
    descend: float = 0.0  # of each further step down, once the walk has left the ancestors
    turn: float = 0.0  # of then climbing, since the wide cones of high entities are the likeliest to intrude
    climb: float = 0.0  # of each further step up


HARD = Chances(anywhere=0.3, descend=0.5, turn=0.8, climb=0.4)
# Flat space has no room to keep relatives apart, and trying to do so only harms it.
UNIFORM = Chances(anywhere=1.0)


class HierarchySampler:
    """Draws the plans of a hierarchy. One thread at a time may use it."""

    def __init__(self, hierarchy: Hierarchy, negatives: int, chances: Chances = HARD) -> None:
        self._hierarchy, self._negatives, self._chances = hierarchy, negatives, chances
        self._walk = Walk.over(hierarchy.entities)

    def most_edges(self, entities: int) -> int:
        """Return the most edges whose plan is sure to name at most this many entities, repeats included."""
        return max(1, entities // (1 + int(self._hierarchy.ancestor_counts.max()) + self._negatives))

    def plan(self, edges: np.ndarray, pool: NegativePool, random: np.random.Generator) -> Plan:
        """Return a plan with a chunk for each of these direct edges, which are `TRIPLE` records.

        Negatives come from the whole hierarchy, whatever the `pool`. Where the walk finds only ancestors, the
        negative is the child itself, which training skips.
        """
        children = random.permutation(edges["head"])
        counts = self._hierarchy.ancestor_counts[children]
        chunks = np.zeros(len(children), CHUNK)
        chunks["stop"] = counts.cumsum(dtype=np.int64)
        chunks["start"] = chunks["stop"] - counts
        triples = np.zeros(counts.sum(dtype=np.int64), TRIPLE)
        plan = Plan(triples, chunks, np.empty(self._negatives * len(chunks), np.int32), self._negatives, True)
        state = random.integers(2**64, size=1, dtype=np.uint64)
        _fill(plan, children, self._hierarchy, self._walk, self._chances, state)
        return plan


@kernel
def _fill(
    plan: Plan, children: np.ndarray, hierarchy: Hierarchy, walk: Walk, chances: Chances, state: np.ndarray
) -> None:
    """Write each child's triples and negatives into the plan. `state` holds the random stream's counter."""
    for index in range(len(children)):
        child = children[index]
        count = find_ancestors(hierarchy, child, walk)
        for place in range(1, count):
            triple = plan.triples[plan.chunks[index].start + place - 1]
            triple.head, triple.tail = child, walk.found[place]
        for slot in range(index * plan.per_positive, (index + 1) * plan.per_positive):
            if _random(state) < chances.anywhere:
                negative = _between(0, len(hierarchy.depths), state)
            else:
                negative = _below(walk.found[_between(0, count, state)], hierarchy, walk, chances, state)
            if _random(state) < chances.turn:
                negative = _above(negative, hierarchy, walk, chances, state)
            plan.negatives[slot] = child if walk.is_found[negative] else negative
        forget(walk, count)


@inlined
def _below(entity: int, hierarchy: Hierarchy, walk: Walk, chances: Chances, state: np.ndarray) -> int:
    """Return where a random walk down from an entity ends. Only a leaf stops it among the marked entities."""
    starts = hierarchy.child_starts
    while starts[entity] < starts[entity + 1]:
        entity = hierarchy.children[_between(starts[entity], starts[entity + 1], state)]
        if not walk.is_found[entity] and _random(state) >= chances.descend:
            break
    return entity


@inlined
def _above(entity: int, hierarchy: Hierarchy, walk: Walk, chances: Chances, state: np.ndarray) -> int:
    """Return where a random walk up from an entity ends. It stops short of the marked entities."""
    starts = hierarchy.parent_starts
    while starts[entity] < starts[entity + 1]:
        parent = hierarchy.parents[_between(starts[entity], starts[entity + 1], state)]
        if walk.is_found[parent]:
            break
        entity = parent
        if _random(state) >= chances.climb:
            break
    return entity


@inlined
def _between(start: int, stop: int, state: np.ndarray) -> int:
    """Return a uniformly random integer in [start, stop)."""
    return start + int(_random(state) * (stop - start))


@inlined
def _random(state: np.ndarray) -> float:
    """Return the next uniform number in [0, 1) of the stream whose counter is `state[0]`."""
    state[0] += np.uint64(1)
    return np.int64(scramble(state[0]) >> np.uint64(11)) * 2.0**-53
