"""Run a step as a CUDA graph, which takes one launch in place of one for each of its kernels."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dist_rte.kernels.optimizers import Optimizer
from dist_rte.training.batches import Batch


class Replay:
    """A graph holds addresses, so each batch, and the rate, is copied to where the recorded one lay."""

    def __init__(self, step: Callable[[Batch, Optimizer], Tensor]) -> None:
        self._step, self._inputs = step, list[Tensor]()

    def __call__(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        """The loss that this returns is overwritten by the next call."""
        inputs = [*batch.tensors(), optimizer.rate]
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self._inputs]:
            return self._record(batch.changed(torch.clone), optimizer._replace(rate=optimizer.rate.clone()))
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
        return self._loss

    def _record(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        # Recording runs nothing, and cannot compile, so the step is first taken in the ordinary way.
        loss = self._step(batch, optimizer)
        self._inputs, self._graph = [*batch.tensors(), optimizer.rate], torch.cuda.CUDAGraph()
        # Meanwhile another thread may draw the next round, or exchange rows.
        with _collector_paused(), torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._loss = self._step(batch, optimizer)
        return loss


@contextmanager
def _collector_paused() -> Iterator[None]:
    """To free an earlier graph, or a kernel that tuning has discarded, would spoil the recording."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
