"""Replace some of a plan's negatives by hard ones: entities two edges away from a triple's true answer.

Each is the end of a random walk over the round's own triples, so no table of the whole graph is needed, and
the plan touches no further rows.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.hashing import random_below, scramble
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.sampling.id_set import IdSet, rank_of
from dist_rte.plan import Plan, negative_copies, negatives_start
from dist_rte.triples import HEAD, entity_on

# An entity that shares a neighbour with the answer is usually of the answer's kind.
_STEPS = 2
# After so many walks that end in a true answer or the query's own entity, the sampler's negative stays.
_WALKS = 3
_FREE = -1


class _RoundGraph(NamedTuple):
    """A round's triples, as lists of each entity's neighbours and as a set."""

    triples: np.ndarray
    entities: IdSet
    starts: np.ndarray  # the n-th smallest entity has `neighbours[starts[n] : starts[n + 1]]`
    neighbours: np.ndarray  # by any relation, in either direction
    hashed: np.ndarray  # an open-addressing hash table of indices into `triples`

    @classmethod
    def of(cls, plan: Plan) -> "_RoundGraph":
        """Return the graph of a plan's triples, of which there must be at least one."""
        triples = plan.triples
        largest = max(int(triples[end].max()) for end in ("head", "tail"))
        entities = IdSet.of(plan._replace(negatives=plan.negatives[:0]), largest + 1)
        starts, neighbours = np.zeros(entities.before[-1] + 1, np.int32), np.empty(2 * len(triples), np.int32)
        graph = cls(triples, entities, starts, neighbours, np.full(3 * len(triples), _FREE, np.int32))
        _index_triples(graph)
        return graph


def add_hard_negatives(plan: Plan, share: float, random: np.random.Generator) -> None:
    """Replace each of the plan's negatives by a hard one, with probability `share`.

    A triple's own negative is hard for that triple, and a shared one for a random triple of its chunk.
    """
    if len(plan.triples):
        _replace_negatives(plan, _RoundGraph.of(plan), float(share), random.integers(2**64, dtype=np.uint64))


@inlined
def _place_of(graph: _RoundGraph, head: int, relation: int, tail: int) -> int:
    """Return the triple's slot in the graph's hash table, or the free slot where it would go."""
    ends = int(np.int64(head) << 32) + tail
    place = random_below(len(graph.hashed), scramble(np.uint64(relation)), ends)
    while graph.hashed[place] != _FREE:
        found = graph.triples[graph.hashed[place]]
        if found.head == head and found.relation == relation and found.tail == tail:
            break
        place = (place + 1) % len(graph.hashed)
    return int(place)


@kernel
def _index_triples(graph: _RoundGraph) -> None:
    """Fill the graph's hash table, and its lists of neighbours by a counting sort."""
    triples, starts = graph.triples, graph.starts
    for index in range(len(triples)):
        triple = triples[index]
        graph.hashed[_place_of(graph, triple.head, triple.relation, triple.tail)] = index
        for side in range(2):
            starts[rank_of(graph.entities, int(entity_on(triple, side)))] += 1
    for rank in range(1, len(starts)):
        starts[rank] += starts[rank - 1]
    # Each list is filled from its end, which leaves `starts` at its beginning.
    for index in range(len(triples)):
        for side in range(2):
            rank = rank_of(graph.entities, int(entity_on(triples[index], side)))
            starts[rank] -= 1
            graph.neighbours[starts[rank]] = entity_on(triples[index], 1 - side)


@inlined
def _hard_negative(graph: _RoundGraph, triple: np.void, side: int, seed: np.uint64) -> int:
    """Return a wrong answer near the triple's entity on this side, or -1 if no walk ends in one."""
    anchor = int(entity_on(triple, 1 - side))
    for walk in range(_WALKS):
        entity = int(entity_on(triple, side))
        for step in range(_STEPS):
            rank = rank_of(graph.entities, entity)
            first, degree = graph.starts[rank], graph.starts[rank + 1] - graph.starts[rank]
            entity = graph.neighbours[first + random_below(degree, seed, walk * _STEPS + step)]
        head, tail = (entity, anchor) if side == HEAD else (anchor, entity)
        if entity != anchor and graph.hashed[_place_of(graph, head, triple["relation"], tail)] == _FREE:
            return entity
    return -1


@kernel
def _replace_negatives(plan: Plan, graph: _RoundGraph, share: float, seed: np.uint64) -> None:
    for index in range(len(plan.chunks)):
        chunk, first, copies = plan.chunks[index], negatives_start(plan, index), negative_copies(plan, index)
        size, tails_from = chunk.stop - chunk.start, first + chunk.head_negatives * copies
        for slot in range(first, first + plan.per_positive * copies):
            if random_below(1 << 24, seed, 2 * slot) >= share * (1 << 24):
                continue
            within = random_below(size, seed, 2 * slot + 1) if plan.shared else (slot - first) % size
            triple, side = chunk.start + within, int(slot >= tails_from)
            entity = _hard_negative(graph, plan.triples[triple], side, scramble(~seed + np.uint64(slot)))
            if entity >= 0:
                plan.negatives[slot] = entity
                # A walk's probability is not known. The answer's own leaves the two without a correction.
                if len(plan.negative_log_q):
                    plan.negative_log_q[slot] = plan.positive_log_q[side, triple]
