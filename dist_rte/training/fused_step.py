"""Train a plan with the fused kernel, on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dist_rte.kernels.fused import FusedModel, as_table
from dist_rte.kernels.losses import Loss
from dist_rte.kernels.optimizers import Optimizer
from dist_rte.kernels.plan import Plan
from dist_rte.kernels.scratch import Scratch
from dist_rte.kernels.step import Tables, train_chunks
from dist_rte.models.biases import BIAS
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.shard import Shard


class FusedStep:
    def __init__(self, model: FusedModel, shard: Shard, settings: Settings) -> None:
        def rows(name: str) -> np.ndarray:
            """A table that the run does not have has none."""
            return shard.tables[name].numpy() if name in shard.tables else np.empty((0, 1), np.float32)

        entities, biases, *_ = (as_table(block, rows(block.name)) for block in (*shard.entity_blocks, BIAS))
        relations = tuple(as_table(block, rows(block.name)) for block in shard.replicated_blocks)
        self._model = model
        self._tables = Tables(entities, biases, relations, *map(rows, FROZEN_FLAGS.values()))
        self._loss = Loss.of(settings)
        shape = settings.chunk_size, settings.negatives, settings.sharing == "chunk"
        self._scratch = [
            Scratch.allocate(len(model.space), entities, relations, *shape)
            for _ in range(settings.threads or 1)
        ]
        self._helpers = ThreadPoolExecutor(len(self._scratch))

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None = None
    ) -> float:
        margins = np.empty((2, 0), np.float32) if margins is None else margins
        task = self._model, self._tables, plan, margins, self._loss, optimizer, relations_learn
        next_chunk = np.zeros(1, np.int64)
        own, *others = self._scratch
        helping = [self._helpers.submit(train_chunks, *task, *scratch, next_chunk) for scratch in others]
        return train_chunks(*task, *own, next_chunk) + sum(helper.result() for helper in helping)
