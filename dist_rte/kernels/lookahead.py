"""Fetch the next chunk's rows into the cache a few at a time, while this chunk is busy with arithmetic."""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.memory import Pointer, address, reserve
from dist_rte.kernels.plan import Plan, negative_copies, negatives_start

_FLOATS_IN_LINE = 16


class Lookahead(NamedTuple):
    triples: Pointer
    negatives: Pointer
    size: int  # triples
    rows: int  # both ends of each, and the negatives
    each: int  # rows to fetch at each chance
    fetched: Pointer
    table: Pointer
    columns: int
    biases: Pointer
    bias_columns: int


@inlined
def lookahead(
    plan: Plan, chunk: int, chances: int, fetched: Pointer, entities: np.ndarray, biases: np.ndarray
) -> Lookahead:
    chunk = min(chunk, len(plan.chunks) - 1)
    start, size = plan.chunks[chunk, 0], plan.chunks[chunk, 1] - plan.chunks[chunk, 0]
    rows, fetched[0] = 2 * size + plan.per_positive * negative_copies(plan, chunk), 0
    return Lookahead(
        address(plan.triples) + 3 * start,
        address(plan.negatives) + negatives_start(plan, chunk),
        size,
        rows,
        rows // chances + 1,
        fetched,
        address(entities),
        entities.shape[1],
        address(biases),
        biases.shape[1] if len(biases) else 0,
    )


@routine
def fetch_some(ahead: Lookahead) -> None:
    first = ahead.fetched[0]
    ahead.fetched[0] = min(first + ahead.each, ahead.rows)
    for index in range(first, ahead.fetched[0]):
        is_end = index < 2 * ahead.size
        entity = (
            ahead.triples[index // 2 * 3 + index % 2 * 2]
            if is_end
            else ahead.negatives[index - 2 * ahead.size]
        )
        fetch_row(ahead.table, ahead.columns, entity)
        if ahead.bias_columns:
            reserve(ahead.biases + entity * ahead.bias_columns)


@inlined
def fetch_row(table: Pointer, columns: int, row: int) -> None:
    for column in range(0, columns, _FLOATS_IN_LINE):
        reserve(table + (row * columns + column))
    reserve(table + (row * columns + columns - 1))
