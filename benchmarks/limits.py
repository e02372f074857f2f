"""What the machine can do at best, and the least that a workload asks of it."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch

_TRIES = 5


@cache
def product_flops(threads: int) -> float:
    """Of a large float32 matrix product, by the better of torch's and NumPy's libraries."""
    torch.set_num_threads(threads)
    matrix = np.ones((2048, 2048), np.float32)
    seconds = min(
        _least_seconds(lambda operand=operand: operand @ operand)
        for operand in (matrix, torch.tensor(matrix))
    )
    return 2 * len(matrix) ** 3 / seconds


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
