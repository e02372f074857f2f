"""Draw a plan on the host: cut its chunks, and draw their negatives."""

from typing import NamedTuple

import numpy as np

from dist_rte.formulas import Values
from dist_rte.kernels.grouping import grouped_by_relation, relation_bounds
from dist_rte.kernels.hashing import random_below
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.plan import Plan, negative_copies, negatives_start

UNIFORM, DEGREE, RELATION, MIXED = range(4)
SAMPLERS = {"uniform": UNIFORM, "degree": DEGREE, "relation": RELATION, "mixed": MIXED}
_ROOM = 4


class Pool(NamedTuple):
    """Where uniform negatives come from: whole partitions, of which only the last may be short."""

    partitions: np.ndarray
    partition_size: int
    size: int


@inlined
def boost_of(times_an_answer: Values, pool_per_answer: Values, relation_share: float) -> Values:
    """An entity's chance under the mixed sampler, over that under the uniform one."""
    return 1 - relation_share + relation_share * pool_per_answer * times_an_answer


@inlined
def _from_pool(pool: Pool, seed: np.uint64, counter: int) -> int:
    partition, offset = divmod(
        np.uint32(random_below(pool.size, seed, counter)), np.uint32(pool.partition_size)
    )
    return pool.partitions[partition] * pool.partition_size + offset


@kernel
def _draw_negatives(plan: Plan, sampler: int, pool: Pool, bounds: np.ndarray, seed: np.uint64) -> None:
    """Degrees, and a relation's heads and tails, are those of the round: they need no table of their own."""
    triples = plan.triples
    for chunk in range(len(plan.chunks)):
        start, first = plan.chunks[chunk, 0], negatives_start(plan, chunk)
        copies = negative_copies(plan, chunk)
        low, high = bounds[triples[start, 1], 0], bounds[triples[start, 1], 1]
        tails_from = first + plan.chunks[chunk, 2] * copies
        for slot in range(first, first + plan.per_positive * copies):
            if sampler == UNIFORM:
                plan.negatives[slot] = _from_pool(pool, seed, slot)
            elif sampler == DEGREE:
                end = random_below(2 * len(triples), seed, slot)
                plan.negatives[slot] = triples[end // 2, 2 * (end % 2)]
            else:
                plan.negatives[slot] = triples[
                    low + random_below(high - low, seed, slot), 0 if slot < tails_from else 2
                ]


@inlined
def _place_of(entity: int, counts: np.ndarray, capacity: int) -> int:
    """In an open-addressing table of [entity, count]."""
    place = (entity * 0x9E3779B1 >> 12) & (capacity - 1)
    while counts[place, 1] and counts[place, 0] != entity:
        place = (place + 1) & (capacity - 1)
    return place


@inlined
def _count_entities(entities: np.ndarray, counts: np.ndarray) -> int:
    """Return how much of the table is used. A sparse one keeps mispredicted branches rare."""
    capacity = 1
    while capacity < _ROOM * len(entities):
        capacity *= 2
    for place in range(capacity):
        counts[place, 1] = 0
    for entity in entities:
        place = _place_of(entity, counts, capacity)
        counts[place, 0], counts[place, 1] = entity, counts[place, 1] + 1
    return capacity


@kernel
def _draw_mixed(
    plan: Plan,
    share: float,
    pool: Pool,
    bounds: np.ndarray,
    seed: np.uint64,
    order: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Draw `share` from the relation's own answers and the rest uniformly. Boosts are not yet logarithms.

    `order` has the chunks of each relation together.
    """
    for side in range(2):
        answers, boosts = plan.triples[:, 2 * side], plan.answer_boosts[side]
        low = high = capacity = 0
        per_answer = 0.0
        for chunk in order:
            start, for_head = plan.chunks[chunk, 0], plan.chunks[chunk, 2]
            copies = negative_copies(plan, chunk)
            first = negatives_start(plan, chunk) + side * for_head * copies
            count = (plan.per_positive - for_head if side else for_head) * copies
            if count and start >= high:
                low, high = bounds[plan.triples[start, 1], 0], bounds[plan.triples[start, 1], 1]
                capacity, per_answer = _count_entities(answers[low:high], counts), pool.size / (high - low)
                for index in range(low, high):
                    times = counts[_place_of(answers[index], counts, capacity), 1]
                    boosts[index] = boost_of(times, per_answer, share)
            # Spacing the two kinds evenly from a random start keeps their shares exact, even with one.
            phase = random_below(1 << 24, ~seed, first) / (1 << 24)
            for slot in range(first, first + count):
                phase += share
                if phase >= 1:
                    phase, triple = phase - 1, low + random_below(high - low, seed, slot)
                    plan.negatives[slot], plan.negative_boosts[slot] = answers[triple], boosts[triple]
                else:
                    entity = plan.negatives[slot] = _from_pool(pool, seed, slot)
                    times = counts[_place_of(entity, counts, capacity), 1]
                    plan.negative_boosts[slot] = boost_of(times, per_answer, share)


class Sampler(NamedTuple):
    kind: int
    negatives: int
    shared: bool
    chunk_size: int
    head_chance: np.ndarray  # by relation, the share of negatives that replace the head
    relation_share: float = 0.0

    def plan(self, triples: np.ndarray, pool: Pool, random: np.random.Generator) -> Plan:
        order_seed, negative_seed = random.integers(2**64, size=2, dtype=np.uint64)
        bounds = relation_bounds(triples, len(self.head_chance))
        grouped, chunks = grouped_by_relation(triples, bounds, order_seed), self.cut(bounds, random)
        negatives = np.empty(self.negatives * len(chunks if self.shared else triples), np.int32)
        plan = Plan(grouped, chunks, negatives, self.negatives, self.shared)
        if self.kind == MIXED:
            return self._with_mixed_negatives(plan, pool, bounds, negative_seed)
        _draw_negatives(plan, self.kind, pool, bounds, negative_seed)
        return plan

    def _with_mixed_negatives(self, plan: Plan, pool: Pool, bounds: np.ndarray, seed: np.uint64) -> Plan:
        boosts = np.empty(len(plan.negatives), np.float32), np.ones((2, len(plan.triples)), np.float32)
        plan = plan._replace(negative_boosts=boosts[0], answer_boosts=boosts[1])
        counts = np.empty((2 * _ROOM * np.diff(bounds).max(), 2), np.int32)
        _draw_mixed(plan, float(self.relation_share), pool, bounds, seed, plan.chunks[:, 0].argsort(), counts)
        for values in boosts:
            np.log(values, out=values)
        return plan

    def most_triples(self, rows: int) -> int:
        """The largest round that is sure to touch at most `rows` entities."""
        if not self.shared:
            return max(1, rows // (2 + self.negatives))
        # Each relation may end in a short chunk, with a full set of negatives.
        beside_short_chunks = rows - len(self.head_chance) * self.negatives
        in_full_chunks = beside_short_chunks * self.chunk_size // (2 * self.chunk_size + self.negatives)
        return max(1, in_full_chunks, rows // (2 + self.negatives))

    def cut(self, bounds: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The chunks of triples that are grouped by relation."""
        counts = -((bounds[:, 0] - bounds[:, 1]) // self.chunk_size)
        order = random.permutation(counts.sum())
        relations = np.repeat(np.arange(len(bounds)), counts)[order]
        starts = bounds[relations, 0] + (order - (np.cumsum(counts) - counts)[relations]) * self.chunk_size
        stops = np.minimum(starts + self.chunk_size, bounds[relations, 1])
        # Rounding at random keeps the expected share exact, even with one negative.
        head_negatives = np.floor(self.negatives * self.head_chance[relations] + random.random(len(order)))
        return np.stack([starts, stops, head_negatives.astype(np.int64)], 1)
