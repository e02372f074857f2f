"""Draw a round's plan on the host: its shuffled triples, its chunks, and their negatives.

A chunk is a mini-batch of triples with the same relation. Negatives are drawn uniformly from a pool of
entities, by degree, from the heads or tails of the chunk's relation, or by the *mixed* sampler, which
combines the first and the last and needs a logQ correction. Hard negatives may then replace some of them.

Degrees, and a relation's heads and tails, are those of the round's own triples, so sampling needs no table of
the whole graph.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.hashing import random_below
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.sampling.hard_negatives import add_hard_negatives
from dist_rte.plan import (
    DEGREE,
    MIXED,
    RELATION,
    RELATION_SPAN,
    UNIFORM,
    NegativePool,
    Plan,
    Sampling,
    mixed_over_uniform,
    negative_copies,
    negatives_start,
)
from dist_rte.triples import HEAD, entity_on

# One slot of the open-addressing hash table that counts entities. A slot with no occurrences is free.
_COUNT = np.dtype([("entity", np.int32), ("occurrences", np.int32)], align=True)
# A sparse table keeps collisions, and so mispredicted branches, rare.
_SLOTS_PER_ENTITY = 4


class HostSampler(NamedTuple):
    """Draws plans on the CPU, with numba kernels."""

    sampling: Sampling

    def plan(self, triples: np.ndarray, pool: NegativePool, random: np.random.Generator) -> Plan:
        """Return a plan that trains each of these `TRIPLE` records once, in NumPy arrays."""
        sampling = self.sampling
        order_seed, negative_seed = random.integers(2**64, size=2, dtype=np.uint64)
        spans = relation_spans(triples, len(sampling.head_chance))
        grouped, chunks = _grouped_by_relation(triples, spans, order_seed), sampling.cut_chunks(spans, random)
        negatives = np.empty(sampling.negatives * len(chunks if sampling.shared else triples), np.int32)
        plan = Plan(grouped, chunks, negatives, sampling.negatives, sampling.shared)
        if sampling.kind == MIXED:
            plan = self._with_mixed_negatives(plan, pool, spans, negative_seed)
        elif sampling.kind in (UNIFORM, DEGREE, RELATION):
            _draw_negatives(plan, sampling.kind, pool, spans, negative_seed)
        else:
            raise NotImplementedError(f"the host has no sampler of kind {sampling.kind}")
        if sampling.hard_share:
            add_hard_negatives(plan, sampling.hard_share, random)
        return plan

    def _with_mixed_negatives(
        self, plan: Plan, pool: NegativePool, spans: np.ndarray, seed: np.uint64
    ) -> Plan:
        """Draw the plan's negatives from the mixed sampler,
        and return it with the terms of its logQ correction.
        """
        plan = plan._replace(
            negative_log_q=np.empty(len(plan.negatives), np.float32),
            positive_log_q=np.ones((2, len(plan.triples)), np.float32),
        )
        counts = np.empty(2 * _SLOTS_PER_ENTITY * (spans["stop"] - spans["start"]).max(), _COUNT)
        share, by_relation = float(self.sampling.relation_share), plan.chunks["start"].argsort()
        _draw_mixed(plan, share, pool, spans, seed, by_relation, counts)
        for ratios in (plan.negative_log_q, plan.positive_log_q):
            np.log(ratios, out=ratios)
        return plan


@inlined
def _from_pool(pool: NegativePool, seed: np.uint64, counter: int) -> int:
    """Return an entity drawn uniformly from the pool, by random number `counter` of the stream `seed`."""
    if counter >= pool.most_draws:
        counter %= pool.most_draws
    partition, offset = divmod(
        np.uint32(random_below(pool.size, seed, counter)), np.uint32(pool.partition_size)
    )
    return pool.partitions[partition] * pool.partition_size + offset


@kernel
def _draw_negatives(plan: Plan, sampler: int, pool: NegativePool, spans: np.ndarray, seed: np.uint64) -> None:
    """Fill `plan.negatives` from the UNIFORM, DEGREE or RELATION sampler.

    `spans` locates each relation's triples.
    """
    triples = plan.triples
    for index in range(len(plan.chunks)):
        chunk, first, copies = plan.chunks[index], negatives_start(plan, index), negative_copies(plan, index)
        span = spans[triples[chunk.start].relation]
        low, high = span.start, span.stop
        tails_from = first + chunk.head_negatives * copies
        for slot in range(first, first + plan.per_positive * copies):
            if sampler == UNIFORM:
                plan.negatives[slot] = _from_pool(pool, seed, slot)
            elif sampler == DEGREE:
                end = random_below(2 * len(triples), seed, slot)
                plan.negatives[slot] = entity_on(triples[end // 2], int(end % 2))
            elif sampler == RELATION:
                triple = triples[low + random_below(high - low, seed, slot)]
                plan.negatives[slot] = triple.head if slot < tails_from else triple.tail


@inlined
def _place_of(entity: int, counts: np.ndarray, capacity: int) -> int:
    """Return the entity's slot among the first `capacity` of the hash table `counts`,
    or the free slot where it would go.
    """
    place = (entity * 0x9E3779B1 >> 12) & (capacity - 1)
    while counts[place].occurrences and counts[place].entity != entity:
        place = (place + 1) & (capacity - 1)
    return place


@inlined
def _count_entities(entities: np.ndarray, counts: np.ndarray) -> int:
    """Count each entity's occurrences in the hash table `counts`,
    and return how many slots of it that uses.
    """
    capacity = 1
    while capacity < _SLOTS_PER_ENTITY * len(entities):
        capacity *= 2
    for place in range(capacity):
        counts[place].occurrences = 0
    for entity in entities:
        place = _place_of(entity, counts, capacity)
        counts[place].entity = entity
        counts[place].occurrences += 1
    return capacity


@kernel
def _draw_mixed(
    plan: Plan,
    share: float,
    pool: NegativePool,
    spans: np.ndarray,
    seed: np.uint64,
    by_relation: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill `plan.negatives`: `share` of them from the relation's own heads or tails, and the rest uniformly.

    The plan's two `log_q` arrays get the probability ratios, of which the caller takes the logarithms.
    `by_relation` lists the chunks in ascending order of relation, and `counts` is scratch space.
    """
    for side in range(2):
        positives = plan.triples["head"] if side == HEAD else plan.triples["tail"]
        ratios = plan.positive_log_q[side]
        low = high = capacity = 0
        pool_per_triple = 0.0
        for chunk in by_relation:
            start, for_head = plan.chunks[chunk].start, plan.chunks[chunk].head_negatives
            copies = negative_copies(plan, chunk)
            first = negatives_start(plan, chunk) + side * for_head * copies
            count = (for_head if side == HEAD else plan.per_positive - for_head) * copies
            if count and start >= high:  # a new relation
                span = spans[plan.triples[start].relation]
                low, high = span.start, span.stop
                capacity = _count_entities(positives[low:high], counts)
                pool_per_triple = pool.size / (high - low)
                for index in range(low, high):
                    occurrences = counts[_place_of(positives[index], counts, capacity)].occurrences
                    ratios[index] = mixed_over_uniform(occurrences, pool_per_triple, share)
            # Spacing the two kinds evenly from a random start keeps their shares exact, even with one
            # negative.
            phase = random_below(1 << 24, ~seed, first) / (1 << 24)
            for slot in range(first, first + count):
                phase += share
                if phase >= 1:
                    phase, triple = phase - 1, low + random_below(high - low, seed, slot)
                    plan.negatives[slot], plan.negative_log_q[slot] = positives[triple], ratios[triple]
                else:
                    entity = plan.negatives[slot] = _from_pool(pool, seed, slot)
                    occurrences = counts[_place_of(entity, counts, capacity)].occurrences
                    plan.negative_log_q[slot] = mixed_over_uniform(occurrences, pool_per_triple, share)


def with_inverses(triples: np.ndarray) -> np.ndarray:
    """Return the triples (h, 2r, t) followed by their inverses (t, 2r + 1, h),
    to train reciprocal relations.
    """
    both = np.empty((2, len(triples)), triples.dtype)
    _write_both_ways(triples, *both)
    return both.reshape(-1)


@kernel
def _write_both_ways(triples: np.ndarray, forwards: np.ndarray, inverses: np.ndarray) -> None:
    for index in range(len(triples)):
        triple = triples[index]
        head, relation, tail = triple.head, triple.relation, triple.tail
        forwards[index] = inverses[index] = triple  # with any attributes
        forward, inverse = forwards[index], inverses[index]
        forward.relation = 2 * relation
        inverse.head, inverse.relation, inverse.tail = tail, 2 * relation + 1, head


def relation_spans(triples: np.ndarray, relations: int) -> np.ndarray:
    """Return a `RELATION_SPAN` for each relation:
    where its triples will lie once they are grouped by relation.
    """
    counts, spans = np.zeros(relations, np.int64), np.empty(relations, RELATION_SPAN)
    _count_relations(triples, counts)
    spans["stop"] = counts.cumsum()
    spans["start"] = spans["stop"] - counts
    return spans


@kernel
def _count_relations(triples: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(triples)):
        counts[triples[index].relation] += 1


def _grouped_by_relation(triples: np.ndarray, spans: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Return the triples sorted by relation, and in random order within each relation."""
    grouped, filled = np.empty_like(triples), spans.copy()
    filled["stop"] = filled["start"]
    _place_by_relation(triples, seed, filled, grouped)
    return grouped


@kernel
def _place_by_relation(triples: np.ndarray, seed: np.uint64, filled: np.ndarray, out: np.ndarray) -> None:
    """Counting-sort the triples into `out`, with an inside-out Fisher-Yates shuffle within each relation.

    `filled` has, for each relation, the span of `out` that holds its triples so far. The spans start empty.
    """
    for index in range(len(triples)):
        span = filled[triples[index].relation]
        first, free = span.start, span.stop
        place = first + random_below(free - first + 1, seed, index)
        out[free] = out[place]
        out[place] = triples[index]
        span.stop = free + 1
