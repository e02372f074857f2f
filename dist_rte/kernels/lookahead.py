"""Fetch the next chunk's rows into the cache a few at a time, while this chunk is busy with arithmetic."""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.memory import Pointer, address, prefetch
from dist_rte.kernels.sampling import Plan, negatives_start

_FLOATS_IN_LINE = 16


class Lookahead(NamedTuple):
    triples: Pointer
    negatives: Pointer
    size: int  # triples
    rows: int  # both ends of each, and the negatives
    table: Pointer
    columns: int
    biases: Pointer
    bias_columns: int


@inlined
def lookahead(plan: Plan, chunk: int, entities: np.ndarray, biases: np.ndarray) -> Lookahead:
    chunk = min(chunk, len(plan.chunks) - 1)
    start, size = plan.chunks[chunk, 0], plan.chunks[chunk, 1] - plan.chunks[chunk, 0]
    return Lookahead(
        address(plan.triples) + 3 * start,
        address(plan.negatives) + negatives_start(plan, chunk),
        size,
        2 * size + plan.per_positive * (1 if plan.shared else size),
        address(entities),
        entities.shape[1],
        address(biases),
        biases.shape[1] if len(biases) else 0,
    )


@routine
def fetch_part(ahead: Lookahead, part: int, parts: int) -> None:
    each = ahead.rows // parts + 1
    for index in range(part * each, min((part + 1) * each, ahead.rows)):
        is_end = index < 2 * ahead.size
        entity = (
            ahead.triples[index // 2 * 3 + index % 2 * 2]
            if is_end
            else ahead.negatives[index - 2 * ahead.size]
        )
        row = ahead.table + entity * ahead.columns
        for column in range(0, ahead.columns, _FLOATS_IN_LINE):
            prefetch(row + column)
        prefetch(row + (ahead.columns - 1))
        if ahead.bias_columns:
            prefetch(ahead.biases + entity * ahead.bias_columns)
