"""Prefetch the next chunk's rows into the CPU's cache while this chunk is busy with arithmetic.

A chunk is a mini-batch of triples. Its rows are requested a few at a time, between the matrix products of the
chunk before, which hides much of the cost of a table far larger than the cache.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.memory import Pointer, address, item_bytes, prefetch_for_write
from dist_rte.plan import Plan, negative_copies, negatives_start

_LINE_BYTES = 64  # of the cache


class Prefetcher(NamedTuple):
    """The entities of the next chunk, and the tables from which to prefetch their rows."""

    # The first triple's head and tail, within its `TRIPLE` record. Pointers are cheaper to pass than arrays.
    heads: Pointer
    tails: Pointer
    stride: int  # the number of columns in a record, with any attributes
    relation: int
    negatives: Pointer
    size: int  # triples
    rows: int  # rows to prefetch: the heads, the tails and the negatives
    each: int  # rows to prefetch in each call of `prefetch_some`
    fetched: Pointer  # to the number of rows prefetched so far
    table: Pointer  # the embeddings
    columns: int
    biases: Pointer
    bias_columns: int  # zero if the model has no biases


@inlined
def prefetcher_for(
    plan: Plan, chunk: int, calls: int, fetched: Pointer, entities: np.ndarray, biases: np.ndarray
) -> Prefetcher:
    """Return a prefetcher that spreads the rows of chunk number `chunk` over `calls`
    calls of `prefetch_some`.

    Past the end of the plan it takes the last chunk. `fetched` points to a counter that it may use.
    """
    chunk = min(chunk, len(plan.chunks) - 1)
    start, size = plan.chunks[chunk].start, plan.chunks[chunk].stop - plan.chunks[chunk].start
    rows, fetched[0] = 2 * size + plan.per_positive * negative_copies(plan, chunk), 0
    stride = plan.triples.itemsize // 4
    return Prefetcher(
        address(plan.triples["head"]) + stride * start,
        address(plan.triples["tail"]) + stride * start,
        stride,
        plan.triples[start].relation,
        address(plan.negatives) + negatives_start(plan, chunk),
        size,
        rows,
        rows // calls + 1,
        fetched,
        address(entities),
        entities.shape[1],
        address(biases),
        biases.shape[1] if len(biases) else 0,
    )


@routine
def prefetch_some(prefetcher: Prefetcher) -> None:
    """Start to load the next few of a chunk's rows into the cache: heads and tails in turn,
    and then the negatives.
    """
    first = prefetcher.fetched[0]
    prefetcher.fetched[0] = min(first + prefetcher.each, prefetcher.rows)
    for index in range(first, prefetcher.fetched[0]):
        if index < 2 * prefetcher.size:
            entity = (prefetcher.tails if index % 2 else prefetcher.heads)[index // 2 * prefetcher.stride]
        else:
            entity = prefetcher.negatives[index - 2 * prefetcher.size]
        prefetch_row(prefetcher.table, prefetcher.columns, entity)
        if prefetcher.bias_columns:
            prefetch_for_write(prefetcher.biases + entity * prefetcher.bias_columns)


@inlined
def prefetch_row(table: Pointer, columns: int, row: int) -> None:
    """Start to load every cache line of one row of a table, ready for writing."""
    for column in range(0, columns, _LINE_BYTES // item_bytes(table)):
        prefetch_for_write(table + (row * columns + column))
    prefetch_for_write(table + (row * columns + columns - 1))
