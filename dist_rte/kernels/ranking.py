"""Kernels for link prediction: dissimilarities of queries to candidates, and counts of the better ones."""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.fused import FusedModel, load_relation
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH
from dist_rte.kernels.launches import Relation, launch_memo_size
from dist_rte.kernels.memory import Tile, address, allocate_lanes, as_floats, as_tile, store_some
from dist_rte.kernels.metrics import crossed_memo_size
from dist_rte.kernels.tiles import Factors, Table, Tiles, as_factors, gather, lane_of, tile_at, tiles_for

RAW, FILTERED, NOT_A_NUMBER = range(3)


class Selection(NamedTuple):
    """Some entities. `ids` is padded to whole tiles. A model without biases has no rows of them."""

    rows: np.ndarray
    biases: np.ndarray
    ids: np.ndarray
    size: int

    @classmethod
    def of(cls, rows: np.ndarray, biases: np.ndarray, ids: np.ndarray) -> "Selection":
        return cls(rows, biases, np.pad(ids.astype(np.int32), (0, -len(ids) % WIDTH), "edge"), len(ids))


def scratch_for(model: FusedModel, anchors: Selection, relations: tuple[Table, ...]) -> np.ndarray:
    """[tiles, lanes × WIDTH], where a tile is long enough for any use."""
    factors, width = len(model.space), model.space[-1, 1]
    widest = max(width + 1, *(table.rows.shape[1] for table in relations))
    memo = max(launch_memo_size(factors, width), crossed_memo_size(factors))
    stride = WIDTH * tiles_for(widest)
    count = len(relations) + tiles_for(anchors.size) + 5 + -(-memo // stride)
    return allocate_lanes(count * stride).reshape(count, -1)


@kernel
def cross_dissimilarities(
    model: FusedModel,
    relations: tuple[Table, ...],
    relation_id: int,
    side: int,
    anchors: Selection,
    candidates: Selection,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, j] for anchor i, with candidate j on `side`. A pair's value does not depend on its place."""
    tiles = Tiles(as_tile(address(scratch)), scratch.shape[1] // WIDTH)
    relation = Relation(tiles, tiles, tile_at(tiles, len(relations)))
    factors, points = as_factors(model.space), Tiles(tile_at(tiles, len(relations) + 2), tiles.stride)
    candidate = tile_at(points, tiles_for(anchors.size))
    spare, square, memo = candidate + tiles.stride, candidate + 2 * tiles.stride, candidate + 3 * tiles.stride
    load_relation(model, relations, relation_id, relation)
    for tile in range(tiles_for(anchors.size)):
        _launch(model, factors, relation, 1 - side, anchors, tile, spare, memo, tile_at(points, tile))

    for column in range(0, candidates.size, WIDTH):
        _launch(model, factors, relation, side, candidates, column // WIDTH, spare, memo, candidate)
        if anchors.size == 1:  # the padding has put the anchor in every lane
            value = model.metric.paired(factors, candidate, points.start, memo)
            value -= candidate[factors.width] + points.start[factors.width]
            store_some(address(out) + column, candidates.size - column, value)
            continue
        for row in range(0, anchors.size, WIDTH):
            queries = tile_at(points, row // WIDTH)
            model.metric.crossed(factors, candidate, queries, memo, square)
            for j in range(min(WIDTH, anchors.size - row)):
                value = square[j] - candidate[factors.width] - lane_of(queries, factors.width, j)
                store_some(
                    address(out) + ((row + j) * candidates.size + column), candidates.size - column, value
                )


@routine
def _launch(
    model: FusedModel,
    factors: Factors,
    relation: Relation,
    side: int,
    chosen: Selection,
    tile: int,
    spare: Tile,
    memo: Tile,
    point: Tile,
) -> None:
    """The bias follows the point's coordinates."""
    ids, moves = address(chosen.ids) + tile * WIDTH, model.launcher.moves(side, relation)
    gather(spare if moves else point, address(chosen.rows), chosen.rows.shape[1], factors.width, ids)
    if moves:
        model.launcher.launch(factors, relation, side, spare, memo, point)
    for lane in range(WIDTH):
        as_floats(point + factors.width)[lane] = chosen.biases[ids[lane], 0] if len(chosen.biases) else 0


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
