"""A round's plan: shuffled chunks, each of one relation, with their negatives.

One relation to a chunk means that each entity is launched once, however many triples it is scored against.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dist_rte.kernels.jit import inlined

# An array, or in a plan that a device has drawn, a tensor there.
Drawn: TypeAlias = Any


class Plan(NamedTuple):
    """All that is random in a round. Each backend trains a plan the same way."""

    triples: Drawn  # [n, head relation tail], grouped by relation
    chunks: np.ndarray  # [c, start stop head_negatives], in training order
    negatives: Drawn  # for each chunk [k] if shared, else [k, size]; the head's come first
    per_positive: int  # k
    shared: bool
    # For the mixed sampler: the log of how much likelier an entity is to be drawn than by the uniform one.
    negative_boosts: Drawn = np.empty(0, np.float32)  # beside `negatives`
    answer_boosts: Drawn = np.empty((2, 0), np.float32)  # [side, triple]


@inlined
def negatives_start(plan: Plan, chunk: int) -> int:
    return plan.per_positive * (chunk if plan.shared else plan.chunks[chunk, 0])


@inlined
def negative_copies(plan: Plan, chunk: int) -> int:
    """How many entities are drawn for each of a chunk's k negatives."""
    return 1 if plan.shared else plan.chunks[chunk, 1] - plan.chunks[chunk, 0]
