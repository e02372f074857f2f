"""The plan of a training round: the order of its triples, and the negatives that each is scored against.

A plan fixes everything that is random in a round, so the fused kernels and the autograd step train it alike.
Its triples are cut into *chunks*, which are mini-batches that have a single relation. The relation's
transform is then applied once to each entity of a chunk, however many triples that entity is scored against.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

# A NumPy array or, in a plan that was drawn on a GPU, a tensor there.
ArrayOrTensor: TypeAlias = Any

# A chunk is `triples[start:stop]`. Of each triple's negatives, `head_negatives` replace the head, and the
# rest replace the tail.
CHUNK = np.dtype([("start", np.int64), ("stop", np.int64), ("head_negatives", np.int64)], align=True)
# Where one relation's triples lie among triples that are grouped by relation.
RELATION_SPAN = np.dtype([("start", np.int64), ("stop", np.int64)], align=True)

# The ways to draw a negative: uniformly, in proportion to degree, from the heads or tails of the triple's
# relation, or from a mixture of the first and the last.
UNIFORM, DEGREE, RELATION, MIXED = range(4)
SAMPLERS = {"uniform": UNIFORM, "degree": DEGREE, "relation": RELATION, "mixed": MIXED}


class Plan(NamedTuple):
    """One round's shuffled triples, their division into chunks, and the negatives drawn for them."""

    # `TRIPLE` records, grouped by relation. A plan drawn on a GPU has a dict of column tensors, so
    # `triples["head"]` works on both.
    triples: Any
    chunks: np.ndarray  # `CHUNK` records, in training order; always on the host
    # Entity ids in one flat array. A chunk has [per_positive] of them if they are shared, and otherwise
    # [per_positive, the chunk's triples]. Those that replace the head come first.
    negatives: ArrayOrTensor
    per_positive: int  # negatives for each triple, both sides together
    shared: bool  # whether all triples of a chunk are scored against the same negatives
    # For the logQ correction: log(an entity's probability under the mixed sampler / its probability under the
    # uniform one). Both are empty with any other sampler.
    negative_log_q: ArrayOrTensor = np.empty(0, np.float32)  # of each entry of `negatives`
    positive_log_q: ArrayOrTensor = np.empty((2, 0), np.float32)  # [side, triple], of the true entities


class NegativePool(NamedTuple):
    """The entities from which uniform negatives are drawn: whole partitions,
    of which only the last may be short.
    """

    partitions: np.ndarray  # partition p holds the ids from p · partition_size on
    partition_size: int
    size: int  # entities in all of them
    # The most distinct uniform negatives in a round. Any further ones repeat those.
    most_draws: int = np.iinfo(np.int64).max


class Sampling(NamedTuple):
    """The settings by which a round is cut into chunks and given negatives, on the host or on a GPU."""

    kind: int  # a value of `SAMPLERS`
    negatives: int  # for each triple, both sides together
    shared: bool  # whether all triples of a chunk get the same negatives
    chunk_size: int  # the most triples in a chunk
    head_chance: np.ndarray  # by relation, the share of negatives that replace the head
    relation_share: float = 0.0  # the share of mixed negatives that come from the relation's own triples
    hard_share: float = 0.0  # the share of negatives that are replaced by hard ones; only the host does that

    def most_triples(self, rows: int) -> int:
        """Return the most triples that a round may have if, with its negatives,
        it must touch at most `rows` entities.

        Each relation may end in a short chunk, which has a full set of negatives. No rows are set aside for
        those, since many relations would take them all. The pool's `most_draws` keeps them within the bound.
        """
        sharing = self.chunk_size if self.shared else 1
        return max(1, rows * sharing // (2 * sharing + self.negatives))

    def cut_chunks(self, spans: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Cut each relation's `RELATION_SPAN` of triples into chunks,
        and return them as shuffled `CHUNK` records.
        """
        counts = -((spans["start"] - spans["stop"]) // self.chunk_size)
        order = random.permutation(counts.sum())
        relations = np.repeat(np.arange(len(spans)), counts)[order]
        within_relation = order - (np.cumsum(counts) - counts)[relations]
        chunks = np.empty(len(order), CHUNK)
        chunks["start"] = spans["start"][relations] + within_relation * self.chunk_size
        chunks["stop"] = np.minimum(chunks["start"] + self.chunk_size, spans["stop"][relations])
        # Rounding at random keeps the expected share exact, even with one negative.
        expected = self.negatives * self.head_chance[relations]
        chunks["head_negatives"] = np.floor(expected + random.random(len(order)))
        return chunks


def negatives_start(plan: Plan, chunk: int) -> int:
    """Return the index in `plan.negatives` of the first negative of chunk number `chunk`."""
    return plan.per_positive * (chunk if plan.shared else plan.chunks[chunk]["start"])


def negative_copies(plan: Plan, chunk: int) -> int:
    """Return how many sets of negatives a chunk has: one if its triples share them,
    and otherwise one for each triple.
    """
    return 1 if plan.shared else plan.chunks[chunk]["stop"] - plan.chunks[chunk]["start"]


def mixed_over_uniform(occurrences: Any, pool_per_triple: Any, relation_share: float) -> Any:
    """Return an entity's probability under the mixed sampler, divided by that under the uniform sampler.

    `occurrences` counts the relation's triples that have the entity on the corrupted side, and
    `pool_per_triple` is the size of the uniform pool over the number of the relation's triples.
    """
    return 1 - relation_share + relation_share * pool_per_triple * occurrences
