"""Train a plan with autograd: the path for GPUs and for models without a kernel, and the kernels' oracle."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.optimizers import Optimizer
from dist_rte.kernels.plan import Plan
from dist_rte.models import Model
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.device import Device
from dist_rte.store.shard import Shard
from dist_rte.training.batches import Batch, DevicePlan
from dist_rte.training.descent import Descent
from dist_rte.training.replay import Replay

# glibc keeps freed memory up to twice the largest block that it has seen freed, if that was under 32 MB.
_LARGE_BLOCK = 31 << 20


class TorchStep:
    def __init__(self, model: Model, shard: Shard, settings: Settings, device: Device | None = None) -> None:
        self._model, self._shard, self._settings = model, shard, settings
        self._device = device = device or Device.named(settings.device)
        self._blocks = [
            block for block in shard.blocks if block.is_trained or block.name in FROZEN_FLAGS.values()
        ]
        tables = [shard.tables[block.name] for block in self._blocks]
        # Several workers exchange rows through host memory after each round.
        self._is_resident = shard.group.size == 1 and sum(table.nbytes for table in tables) <= device.room
        self._steps: dict[bool, Callable[[Batch, Optimizer], Tensor]] = {}  # by whether relations learn
        np.empty(_LARGE_BLOCK, np.uint8)  # or each step's temporaries would be given fresh pages

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None = None
    ) -> float:
        on_device = DevicePlan(plan, margins, self._device)
        with self._tables_for(on_device) as tables:
            return self.train(on_device, tables, optimizer, relations_learn).item()

    def train(
        self, plan: DevicePlan, tables: Mapping[str, Tensor], optimizer: Optimizer, relations_learn: bool
    ) -> Tensor:
        """On a device that is apart, nothing in here waits for it or copies to it, but to record a graph."""
        settings, total = self._settings, torch.zeros((), dtype=torch.float64, device=self._device.name)
        if relations_learn not in self._steps:
            self._steps = {relations_learn: self._step_on(tables, relations_learn)}
        # As a number, the rate would be compiled in.
        optimizer = optimizer._replace(rate=torch.full_like(total, optimizer.rate))
        chunks = max(1, settings.torch_batch // settings.chunk_size)
        for batch in plan.batches(chunks, fill_last=settings.torch_compile):
            total += self._steps[relations_learn](batch, optimizer)
        return total

    def _step_on(
        self, tables: Mapping[str, Tensor], relations_learn: bool
    ) -> Callable[[Batch, Optimizer], Tensor]:
        learning = self._shard.trained_blocks if relations_learn else self._shard.entity_blocks
        if any(name in tables for name in FROZEN_FLAGS.values()):
            # A global row shapes the scores of frozen rows too.
            learning = [block for block in learning if block.scope != "global"]
        device, compiles = self._device, self._settings.torch_compile
        descent = Descent(self._model, self._settings, tables, learning, device.is_apart or compiles)
        return Replay(descent) if compiles and device.name == "cuda" else descent

    @contextmanager
    def _tables_for(self, plan: DevicePlan) -> Iterator[Mapping[str, Tensor]]:
        """Unless they are staged, these are the same tensors in every round."""
        tables, device = self._shard.tables, self._device
        if not device.is_apart:
            yield {block.name: tables[block.name] for block in self._blocks}
        elif self._is_resident:
            yield {block.name: tables.lent_to(device, block.name) for block in self._blocks}
        else:
            touched = plan.renumber().cpu()
            rows = {block.name: touched if block.scope == "entity" else slice(None) for block in self._blocks}
            staged = {name: device.receive(tables[name][chosen]) for name, chosen in rows.items()}
            yield staged
            self._steps.clear()
            for block in self._shard.trained_blocks:
                tables[block.name][rows[block.name]] = staged[block.name].cpu()
