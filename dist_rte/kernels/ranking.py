"""Kernels for link prediction. A block of candidates is read once, and meets all queries while in cache.

A *group* is the queries for which the candidates are launched alike. Where that launch is rigid, `aim`
moves the query the other way instead, so that all such queries make one group, whose candidates stay STILL.

A pair's *value* orders a query's candidates as their dissimilarities do. It does not depend on the
candidate's place, so equal points tie exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.fused import FusedModel, load_relation
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.lanes import WIDTH, lane_numbers, splat, where
from dist_rte.kernels.launches import Relation, launch_memo_size
from dist_rte.kernels.memory import address, as_floats
from dist_rte.kernels.metrics import crossed_memo_size
from dist_rte.kernels.tallies import Values, value_at
from dist_rte.kernels.tiles import (
    Table,
    Tiles,
    allocate_stacks,
    as_factors,
    factor_at,
    fill,
    gather,
    inner,
    scatter,
    spread,
    stack_of,
    tile_at,
    tiles_for,
)

# In place of a group's relation.
STILL = -1

_LANES_IN_A_BLOCK, _FEWEST_TILES, _MOST_TILES = 4096, 4, 32
# Up to so many queries are quicker one by one than as a tile.
_FEW = WIDTH // 4


class Comparison(NamedTuple):
    """The value of a candidate x is metric(x, query) + square_weight · <x, x> - its bias."""

    model: FusedModel
    relations: tuple[Table, ...]
    square_weight: float = 0.0


class Selection(NamedTuple):
    """Some rows. `ids` is padded, so that a tile may start at any. `biases` may be empty."""

    rows: np.ndarray
    biases: np.ndarray
    ids: np.ndarray
    size: int

    @classmethod
    def of(cls, rows: np.ndarray, biases: np.ndarray, ids: np.ndarray) -> "Selection":
        return cls(rows, biases, np.concatenate([ids, ids[-1:].repeat(WIDTH)], dtype=np.int32), len(ids))


class Scratch(NamedTuple):
    """One thread's memory, in stacks as `scratch.Scratch` has them. The first five have a block's tiles."""

    rows: Any
    points: Any  # launched
    biases: Any
    offsets: Any  # what a value has beside the metric
    squares: Any  # the metric, for each of a tile of queries
    queries: Any
    memo: Any
    relation: Any  # by block, and then two for the launcher's notes
    relation_gradient: Any  # written and never read

    @classmethod
    def allocate(cls, comparison: Comparison) -> "Scratch":
        space, relations = comparison.model.space, comparison.relations
        columns = WIDTH * tiles_for(space[-1, 1])
        tiles = min(max(_LANES_IN_A_BLOCK // columns, _FEWEST_TILES), _MOST_TILES)
        shapes = [
            *[(tiles, columns)] * 2,
            *[(tiles, 1)] * 2,
            (tiles, WIDTH),
            (1, columns),
            (1, max(launch_memo_size(len(space), columns), crossed_memo_size(len(space)))),
            *[(len(relations) + 2, max(table.rows.shape[1] for table in relations))] * 2,
        ]
        return cls._make(allocate_stacks(shapes))


@kernel
def aim(
    comparison: Comparison,
    runs: np.ndarray,
    rigid: int,
    anchors: Selection,
    memory: Scratch,
    out: np.ndarray,
) -> None:
    """Each anchor's query, for `runs` of [start, stop, relation, the candidates' side] in `anchors.ids`.

    The first `rigid` also stand in for their candidates' launch x → Ax + c, and become Aᵀ(query - c).
    A launch's gradient is that transpose. A run's last tile spills into later runs, which overwrite it.
    """
    scratch = _as_tiles(memory)
    launcher, factors = comparison.model.launcher, as_factors(comparison.model.space)
    row, query, origin = scratch.rows.start, scratch.queries.start, scratch.points.start
    memo = scratch.memo.start
    for run in range(len(runs)):
        relation, side = _load(comparison, runs[run, 2], scratch), runs[run, 3]
        for start in range(runs[run, 0], runs[run, 1], WIDTH):
            ids, moves = address(anchors.ids) + start, launcher.moves(1 - side, relation)
            gather(row if moves else query, address(anchors.rows), anchors.rows.shape[1], factors.width, ids)
            if moves:
                launcher.launch(factors, relation, 1 - side, row, memo, query)
            if start < rigid and launcher.moves(side, relation):
                fill(row, factors.width, 0.0)
                launcher.launch(factors, relation, side, row, memo, origin)
                for c in range(factors.width):
                    query[c] -= origin[c]
                launcher.launch_back(factors, relation, side, row, memo, query)
            scatter(query, address(out), factors.width, ids)


@kernel
def sweep(
    comparison: Comparison,
    groups: np.ndarray,
    queries: Selection,
    candidates: Selection,
    memory: Scratch,
    sink: Any,
) -> None:
    """Hand each query's values to one of the sinks in `tallies`. `groups` have the form of `aim`'s runs."""
    scratch, block = _as_tiles(memory), WIDTH * len(memory.rows)
    for first in range(0, candidates.size, block):
        size = min(block, candidates.size - first)
        _read(comparison, candidates, first, size, scratch)
        for group in range(len(groups)):
            points = _place(comparison, groups[group, 2], groups[group, 3], size, scratch)
            for start in range(groups[group, 0], groups[group, 1], WIDTH):
                lanes = min(WIDTH, groups[group, 1] - start)
                _measure(comparison, queries, start, lanes, points, size, scratch)
                for lane in range(lanes):
                    values = Values(scratch.squares.start + lane, scratch.offsets.start, first, size)
                    sink.record(queries.ids[start + lane], values)


@kernel
def answer_values(
    comparison: Comparison,
    groups: np.ndarray,
    queries: Selection,
    answers: Selection,
    memory: Scratch,
    out: np.ndarray,
) -> None:
    """The value of each query's own answer, by the arithmetic that `sweep` gives its rivals."""
    scratch = _as_tiles(memory)
    for group in range(len(groups)):
        for start in range(groups[group, 0], groups[group, 1], WIDTH):
            lanes = min(WIDTH, groups[group, 1] - start)
            _read(comparison, answers, start, lanes, scratch)
            points = _place(comparison, groups[group, 2], groups[group, 3], lanes, scratch)
            _measure(comparison, queries, start, lanes, points, lanes, scratch)
            for lane in range(lanes):
                values = Values(scratch.squares.start + lane, scratch.offsets.start, 0, lanes)
                out[queries.ids[start + lane]] = value_at(values, lane)


@inlined
def _as_tiles(memory: Scratch) -> Scratch:
    return Scratch(
        stack_of(memory.rows),
        stack_of(memory.points),
        stack_of(memory.biases),
        stack_of(memory.offsets),
        stack_of(memory.squares),
        stack_of(memory.queries),
        stack_of(memory.memo),
        stack_of(memory.relation),
        stack_of(memory.relation_gradient),
    )


@inlined
def _load(comparison: Comparison, row: int, scratch: Scratch) -> Relation:
    notes = tile_at(scratch.relation, len(comparison.relations))
    relation = Relation(scratch.relation, scratch.relation_gradient, notes)
    load_relation(comparison.model, comparison.relations, row, relation)
    return relation


@routine
def _read(comparison: Comparison, chosen: Selection, first: int, size: int, scratch: Scratch) -> None:
    """The lanes past the last row get a bias that makes them nobody's rival."""
    width = as_factors(comparison.model.space).width
    for tile in range(tiles_for(size)):
        ids, biases = address(chosen.ids) + (first + tile * WIDTH), tile_at(scratch.biases, tile)
        gather(tile_at(scratch.rows, tile), address(chosen.rows), chosen.rows.shape[1], width, ids)
        for lane in range(WIDTH if len(chosen.biases) else 0):
            as_floats(biases)[lane] = chosen.biases[ids[lane], 0]
        own = biases[0] if len(chosen.biases) else splat(0)
        biases[0] = where(lane_numbers() < size - tile * WIDTH, own, -np.inf)


@routine
def _place(comparison: Comparison, row: int, side: int, size: int, scratch: Scratch) -> Tiles:
    """The stack that holds the block's points for a group, whose offsets it sets."""
    launcher, factors = comparison.model.launcher, as_factors(comparison.model.space)
    if row != STILL:
        relation, memo = _load(comparison, row, scratch), scratch.memo.start
        for tile in range(tiles_for(size)):
            point = tile_at(scratch.points, tile)
            launcher.launch(factors, relation, side, tile_at(scratch.rows, tile), memo, point)
    points = scratch.rows if row == STILL else scratch.points
    for tile in range(tiles_for(size)):
        point, offsets = tile_at(points, tile), -tile_at(scratch.biases, tile)[0]
        if comparison.square_weight:
            offsets += comparison.square_weight * inner(point, point, factor_at(factors, 0))
        tile_at(scratch.offsets, tile)[0] = offsets
    return points


@routine
def _measure(
    comparison: Comparison,
    queries: Selection,
    start: int,
    lanes: int,
    points: Tiles,
    size: int,
    scratch: Scratch,
) -> None:
    metric, factors = comparison.model.metric, as_factors(comparison.model.space)
    ids, query, memo = address(queries.ids) + start, scratch.queries.start, scratch.memo.start
    if lanes > _FEW:
        gather(query, address(queries.rows), factors.width, factors.width, ids)
        for tile in range(tiles_for(size)):
            metric.crossed(factors, tile_at(points, tile), query, memo, tile_at(scratch.squares, tile))
        return
    for lane in range(lanes):
        spread(query, address(queries.rows) + ids[lane] * factors.width, factors.width)
        for tile in range(tiles_for(size)):
            tile_at(scratch.squares, tile)[lane] = metric.paired(factors, tile_at(points, tile), query, memo)
