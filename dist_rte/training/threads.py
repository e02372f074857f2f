"""The threads that share a round's chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

Scratch = TypeVar("Scratch")


class TrainingThreads(Generic[Scratch]):
    """Runs a training kernel on several threads, each with its own scratch memory. The caller's is one."""

    def __init__(self, count: int, allocate: Callable[[], Scratch]) -> None:
        self._scratch = [allocate() for _ in range(count)]
        self._helpers = ThreadPoolExecutor(count)

    def run(self, train: Callable[[Scratch, np.ndarray], float]) -> float:
        """Call `train(scratch, counter)` on each thread, and return the sum of the losses that they return.

        The threads take work by incrementing the shared `counter[0]`, which starts at zero.
        """
        counter, (own, *others) = np.zeros(1, np.int64), self._scratch
        helping = [self._helpers.submit(train, scratch, counter) for scratch in others]
        return train(own, counter) + sum(helper.result() for helper in helping)
