"""What `ranking.sweep` does with a query's values for a block of candidates: store them, or count rivals."""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, with_methods
from dist_rte.kernels.lanes import WIDTH, Lanes, splat, sum_across, where
from dist_rte.kernels.memory import Tile, address, store_some
from dist_rte.kernels.tiles import lane_of, tiles_for

RAW, FILTERED, NOT_A_NUMBER = range(3)


class Values(NamedTuple):
    """Each is the sum of two parts. Past the last candidate they are infinite."""

    metrics: Tile  # a square apart from one tile to the next
    offsets: Tile
    first: int  # the block's place among the candidates
    size: int


@inlined
def _tile_of(values: Values, tile: int) -> Lanes:
    return values.metrics[tile * WIDTH] + values.offsets[tile]


@inlined
def value_at(values: Values, column: int) -> float:
    tile, lane = divmod(column, WIDTH)
    return lane_of(values.metrics, tile * WIDTH, lane) + lane_of(values.offsets, tile, lane)


@with_methods
class Sheet(NamedTuple):
    """Stores them in out[query, first_column + candidate]."""

    out: np.ndarray
    first_column: int

    def record(self, query: int, values: Values) -> None:
        row = address(self.out) + (query * self.out.shape[1] + self.first_column + values.first)
        for tile in range(tiles_for(values.size)):
            store_some(row + tile * WIDTH, values.size - tile * WIDTH, _tile_of(values, tile))


@with_methods
class Contest(NamedTuple):
    """Adds to a query's counts 2 for each other candidate below its answer, and 1 for each that ties."""

    entities: np.ndarray  # the candidates' ids, which ascend, also from one sweep to the next
    answers: np.ndarray
    bars: np.ndarray  # the answers' values
    known: np.ndarray  # FILTERED leaves these out. A query's ascend, from its cursor to its stop.
    cursors: np.ndarray
    stops: np.ndarray
    counts: np.ndarray

    def record(self, query: int, values: Values) -> None:
        bar, answer, tiles = self.bars[query], self.answers[query], tiles_for(values.size)
        better = worse = total = splat(0)
        for tile in range(tiles):
            some = _tile_of(values, tile)
            better, worse = where(some < bar, better + 1, better), where(some > bar, worse + 1, worse)
            total += some
        # The last term is zero, unless a value is not a number.
        tally = sum_across(tiles + better - worse + 0 * total.clamp_max(0))
        if not np.isfinite(tally + bar):
            self.counts[query, NOT_A_NUMBER] += 1
            return
        entities = self.entities[values.first : values.first + values.size]
        halves = int(tally) - _halves_of(answer, entities, values, bar)
        self.counts[query, RAW] += halves
        cursor = self.cursors[query]
        if values.first == 0:  # a hub may have very many known answers before these candidates
            cursor += np.searchsorted(self.known[cursor : self.stops[query]], entities[0])
        while cursor < self.stops[query] and self.known[cursor] <= entities[-1]:
            if self.known[cursor] != answer:
                halves -= _halves_of(self.known[cursor], entities, values, bar)
            cursor += 1
        self.cursors[query] = cursor
        self.counts[query, FILTERED] += halves


@inlined
def _halves_of(entity: int, entities: np.ndarray, values: Values, bar: float) -> int:
    if not entities[0] <= entity <= entities[-1]:
        return 0
    is_range = entities[-1] - entities[0] == len(entities) - 1
    column = entity - entities[0] if is_range else int(np.searchsorted(entities, entity))
    value = value_at(values, column)
    return (value < bar) + (value <= bar) if entities[column] == entity else 0
