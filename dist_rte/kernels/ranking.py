"""Kernels for link prediction: dissimilarities of queries to candidates, and counts of the better ones."""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH
from dist_rte.kernels.launches import launch_memo_size
from dist_rte.kernels.memory import Tile, address, allocate_lanes, as_tile, store_some
from dist_rte.kernels.metrics import crossed_memo_size
from dist_rte.kernels.tiles import Table, factors_of, gather, spread, tiles_for

RAW, FILTERED, NOT_A_NUMBER = range(3)


class Selection(NamedTuple):
    """Some rows of a table. `ids` is padded to whole tiles."""

    table: Table
    ids: np.ndarray
    size: int

    @classmethod
    def of(cls, table: Table, ids: np.ndarray) -> "Selection":
        return cls(
            table, np.concatenate([ids, np.zeros(-len(ids) % WIDTH, ids.dtype)]).astype(np.int32), len(ids)
        )


def scratch_for(anchors: Selection, relations: tuple[Table, ...]) -> np.ndarray:
    factors = len(anchors.table.factors)
    tiles = tiles_for(anchors.size) + len(relations) + 3
    memo = max(launch_memo_size(factors), crossed_memo_size(factors))
    return allocate_lanes(tiles * _stride(anchors.table) + memo)


@inlined
def _stride(table: Table) -> int:
    return WIDTH * tiles_for(table.factors[len(table.factors) - 1, 1])


@kernel
def cross_dissimilarities(
    launcher: Any,
    metric: Any,
    relations: tuple[Table, ...],
    relation_id: int,
    side: int,
    anchors: Selection,
    candidates: Selection,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, j] for anchor i, with candidate j on `side`. A pair's value does not depend on its place."""
    factors, stride = factors_of(anchors.table), _stride(anchors.table)
    relation = as_tile(address(scratch))
    points = relation + len(relations) * stride
    candidate = points + tiles_for(anchors.size) * stride
    spare, square, memo = candidate + stride, candidate + 2 * stride, candidate + 3 * stride
    for block in range(len(relations)):
        rows = relations[block].rows
        spread(
            relation + block * stride,
            address(rows) + relation_id * rows.shape[1],
            factors_of(relations[block]).width,
        )
    for tile in range(tiles_for(anchors.size)):
        _launch(launcher, relation, 1 - side, anchors, tile, spare, memo, points + tile * stride)

    for column in range(0, candidates.size, WIDTH):
        _launch(launcher, relation, side, candidates, column // WIDTH, spare, memo, candidate)
        for row in range(0, anchors.size, WIDTH):
            metric.crossed(factors, candidate, points + row // WIDTH * stride, memo, square)
            for j in range(min(WIDTH, anchors.size - row)):
                store_some(
                    address(out) + ((row + j) * candidates.size + column), candidates.size - column, square[j]
                )


@routine
def _launch(
    launcher: Any, relation: Tile, side: int, rows: Selection, tile: int, spare: Tile, memo: Tile, point: Tile
) -> None:
    factors, table, moves = factors_of(rows.table), rows.table.rows, launcher.moves(side, relation)
    gather(
        spare if moves else point,
        address(table),
        table.shape[1],
        factors.width,
        address(rows.ids) + tile * WIDTH,
    )
    if moves:
        launcher.launch(factors, relation, _stride(rows.table), spare, memo, point)


@kernel
def count_rivals(
    dissimilarities: np.ndarray,
    candidates: np.ndarray,
    answers: np.ndarray,
    bars: np.ndarray,
    known: np.ndarray,
    known_bounds: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to each query's counts 2 for each other candidate below its bar, and 1 for each that ties.

    `candidates` ascend. So do a query's known answers, `known[start:stop]`, which FILTERED leaves out.
    """
    for query in range(len(answers)):
        row, bar = dissimilarities[query], bars[query]
        halves = faults = 0
        for column in range(len(row)):
            halves += (row[column] < bar) + (row[column] <= bar)
            faults += row[column] != row[column]
        halves -= _halves_of(answers[query], candidates, row, bar)
        counts[query, RAW] += halves
        filters = known[known_bounds[query, 0] : known_bounds[query, 1]]
        for index in range(
            np.searchsorted(filters, candidates[0]), np.searchsorted(filters, candidates[-1] + 1)
        ):
            if filters[index] != answers[query]:
                halves -= _halves_of(filters[index], candidates, row, bar)
        counts[query, FILTERED] += halves
        counts[query, NOT_A_NUMBER] += faults


@inlined
def _halves_of(entity: int, candidates: np.ndarray, row: np.ndarray, bar: float) -> int:
    is_range = candidates[-1] - candidates[0] == len(candidates) - 1
    column = entity - candidates[0] if is_range else np.searchsorted(candidates, entity)
    if not 0 <= column < len(candidates) or candidates[column] != entity:
        return 0
    return (row[column] < bar) + (row[column] <= bar)
