"""Train a round's *plan*, its shuffled triples and their negatives, with autograd on a CPU or a GPU.

On a GPU, compiled steps are replayed as CUDA graphs.
"""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dist_rte.formulas.optimizers import Optimizer
from dist_rte.models import Model
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.parameter_server.device import Device
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan
from dist_rte.settings import Settings
from dist_rte.training.autograd.batches import Batch, DevicePlan
from dist_rte.training.autograd.descent import Descent

# Freeing one block of this size makes glibc keep freed memory, up to twice as much, for reuse. It does so
# only for blocks under 32 MB.
_LARGE_BLOCK = 31 << 20


class TorchStep:
    """Trains a worker's parameters with autograd, on one round's triples and negatives (a plan) at a time.

    On a GPU, a lone worker's tables stay there between rounds if they fit. Otherwise the rows that a plan
    touches are copied there for the round, and back afterwards.
    """

    def __init__(self, model: Model, shard: Shard, settings: Settings, device: Device | None = None) -> None:
        self._model, self._shard, self._settings = model, shard, settings
        self._device = device = device or Device.named(settings.device)
        self._blocks = [
            block for block in shard.blocks if block.is_trained or block.name in FROZEN_FLAGS.values()
        ]
        tables = [shard.tables[block.name] for block in self._blocks]
        # Several workers exchange rows through host memory after each round.
        self._is_resident = (
            shard.group.size == 1 and sum(table.nbytes for table in tables) <= device.table_bytes
        )
        self._steps: dict[bool, Callable[[Batch, Optimizer], Tensor]] = {}  # by whether relations learn
        np.empty(_LARGE_BLOCK, np.uint8)  # see `_LARGE_BLOCK`; or each step's temporaries would page-fault

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None = None
    ) -> float:
        """Train a plan, and return the sum of its losses. Adaptive `margins` are [corrupted side, triple]."""
        on_device = DevicePlan(plan, margins, self._device)
        with self._tables_for(on_device) as tables:
            return self.train(on_device, tables, optimizer, relations_learn).item()

    def train(
        self, plan: DevicePlan, tables: Mapping[str, Tensor], optimizer: Optimizer, relations_learn: bool
    ) -> Tensor:
        """Train a round that is already on the device, updating `tables`, and return its summed loss there.

        On a GPU nothing here waits for the device or copies to it, except to record a CUDA graph.
        """
        settings, total = self._settings, torch.zeros((), dtype=torch.float64, device=self._device.name)
        if relations_learn not in self._steps:
            self._steps = {relations_learn: self._step_on(tables, relations_learn)}
        # The rate is a tensor because torch.compile would bake a Python number into the compiled code.
        optimizer = optimizer._replace(rate=torch.full_like(total, optimizer.rate))
        chunks = max(1, settings.torch_batch // settings.chunk_size)
        for batch in plan.batches(chunks, fill_last=settings.torch_compile):
            total += self._steps[relations_learn](batch, optimizer)
        return total

    def _step_on(
        self, tables: Mapping[str, Tensor], relations_learn: bool
    ) -> Callable[[Batch, Optimizer], Tensor]:
        """Return the function that takes one optimizer step on these tables, given a batch."""
        learning = self._shard.trained_blocks if relations_learn else self._shard.entity_blocks
        if any(name in tables for name in FROZEN_FLAGS.values()):
            # Global parameters affect the scores of frozen rows too, so they are frozen along with them.
            learning = [block for block in learning if block.scope != "global"]
        device, compiles = self._device, self._settings.torch_compile
        descent = Descent(self._model, self._settings, tables, learning, device.is_gpu or compiles)
        return CudaGraphStep(descent) if compiles and device.name == "cuda" else descent

    @contextmanager
    def _tables_for(self, plan: DevicePlan) -> Iterator[Mapping[str, Tensor]]:
        """Provide the tables, on the device, that a plan is to be trained on.

        If they cannot stay on a GPU, these are copies of the rows that the plan touches. The plan is then
        renumbered to match, and the rows are copied back on exit.
        """
        tables, device = self._shard.tables, self._device
        if not device.is_gpu:
            yield {block.name: tables[block.name] for block in self._blocks}
        elif self._is_resident:
            yield {block.name: tables.move_to(device, block.name) for block in self._blocks}
        else:
            touched = plan.renumber().cpu()
            rows = {block.name: touched if block.scope == "entity" else slice(None) for block in self._blocks}
            staged = {name: device.receive(tables[name][chosen]) for name, chosen in rows.items()}
            yield staged
            self._steps.clear()
            for block in self._shard.trained_blocks:
                tables[block.name][rows[block.name]] = staged[block.name].cpu()


class CudaGraphStep:
    """Records a training step as a CUDA graph and replays it, which saves calling each kernel from Python.

    A graph reads fixed addresses, so each batch, and the learning rate, is copied into the tensors that were
    recorded.
    """

    def __init__(self, step: Callable[[Batch, Optimizer], Tensor]) -> None:
        self._step, self._inputs = step, list[Tensor]()

    def __call__(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        """Take one step, recording it anew if the batch has other shapes.

        The next call overwrites the loss that this returns.
        """
        inputs = [*batch.tensors(), optimizer.rate]
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self._inputs]:
            return self._record(batch.mapped(torch.clone), optimizer._replace(rate=optimizer.rate.clone()))
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
        return self._loss

    def _record(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        """Take one ordinary step and return its loss, and then record the step as a CUDA graph."""
        # Recording executes nothing and cannot compile, so the ordinary step comes first.
        loss = self._step(batch, optimizer)
        self._inputs, self._graph = [*batch.tensors(), optimizer.rate], torch.cuda.CUDAGraph()
        # Meanwhile another thread may draw the next round, or exchange rows.
        with _collector_paused(), torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._loss = self._step(batch, optimizer)
        return loss


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause Python's garbage collector while a CUDA graph is recorded.

    If it freed an earlier graph or kernel meanwhile, the recording would be spoiled.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
