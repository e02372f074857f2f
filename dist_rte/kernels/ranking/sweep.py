"""Kernels that compare queries with candidates. A block of candidates is read once,
and meets all queries while it is in cache.

A *query* is a triple that lacks one entity, and its *anchor* is the entity that it has. Queries come in
`QUERY_GROUP`s whose candidates take the same relation transform. A transform is *rigid* if it is an isometry,
or if it is affine and the metric is an inner product. `query_points` then transforms the query the opposite
way, so all such queries form one group whose candidates are UNTRANSFORMED.

A pair's *value* orders a query's candidates as their dissimilarities do. It does not depend on the
candidate's position, so equal points tie exactly.

A *tile* holds WIDTH rows, one in each SIMD lane.
"""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.formulas.ranking import UNTRANSFORMED
from dist_rte.kernels.fused import FusedModel, load_relation
from dist_rte.kernels.jit import inlined, kernel, routine
from dist_rte.kernels.metrics import all_pairs_saved_size
from dist_rte.kernels.ranking.sinks import BlockValues, value_at
from dist_rte.kernels.simd.lanes import WIDTH, full_like, lane_numbers, where
from dist_rte.kernels.simd.memory import address, as_floats
from dist_rte.kernels.simd.tiles import (
    BlockTable,
    Factor,
    TileStack,
    allocate_stacks,
    as_factors,
    broadcast_row,
    factor_at,
    fill,
    gather,
    inner,
    scatter,
    stack_of,
    tile_at,
    tiles_for,
)
from dist_rte.kernels.transforms import RelationTiles, transform_saved_size

# The candidates that are read at once take about so many registers of memory, within these bounds on tiles.
_REGISTERS_AT_ONCE, _FEWEST_TILES, _MOST_TILES = 4096, 4, 32
# Up to so many queries are quicker one by one than as a tile.
_FEW_QUERIES = WIDTH // 4


class CandidateComparison(NamedTuple):
    """How the ranking kernels compute a candidate's value for a query, where lower is better.

    For the transformed candidate x, it is metric(x, query) + square_weight · <x, x> - the candidate's bias.
    """

    model: FusedModel
    relations: tuple[BlockTable, ...]  # the parameters of the model's transform
    square_weight: float = 0.0

    @property
    def dtype(self) -> np.dtype:
        """The precision of the points, the relations and the arithmetic."""
        return self.relations[0].rows.dtype


class SelectedRows(NamedTuple):
    """The rows `ids[:size]` of a table, with their biases."""

    rows: np.ndarray
    biases: np.ndarray  # [rows, at least 1], or no rows if there are no biases
    ids: np.ndarray  # padded with WIDTH repeats of the last, so that a tile can start at any id
    size: int

    @classmethod
    def of(cls, rows: np.ndarray, biases: np.ndarray, ids: np.ndarray) -> "SelectedRows":
        """Select the rows `ids`, which are not yet padded."""
        return cls(rows, biases, np.concatenate([ids, ids[-1:].repeat(WIDTH)], dtype=np.int32), len(ids))


class RankingScratch(NamedTuple):
    """The memory in which one thread ranks a block of candidates.

    In Python each field is an array with a row for each tile, and inside a kernel a `TileStack`. The first
    five have a tile for each WIDTH candidates.
    """

    rows: Any  # the candidates as stored
    points: Any  # the candidates after the relation transform
    biases: Any
    offsets: Any  # the terms of a candidate's value that do not depend on the query
    metrics: Any  # the metric between the candidates and each of WIDTH queries
    queries: Any  # one tile of queries
    saved: Any  # what the transform or the metric saves for a backward pass
    relation: Any  # a tile for each relation block, and then two for `RelationTiles.prepared`
    relation_gradient: Any  # a transform's backward pass writes here, and nothing reads it

    @classmethod
    def allocate(cls, comparison: CandidateComparison) -> "RankingScratch":
        """Return scratch memory for one thread to run this comparison."""
        space, relations = comparison.model.space, comparison.relations
        columns = WIDTH * tiles_for(Factor(*space[-1]).stop)
        tiles = min(max(_REGISTERS_AT_ONCE // columns, _FEWEST_TILES), _MOST_TILES)
        shapes = [
            *[(tiles, columns)] * 2,
            *[(tiles, 1)] * 2,
            (tiles, WIDTH),
            (1, columns),
            (1, max(transform_saved_size(len(space), columns), all_pairs_saved_size(len(space)))),
            *[(len(relations) + 2, max(1, *(table.rows.shape[1] for table in relations)))] * 2,
        ]
        return cls._make(allocate_stacks(shapes, comparison.dtype))


@kernel
def query_points(
    comparison: CandidateComparison,
    groups: np.ndarray,
    rigid: int,
    is_distance: bool,
    anchors: SelectedRows,
    memory: RankingScratch,
    out: np.ndarray,
) -> None:
    """Write to `out` the point that each query's candidates are compared with: its anchor entity,
    transformed.

    `groups` are `QUERY_GROUP`s of positions in `anchors.ids`. For the first `rigid` queries, the candidates'
    transform x → Ax + c is also moved onto the query q, which becomes Aᵀ(q - c). The transform's backward
    pass is what multiplies by Aᵀ. Unless the metric `is_distance`, it is an inner product, and c is left out
    because it changes no order.
    """
    scratch = _as_tiles(memory)
    transform, factors = comparison.model.transform, as_factors(comparison.model.space)
    row, query, origin = scratch.rows.start, scratch.queries.start, scratch.points.start
    saved = scratch.saved.start
    for group in groups:
        relation, side = _load(comparison, group.relation, scratch), group.side
        # A group's last tile spills into the queries of later groups, which then overwrite it.
        for start in range(group.start, group.stop, WIDTH):
            ids, is_transformed = address(anchors.ids) + start, transform.applies_to(1 - side, relation)
            gather(row if is_transformed else query, anchors.rows, factors.width, ids)
            if is_transformed:
                transform.forward(factors, relation, 1 - side, row, saved, query)
            if start < rigid and transform.applies_to(side, relation):
                fill(row, factors.width, 0.0)
                transform.forward(factors, relation, side, row, saved, origin)
                if is_distance:
                    for c in range(factors.width):
                        query[c] -= origin[c]
                transform.backward(factors, relation, side, row, saved, query)
            scatter(query, out, ids)


@kernel
def sweep(
    comparison: CandidateComparison,
    groups: np.ndarray,
    queries: SelectedRows,
    candidates: SelectedRows,
    memory: RankingScratch,
    sink: Any,
) -> None:
    """Compute every query's value for every candidate, and pass them to `sink`,
    a `ValueWriter` or a `RankCounter`.

    `groups` are `QUERY_GROUP`s of positions in `queries.ids`.
    """
    scratch, block = _as_tiles(memory), WIDTH * len(memory.rows)
    for first in range(0, candidates.size, block):
        size = min(block, candidates.size - first)
        _read_block(comparison, candidates, first, size, scratch)
        for group in groups:
            points = _transform_block(comparison, group.relation, group.side, size, scratch)
            for start in range(group.start, group.stop, WIDTH):
                lanes = min(WIDTH, group.stop - start)
                _compare(comparison, queries, start, lanes, points, size, scratch)
                for lane in range(lanes):
                    values = BlockValues(scratch.metrics.start + lane, scratch.offsets.start, first, size)
                    sink.record(queries.ids[start + lane], values)


@kernel
def answer_values(
    comparison: CandidateComparison,
    groups: np.ndarray,
    queries: SelectedRows,
    answers: SelectedRows,
    memory: RankingScratch,
    out: np.ndarray,
) -> None:
    """Write to `out` each query's value for its own true answer.

    The arithmetic is exactly that of `sweep`, so an answer ties with a candidate at the same point.
    """
    scratch = _as_tiles(memory)
    for group in groups:
        for start in range(group.start, group.stop, WIDTH):
            lanes = min(WIDTH, group.stop - start)
            _read_block(comparison, answers, start, lanes, scratch)
            points = _transform_block(comparison, group.relation, group.side, lanes, scratch)
            _compare(comparison, queries, start, lanes, points, lanes, scratch)
            for lane in range(lanes):
                values = BlockValues(scratch.metrics.start + lane, scratch.offsets.start, 0, lanes)
                out[queries.ids[start + lane]] = value_at(values, lane)


@inlined
def _as_tiles(memory: RankingScratch) -> RankingScratch:
    """Return the same scratch memory with each array viewed as a `TileStack`."""
    return RankingScratch(
        stack_of(memory.rows),
        stack_of(memory.points),
        stack_of(memory.biases),
        stack_of(memory.offsets),
        stack_of(memory.metrics),
        stack_of(memory.queries),
        stack_of(memory.saved),
        stack_of(memory.relation),
        stack_of(memory.relation_gradient),
    )


@inlined
def _load(comparison: CandidateComparison, row: int, scratch: RankingScratch) -> RelationTiles:
    """Copy one relation's parameters into scratch memory, and return them ready for the transform."""
    prepared = tile_at(scratch.relation, len(comparison.relations))
    relation = RelationTiles(scratch.relation, scratch.relation_gradient, prepared)
    load_relation(comparison.model, comparison.relations, row, relation)
    return relation


@routine
def _read_block(
    comparison: CandidateComparison, chosen: SelectedRows, first: int, size: int, scratch: RankingScratch
) -> None:
    """Copy `size` of the chosen rows, from position `first` on, into scratch memory with their biases.

    Lanes of padding get the bias -∞, so that their value is infinite and they rank last.
    """
    width = as_factors(comparison.model.space).width
    for tile in range(tiles_for(size)):
        ids, biases = address(chosen.ids) + (first + tile * WIDTH), tile_at(scratch.biases, tile)
        gather(tile_at(scratch.rows, tile), chosen.rows, width, ids)
        for lane in range(WIDTH if len(chosen.biases) else 0):
            as_floats(biases)[lane] = chosen.biases[ids[lane], 0]
        own = biases[0] if len(chosen.biases) else full_like(biases, 0)
        biases[0] = where(lane_numbers() < size - tile * WIDTH, own, -np.inf)


@routine
def _transform_block(
    comparison: CandidateComparison, row: int, side: int, size: int, scratch: RankingScratch
) -> TileStack:
    """Apply the transform of relation `row` to a block of candidates, set their offsets,
    and return their points.

    If `row` is UNTRANSFORMED, or the transform does not apply to this side, they are the stored rows.
    """
    transform, factors = comparison.model.transform, as_factors(comparison.model.space)
    points = scratch.rows
    if row != UNTRANSFORMED:
        relation, saved = _load(comparison, row, scratch), scratch.saved.start
        if transform.applies_to(side, relation):
            points = scratch.points
            for tile in range(tiles_for(size)):
                point = tile_at(points, tile)
                transform.forward(factors, relation, side, tile_at(scratch.rows, tile), saved, point)
    for tile in range(tiles_for(size)):
        point, offsets = tile_at(points, tile), -tile_at(scratch.biases, tile)[0]
        if comparison.square_weight:
            offsets += comparison.square_weight * inner(point, point, factor_at(factors, 0))
        tile_at(scratch.offsets, tile)[0] = offsets
    return points


@inlined  # as a call, it slows the sweep for some transforms
def _compare(
    comparison: CandidateComparison,
    queries: SelectedRows,
    start: int,
    lanes: int,
    points: TileStack,
    size: int,
    scratch: RankingScratch,
) -> None:
    """Fill `scratch.metrics` with the metric between a block of `size` candidates and
    `lanes` queries from position `start` on.
    """
    metric, factors = comparison.model.metric, as_factors(comparison.model.space)
    ids, query, saved = address(queries.ids) + start, scratch.queries.start, scratch.saved.start
    if lanes > _FEW_QUERIES:
        gather(query, queries.rows, factors.width, ids)
        for tile in range(tiles_for(size)):
            metric.all_pairs(factors, tile_at(points, tile), query, saved, tile_at(scratch.metrics, tile))
        return
    for lane in range(lanes):
        broadcast_row(query, queries.rows, ids[lane])
        for tile in range(tiles_for(size)):
            tile_at(scratch.metrics, tile)[lane] = metric.paired(factors, tile_at(points, tile), query, saved)
