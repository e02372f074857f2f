"""The machine's peak arithmetic and memory speed, and the least of each that a workload needs."""

import time
from collections.abc import Callable
from functools import cache

import numba
import numpy as np
import torch

from dist_rte.executor import LocalExecutor
from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.kernels.simd.memory import (
    add_outer,
    address,
    allocate_lanes,
    as_tile,
    store_square,
    zero_square,
)

_TRIES = 5
_DEPTH, _STEPS = 64, 1 << 25


@numba.njit(nogil=True)
def _multiply_in_cache(memory: np.ndarray) -> None:
    tile = as_tile(address(memory))
    square = zero_square(tile)
    for step in range(_STEPS):
        square = add_outer(square, tile[step % _DEPTH], tile + step % _DEPTH)
    store_square(tile, square)


@cache
def product_flops(threads: int) -> float:
    """Return the FLOP/s of a float32 matrix product whose operands stay in the L1 cache.

    It uses our own SIMD code, because BLAS falls well short of the peak on some CPUs.
    """
    memories = [allocate_lanes(_DEPTH) for _ in range(threads)]
    seconds = _least_seconds(lambda: list(LocalExecutor(threads).map(_multiply_in_cache, memories)))
    return 2 * WIDTH**2 * _STEPS * threads / seconds


@cache
def memory_bandwidth(threads: int, device: str = "cpu") -> float:
    """Return the bytes read and written a second when an array far larger than any cache is updated."""
    torch.set_num_threads(threads)
    values = torch.zeros(1 << (27 if device == "cpu" else 29), device=device)
    return 2 * values.nbytes / _least_seconds(lambda: values.add_(1)[0].item())


def scoring_flops(dim: int, negatives: int) -> int:
    """Return the FLOPs for one positive: a matrix product for the scores, and two for their gradients."""
    return 6 * dim * negatives


def row_bytes(dim: int, rows: float) -> float:
    """Return the bytes moved to read and write this many float32 rows, each with its Adagrad state."""
    return 2 * rows * 4 * (dim + 1)


def _least_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TRIES):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
