"""What a ranking sweep does with one query's values for a block of candidates: store them,
or count those that beat the answer.

A *value* orders a query's candidates as their dissimilarities do, so lower is better. A *tile* holds WIDTH
candidates, one in each SIMD lane.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.formulas.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.kernels.jit import inlined, with_methods
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, sum_across, where
from dist_rte.kernels.simd.memory import Tile, address, store_some
from dist_rte.kernels.simd.tiles import lane_of, tiles_for


class BlockValues(NamedTuple):
    """One query's values for a block of candidates: each is a metric plus an offset. Padding is infinite."""

    metrics: Tile  # that of tile t of the candidates is `metrics[t * WIDTH]`
    offsets: Tile  # that of tile t is `offsets[t]`
    first: int  # the index of the block's first candidate among all those of the sweep
    size: int  # candidates in the block


@inlined
def _tile_of(values: BlockValues, tile: int) -> Lanes:
    """Return the query's values for the WIDTH candidates in tile number `tile` of the block."""
    return values.metrics[tile * WIDTH] + values.offsets[tile]


@inlined
def value_at(values: BlockValues, column: int) -> float:
    """Return the query's value for the candidate with the index `column` in the block."""
    tile, lane = divmod(column, WIDTH)
    return lane_of(values.metrics, tile * WIDTH, lane) + lane_of(values.offsets, tile, lane)


@with_methods
class ValueWriter(NamedTuple):
    """A sink for a ranking sweep that stores each value in `out[query, first_column + candidate's index]`."""

    out: np.ndarray
    first_column: int

    def record(self, query: int, values: BlockValues) -> None:
        row = address(self.out) + (query * self.out.shape[1] + self.first_column + values.first)
        for tile in range(tiles_for(values.size)):
            store_some(row + tile * WIDTH, values.size - tile * WIDTH, _tile_of(values, tile))


@with_methods
class RankCounter(NamedTuple):
    """A sink for a ranking sweep that counts, for each query,
    the candidates that rank ahead of its true answer.

    Counts are in halves: 2 for each other candidate with a lower value than the answer's, and 1 for each that
    ties.
    """

    entities: np.ndarray  # the candidates' ids, which ascend, also from one sweep to the next
    answers: np.ndarray  # by query, the id of its true answer
    answer_values: np.ndarray  # by query, that answer's value
    # The known answers, which the FILTERED count leaves out. Those of a query that are still to be met are
    # `known[cursors[query] : stops[query]]`, in ascending order.
    known: np.ndarray
    cursors: np.ndarray
    stops: np.ndarray
    counts: np.ndarray  # [queries, 3], with the columns RAW, FILTERED and NOT_A_NUMBER

    def record(self, query: int, values: BlockValues) -> None:
        answer_value, answer, tiles = self.answer_values[query], self.answers[query], tiles_for(values.size)
        better = worse = total = full_like(values.offsets, 0)
        for tile in range(tiles):
            some = _tile_of(values, tile)
            better = where(some < answer_value, better + 1, better)
            worse = where(some > answer_value, worse + 1, worse)
            total += some
        # Each lane gives 1 + better - worse for each tile. The last term is zero unless a value is NaN.
        all_halves = sum_across(tiles + better - worse + 0 * total.clamp_max(0))
        if not np.isfinite(all_halves + answer_value):
            self.counts[query, NOT_A_NUMBER] += 1
            return
        entities = self.entities[values.first : values.first + values.size]
        halves = int(all_halves) - _halves_for(answer, entities, values, answer_value)
        self.counts[query, RAW] += halves
        cursor = self.cursors[query]
        if values.first == 0:  # a hub may have very many known answers before these candidates
            cursor += np.searchsorted(self.known[cursor : self.stops[query]], entities[0])
        while cursor < self.stops[query] and self.known[cursor] <= entities[-1]:
            if self.known[cursor] != answer:
                halves -= _halves_for(self.known[cursor], entities, values, answer_value)
            cursor += 1
        self.cursors[query] = cursor
        self.counts[query, FILTERED] += halves


@inlined
def _halves_for(entity: int, entities: np.ndarray, values: BlockValues, answer_value: float) -> int:
    """Return what one entity adds to a rank count: 2 if it beats the answer, 1 if it ties, and else 0.

    `entities` are the ascending ids of the block's candidates. An entity that is not among them adds 0.
    """
    if not entities[0] <= entity <= entities[-1]:
        return 0
    is_range = entities[-1] - entities[0] == len(entities) - 1
    column = entity - entities[0] if is_range else int(np.searchsorted(entities, entity))
    value = value_at(values, column)
    return (value < answer_value) + (value <= answer_value) if entities[column] == entity else 0
