"""Moving rows between tables and tiles, and vector algebra on tiles.

A *tile* holds WIDTH rows of a table, transposed: `tile[c]` is a SIMD register with coordinate c of each row.
Tiles have the precision of the table. The kernels read and write a table's values only through `gather`,
`scatter`, `broadcast_row` and `store_row`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like
from dist_rte.kernels.simd.memory import (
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
    """One factor of a product manifold: the range of its ambient coordinates,
    and its curvature (1, 0 or -1).
    """

    start: int
    stop: int
    curvature: int


class Factors(NamedTuple):
    """A product manifold inside a kernel.

    It holds a pointer, and not an array, so that it is cheap to pass.
    """

    fields: Pointer  # the three fields of each `Factor`, one factor after another
    size: int  # the number of factors
    width: int  # the number of ambient coordinates in all of them


class TileStack(NamedTuple):
    """Tiles of equal length that follow each other in memory. `tile_at` returns one of them."""

    start: Tile  # the first tile
    stride: int  # registers in each tile


class BlockTable(NamedTuple):
    """One of a model's parameter blocks, in the form that Python passes to a kernel."""

    rows: np.ndarray  # [rows, the values and then the optimizer's state]
    factors: np.ndarray  # the block's manifold, as [factors, the fields of a `Factor`]
    rate: float = 1.0  # a factor on the learning rate
    is_penalised: bool = False  # whether the regulariser counts it
    max_spatial_norm: float = np.inf  # sinh of the greatest radius in its hyperbolic factors


def allocate_stacks(shapes: list[tuple[int, int]], dtype: DTypeLike) -> list[np.ndarray]:
    """For each (number of tiles, registers in a tile),
    return a zeroed array that `stack_of` can view as tiles.
    """
    return [allocate_lanes(tiles * lanes, dtype).reshape(tiles, -1) for tiles, lanes in shapes]


@inlined
def stack_of(array: np.ndarray) -> TileStack:
    """View an array [tiles, registers in a tile × WIDTH] as a stack of tiles."""
    return TileStack(as_tile(address(array)), array.shape[1] // WIDTH)


@inlined
def tile_at(tiles: TileStack, index: int) -> Tile:
    """Return tile number `index` of a stack."""
    return tiles.start + index * tiles.stride


@inlined
def as_factors(manifold: np.ndarray) -> Factors:
    """View an array with a row (start, stop, curvature) for each factor of a manifold as `Factors`."""
    factors = Factors(address(manifold), len(manifold), 0)
    return Factors(factors.fields, factors.size, factor_at(factors, factors.size - 1).stop)


@inlined
def factors_of(table: BlockTable) -> Factors:
    """Return the manifold on which a block's rows lie."""
    return as_factors(table.factors)


@inlined
def factor_at(factors: Factors, index: int) -> Factor:
    """Return factor number `index` of a product manifold."""
    fields = factors.fields + 3 * index
    return Factor(fields[0], fields[1], fields[2])


@inlined
def tiles_for(rows: int) -> int:
    """Return how many tiles it takes to hold `rows` rows: rows / WIDTH, rounded up."""
    return (rows + WIDTH - 1) // WIDTH


@inlined
def lane_of(tile: Tile, coordinate: int, lane: int) -> float:
    """Return one number from a tile: the given coordinate of the row in the given lane."""
    return as_floats(tile + coordinate)[lane]


@routine
def fill(tile: Tile, count: int, value: float) -> None:
    """Set every lane of the first `count` registers of a tile to `value`."""
    for index in range(count):
        tile[index] = full_like(tile, value)


@inlined
def _in_squares(columns: int) -> int:
    """Return how many of a row's columns to move by WIDTH × WIDTH transposes.

    That is all of them, unless the last transpose would hold so few that moving them one by one is faster.
    """
    return columns - columns % WIDTH if columns % WIDTH <= WIDTH // 8 else columns


@inlined
def gather(tile: Tile, rows: np.ndarray, columns: int, ids: Pointer) -> None:
    """Copy into a tile the first `columns` columns of the WIDTH rows whose ids are at `ids`.

    The tile must have room for `columns` registers, rounded up to a multiple of WIDTH.
    """
    _gather(tile, address(rows), rows.shape[1], columns, ids)


@inlined
def scatter(tile: Tile, rows: np.ndarray, ids: Pointer) -> None:
    """Write a tile back to the WIDTH whole rows whose ids are at `ids`, skipping negative ids.

    The tile's contents are destroyed, because the skipped rows are written over it.
    """
    _scatter(tile, address(rows), rows.shape[1], ids)


@routine
def _gather(tile: Tile, table: Pointer, stride: int, columns: int, ids: Pointer) -> None:
    for start in range(0, _in_squares(columns), WIDTH):
        store_square(tile + start, transposed(load_rows(table + start, stride, ids, columns - start)))
    for column in range(_in_squares(columns), columns):
        for lane in range(WIDTH):
            as_floats(tile + column)[lane] = table[ids[lane] * stride + column]


@routine
def _scatter(tile: Tile, table: Pointer, columns: int, ids: Pointer) -> None:
    for start in range(0, _in_squares(columns), WIDTH):
        square = transposed(load_square(tile + start))
        store_rows(table + start, columns, ids, columns - start, square, as_floats(tile + start))
    for column in range(_in_squares(columns), columns):
        values = as_floats(tile + column)
        for lane in range(WIDTH):
            (values + lane if ids[lane] < 0 else table + (ids[lane] * columns + column))[0] = values[lane]


@inlined
def broadcast_row(tile: Tile, rows: np.ndarray, row: int) -> None:
    """Copy one whole row of a table into every lane of a tile."""
    _broadcast_row(tile, address(rows) + row * rows.shape[1], rows.shape[1])


@routine
def _broadcast_row(tile: Tile, row: Pointer, columns: int) -> None:
    for column in range(columns):
        tile[column] = full_like(tile, row[column])


@inlined
def store_row(tile: Tile, rows: np.ndarray, row: int) -> None:
    """Write the first lane of a tile to one whole row of a table."""
    for column in range(rows.shape[1]):
        rows[row, column] = lane_of(tile, column, 0)


@inlined
def time_sign(factor: Factor) -> int:
    """Return the sign of a factor's first coordinate in its ambient inner product:
    -1 on a hyperboloid, else 1.
    """
    return -1 if factor.curvature < 0 else 1


@inlined
def dot(u: Tile, v: Tile, start: int, stop: int) -> Lanes:
    """Return, for each lane, the Euclidean dot product of u and v over the coordinates
    from `start` up to `stop`.

    Even and odd terms are summed apart, so that an addition need not wait for the one before.
    """
    even = odd = full_like(u, 0)
    while start + 1 < stop:
        even += u[start] * v[start]
        odd += u[start + 1] * v[start + 1]
        start += 2
    return even + odd + u[start] * v[start] if start < stop else even + odd


@inlined
def inner(u: Tile, v: Tile, factor: Factor) -> Lanes:
    """Return, for each lane, the ambient inner product <u, v> within one factor:
    Minkowski's on a hyperboloid.
    """
    return dot(u, v, factor.start + 1, factor.stop) + time_sign(factor) * u[factor.start] * v[factor.start]


@inlined
def blend(out: Tile, a: Lanes, u: Tile, b: Lanes, v: Tile, factor: Factor) -> None:
    """Set out = a·u + b·v on the coordinates of one factor. `out` may be u or v."""
    for c in range(factor.start, factor.stop):
        out[c] = a * u[c] + b * v[c]
