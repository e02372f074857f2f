"""Turn a round's triples into a plan: shuffled chunks, each of one relation, with their negatives.

One relation to a chunk means that each entity is launched once, however many triples it is scored against.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.jit import inlined, kernel

UNIFORM, DEGREE, RELATION = range(3)
SAMPLERS = {"uniform": UNIFORM, "degree": DEGREE, "relation": RELATION}


class Plan(NamedTuple):
    """All that is random in a round. Each backend trains a plan the same way."""

    triples: np.ndarray  # [n, head relation tail], grouped by relation
    chunks: np.ndarray  # [c, start stop head_negatives], in training order
    negatives: np.ndarray  # for each chunk [k] if shared, else [k, size]; the head's come first
    per_positive: int  # k
    shared: bool


class Pool(NamedTuple):
    """Where uniform negatives come from: whole partitions, of which only the last may be short."""

    partitions: np.ndarray
    partition_size: int
    size: int


@inlined
def negatives_start(plan: Plan, chunk: int) -> int:
    return plan.per_positive * (chunk if plan.shared else plan.chunks[chunk, 0])


@inlined
def _below(bound: int, seed: np.uint64, counter: int) -> np.int64:
    return np.int64(
        ((scramble(seed + np.uint64(counter)) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)
    )


@kernel
def _group_by_relation(triples: np.ndarray, seed: np.uint64, bounds: np.ndarray, out: np.ndarray) -> None:
    """A counting sort that shuffles each relation's triples, inside out, as it places them."""
    for index in range(len(triples)):
        bounds[triples[index, 1], 1] += 1
    start = 0
    for relation in range(len(bounds)):
        count = bounds[relation, 1]
        bounds[relation, 0] = bounds[relation, 1] = start
        start += count
    for index in range(len(triples)):
        relation = triples[index, 1]
        first, free = bounds[relation, 0], bounds[relation, 1]
        place = first + _below(free - first + 1, seed, index)
        out[free, 0], out[free, 1], out[free, 2] = out[place, 0], relation, out[place, 2]
        out[place, 0], out[place, 2] = triples[index, 0], triples[index, 2]
        bounds[relation, 1] = free + 1


@kernel
def _draw_negatives(plan: Plan, sampler: int, pool: Pool, bounds: np.ndarray, seed: np.uint64) -> None:
    """Degrees, and a relation's heads and tails, are those of the round: they need no table of their own."""
    triples = plan.triples
    for chunk in range(len(plan.chunks)):
        start, first = plan.chunks[chunk, 0], negatives_start(plan, chunk)
        copies = 1 if plan.shared else plan.chunks[chunk, 1] - start
        low, high = bounds[triples[start, 1], 0], bounds[triples[start, 1], 1]
        tails_from = first + plan.chunks[chunk, 2] * copies
        for slot in range(first, first + plan.per_positive * copies):
            if sampler == UNIFORM:
                partition, offset = divmod(_below(pool.size, seed, slot), pool.partition_size)
                plan.negatives[slot] = pool.partitions[partition] * pool.partition_size + offset
            elif sampler == DEGREE:
                end = _below(2 * len(triples), seed, slot)
                plan.negatives[slot] = triples[end // 2, 2 * (end % 2)]
            else:
                plan.negatives[slot] = triples[
                    low + _below(high - low, seed, slot), 0 if slot < tails_from else 2
                ]


class Sampler(NamedTuple):
    kind: int
    negatives: int
    shared: bool
    chunk_size: int
    head_chance: np.ndarray  # by relation, the share of negatives that replace the head

    def plan(self, triples: np.ndarray, pool: Pool, random: np.random.Generator) -> Plan:
        order_seed, negative_seed = random.integers(2**64, size=2, dtype=np.uint64)
        grouped, bounds = np.empty_like(triples), np.zeros((len(self.head_chance), 2), np.int64)
        _group_by_relation(triples, order_seed, bounds, grouped)
        chunks = self._cut(bounds, random)
        negatives = np.empty(self.negatives * len(chunks if self.shared else triples), np.int32)
        plan = Plan(grouped, chunks, negatives, self.negatives, self.shared)
        _draw_negatives(plan, self.kind, pool, bounds, negative_seed)
        return plan

    def most_triples(self, rows: int) -> int:
        """The largest round that is sure to touch at most `rows` entities."""
        if not self.shared:
            return max(1, rows // (2 + self.negatives))
        # Each relation may end in a short chunk, with a full set of negatives.
        beside_short_chunks = rows - len(self.head_chance) * self.negatives
        in_full_chunks = beside_short_chunks * self.chunk_size // (2 * self.chunk_size + self.negatives)
        return max(1, in_full_chunks, rows // (2 + self.negatives))

    def _cut(self, bounds: np.ndarray, random: np.random.Generator) -> np.ndarray:
        counts = -((bounds[:, 0] - bounds[:, 1]) // self.chunk_size)
        order = random.permutation(counts.sum())
        relations = np.repeat(np.arange(len(bounds)), counts)[order]
        starts = bounds[relations, 0] + (order - (np.cumsum(counts) - counts)[relations]) * self.chunk_size
        stops = np.minimum(starts + self.chunk_size, bounds[relations, 1])
        # Rounding at random keeps the expected share exact, even with one negative.
        head_negatives = np.floor(self.negatives * self.head_chance[relations] + random.random(len(order)))
        return np.stack([starts, stops, head_negatives.astype(np.int64)], 1)
