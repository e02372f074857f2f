"""Rows in tiles: moving them to and from a table, and vector algebra on one factor of their manifold."""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels import elementary  # noqa: F401  (gives lanes their methods)
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.lanes import WIDTH, Lanes, splat
from dist_rte.kernels.memory import (
    Pointer,
    Tile,
    address,
    allocate_lanes,
    as_floats,
    as_tile,
    load_rows,
    load_square,
    store_rows,
    store_square,
    transposed,
)


class Factor(NamedTuple):
    start: int
    stop: int
    curvature: int


class Factors(NamedTuple):
    """A product manifold, cheap to pass around."""

    triples: Pointer
    size: int
    width: int


class Tiles(NamedTuple):
    """A stack of tiles."""

    start: Tile
    stride: int


class Table(NamedTuple):
    """A block as Python hands it over."""

    rows: np.ndarray  # [count, values and then optimizer state]
    factors: np.ndarray  # [count, start stop curvature]
    rate: float = 1.0
    is_penalised: bool = False


def allocate_stacks(shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    """For each (tiles, lanes), an array that `stack_of` takes."""
    return [allocate_lanes(tiles * lanes).reshape(tiles, -1) for tiles, lanes in shapes]


@inlined
def stack_of(array: np.ndarray) -> Tiles:
    """From an array [tiles, lanes × WIDTH]."""
    return Tiles(as_tile(address(array)), array.shape[1] // WIDTH)


@inlined
def tile_at(tiles: Tiles, index: int) -> Tile:
    return tiles.start + index * tiles.stride


@inlined
def as_factors(triples: np.ndarray) -> Factors:
    return Factors(address(triples), len(triples), triples[len(triples) - 1, 1])


@inlined
def factors_of(table: Table) -> Factors:
    return as_factors(table.factors)


@inlined
def factor_at(factors: Factors, index: int) -> Factor:
    fields = factors.triples + 3 * index
    return Factor(fields[0], fields[1], fields[2])


@inlined
def tiles_for(rows: int) -> int:
    return (rows + WIDTH - 1) // WIDTH


@inlined
def lane_of(tile: Tile, coordinate: int, lane: int) -> float:
    return as_floats(tile + coordinate)[lane]


@routine
def fill(tile: Tile, count: int, value: float) -> None:
    for index in range(count):
        tile[index] = splat(value)


@inlined
def _in_squares(columns: int) -> int:
    """A last few columns are quicker to move one by one than to transpose."""
    return columns - columns % WIDTH if columns % WIDTH <= WIDTH // 8 else columns


@routine
def gather(tile: Tile, table: Pointer, stride: int, columns: int, ids: Pointer) -> None:
    """Read the first columns of WIDTH rows. The tile needs room for a whole number of squares."""
    for start in range(0, _in_squares(columns), WIDTH):
        store_square(tile + start, transposed(load_rows(table + start, stride, ids, columns - start)))
    for column in range(_in_squares(columns), columns):
        for lane in range(WIDTH):
            as_floats(tile + column)[lane] = table[ids[lane] * stride + column]


@routine
def scatter(tile: Tile, table: Pointer, columns: int, ids: Pointer) -> None:
    """Write whole rows back, except where the id is negative. The tile is left in disorder."""
    for start in range(0, _in_squares(columns), WIDTH):
        square = transposed(load_square(tile + start))
        store_rows(table + start, columns, ids, columns - start, square, as_floats(tile + start))
    for column in range(_in_squares(columns), columns):
        values = as_floats(tile + column)
        for lane in range(WIDTH):
            (values + lane if ids[lane] < 0 else table + (ids[lane] * columns + column))[0] = values[lane]


@routine
def spread(tile: Tile, row: Pointer, columns: int) -> None:
    """Put one row in every lane."""
    for column in range(columns):
        tile[column] = splat(row[column])


@inlined
def first_sign(factor: Factor) -> int:
    """The ambient metric negates the first coordinate of a hyperboloid."""
    return -1 if factor.curvature < 0 else 1


@inlined
def dot(u: Tile, v: Tile, start: int, stop: int) -> Lanes:
    """In two chains, to hide the adder's latency."""
    even = odd = splat(0)
    while start + 1 < stop:
        even += u[start] * v[start]
        odd += u[start + 1] * v[start + 1]
        start += 2
    return even + odd + u[start] * v[start] if start < stop else even + odd


@inlined
def inner(u: Tile, v: Tile, factor: Factor) -> Lanes:
    return dot(u, v, factor.start + 1, factor.stop) + first_sign(factor) * u[factor.start] * v[factor.start]


@inlined
def blend(out: Tile, a: Lanes, u: Tile, b: Lanes, v: Tile, factor: Factor) -> None:
    for c in range(factor.start, factor.stop):
        out[c] = a * u[c] + b * v[c]
