"""What the machine can do at best, and the least that a workload asks of it."""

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
    tile, square = as_tile(address(memory)), zero_square()
    for step in range(_STEPS):
        square = add_outer(square, tile[step % _DEPTH], tile + step % _DEPTH)
    store_square(tile, square)


@cache
def product_flops(threads: int) -> float:
    """Of a float32 product that never leaves the first cache. BLAS falls well short of it on some CPUs."""
    memories = [allocate_lanes(_DEPTH) for _ in range(threads)]
    seconds = _least_seconds(lambda: list(LocalExecutor(threads).map(_multiply_in_cache, memories)))
    return 2 * WIDTH**2 * _STEPS * threads / seconds


@cache
def memory_bandwidth(threads: int, device: str = "cpu") -> float:
    """Bytes read and written a second, by an update in place of an array far larger than any cache."""
    torch.set_num_threads(threads)
    values = torch.zeros(1 << (27 if device == "cpu" else 29), device=device)
    return 2 * values.nbytes / _least_seconds(lambda: values.add_(1)[0].item())


def scoring_flops(dim: int, negatives: int) -> int:
    """For a positive: one matrix product for the scores, and two for their gradients."""
    return 6 * dim * negatives


def row_bytes(dim: int, rows: float) -> float:
    """For reading and writing so many rows of float32, each with Adagrad's number."""
    return 2 * rows * 4 * (dim + 1)


def _least_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TRIES):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
