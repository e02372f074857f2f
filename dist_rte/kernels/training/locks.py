"""Locks that keep threads from reading or writing half of a row, for points far from the origin.

Hogwild can mix the coordinates of two versions of a row. Near the origin the mixture lies close to both. At
radius r its direction is off by about the length of a step, which puts it up to 2r from either.

`locks` is an array of int32 that all threads share, in which many rows have the same lock. It is empty if the
rows need none. A thread holds one lock at a time, and only while it copies a row.
"""

import numpy as np

from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.kernels.simd.memory import Pointer, Tile, address, as_floats, atomic_exchange
from dist_rte.kernels.simd.tiles import gather, scatter

_LOCKS = 1 << 14


def allocate_locks(rows: np.ndarray, threads: int) -> np.ndarray:
    """Return the locks for so many threads to train these embeddings. Only float64 ones lie far out."""
    return np.zeros(_LOCKS if threads > 1 and rows.dtype == np.float64 else 0, np.int32)


@inlined
def lock(locks: np.ndarray, row: int) -> None:
    """Wait until this thread holds the row's lock, if there are locks."""
    while len(locks) and atomic_exchange(address(locks) + row % _LOCKS, 1):
        pass


@inlined
def unlock(locks: np.ndarray, row: int) -> None:
    """Release the row's lock, if there are locks."""
    if len(locks):
        atomic_exchange(address(locks) + row % _LOCKS, 0)


@inlined
def gather_whole(locks: np.ndarray, tile: Tile, rows: np.ndarray, ids: Pointer) -> None:
    """Copy into a tile the WIDTH rows whose ids are at `ids`, each under its lock."""
    if len(locks):
        _copy_rows(locks, tile, rows, ids, False)
    else:
        gather(tile, rows, rows.shape[1], ids)


@inlined
def scatter_whole(locks: np.ndarray, tile: Tile, rows: np.ndarray, ids: Pointer) -> None:
    """Write a tile back to the rows whose ids are at `ids`, each under its lock, skipping negative ids."""
    if len(locks):
        _copy_rows(locks, tile, rows, ids, True)
    else:
        scatter(tile, rows, ids)


@routine
def _copy_rows(locks: np.ndarray, tile: Tile, rows: np.ndarray, ids: Pointer, to_table: bool) -> None:
    for lane in range(WIDTH):
        if ids[lane] >= 0:
            in_table, in_tile = address(rows) + ids[lane] * rows.shape[1], as_floats(tile) + lane
            lock(locks, ids[lane])
            for column in range(rows.shape[1]):
                if to_table:
                    in_table[column] = in_tile[column * WIDTH]
                else:
                    in_tile[column * WIDTH] = in_table[column]
            unlock(locks, ids[lane])
