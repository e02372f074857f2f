"""Train one round on the run's backend, with the learning rate and the margins that are due.

A round's *plan* holds its shuffled triples and their negatives, and a *shard* holds a worker's parameters.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from dist_rte.checkpoint.manifest import Position
from dist_rte.data.prepared import PreparedGraph
from dist_rte.formulas.optimizers import Optimizer
from dist_rte.kernels.fused import FusedModel, relation_tables
from dist_rte.kernels.training.chunk import TrainingScratch
from dist_rte.kernels.training.locks import allocate_locks
from dist_rte.kernels.training.losses import Loss
from dist_rte.kernels.training.step import TrainingTables, train_chunks
from dist_rte.models import Model, fused_form
from dist_rte.models.biases import BIAS
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan
from dist_rte.settings import Settings
from dist_rte.training.autograd.step import TorchStep
from dist_rte.training.hierarchy import HierarchyStep
from dist_rte.training.margins.adaptive import AdaptiveMargins
from dist_rte.training.threads import TrainingThreads


class Stepper:
    """Trains a shard on one plan at a time, by the fused kernels or by autograd."""

    def __init__(self, model: Model, shard: Shard, graph: PreparedGraph, settings: Settings) -> None:
        self._settings, self._optimizer = settings, shard.optimizer
        self._backend = _backend_for(model, shard, graph, settings)
        self._margins = (
            None if settings.margin_policy == "fixed" else AdaptiveMargins(model, shard, graph, settings)
        )

    def get_ready(self, position: Position) -> None:
        """Refresh any adaptive margins that are due.

        All workers must call this before each round, while every row is with its owner.
        """
        if self._margins:
            self._margins.refresh_if_due(position)

    def __call__(self, plan: Plan, epochs_done: float) -> float:
        """Train a plan, and return the sum of its triples' losses.

        `epochs_done` sets the learning rate. It is measured at the middle of the round, so that the mean rate
        does not depend on the length of the rounds.
        """
        settings = self._settings
        rate = (settings.lr or 0) * rate_factor(settings.lr_decay, epochs_done / settings.epochs)
        optimizer = Optimizer(self._optimizer, rate, float(settings.clip))
        margins = self._margins.of(plan) if self._margins else None
        return self._backend(plan, optimizer, epochs_done >= settings.frozen_epochs, margins)


def rate_factor(decay: str, share_done: float) -> float:
    """Return the factor on the learning rate, under an `lr_decay`, once this share of the run is done."""
    return {"none": 1.0, "linear": 1 - share_done, "cosine": (1 + math.cos(math.pi * share_done)) / 2}[decay]


def _backend_for(
    model: Model, shard: Shard, graph: PreparedGraph, settings: Settings
) -> "FusedStep | TorchStep | HierarchyStep":
    if settings.task == "hierarchy":
        return HierarchyStep(model, shard, graph.hierarchy(), settings)
    if settings.backend == "torch":
        return TorchStep(model, shard, settings)
    if settings.backend == "fused" and (fused := fused_form(model)):
        return FusedStep(fused, shard, settings)
    raise NotImplementedError(f"the backend {settings.backend} cannot train {settings.model}")


class FusedStep:
    """Trains with the fused kernel, on Hogwild threads that update the worker's tables in place."""

    def __init__(self, model: FusedModel, shard: Shard, settings: Settings) -> None:
        dtype = shard.tables["embedding"].numpy().dtype

        def rows(name: str, dtype: DTypeLike = dtype) -> np.ndarray:
            """Return a block's table, or an array with no rows if the run does not have that block."""
            return shard.tables[name].numpy() if name in shard.tables else np.empty((0, 1), dtype)

        blocks = {block.name: block for block in (BIAS, *shard.entity_blocks)}
        entities, biases = (blocks[name].for_kernels(rows(name)) for name in ("embedding", BIAS.name))
        learned = [block.for_kernels(rows(block.name)) for block in shard.replicated_blocks]
        relations, self._has_relations = relation_tables(learned, dtype), bool(learned)
        frozen = rows(FROZEN_FLAGS["entity"], np.float32), rows(FROZEN_FLAGS["relation"], np.float32)
        self._model, self._loss = model, Loss.of(settings)
        locks = allocate_locks(entities.rows, settings.threads or 1)
        self._tables = TrainingTables(entities, biases, relations, *frozen, locks)
        shape = settings.chunk_size, settings.negatives, settings.sharing == "chunk"
        self._threads = TrainingThreads(
            settings.threads or 1,
            lambda: TrainingScratch.allocate(len(model.space), entities, relations, *shape),
        )

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None = None
    ) -> float:
        """Train a plan, and return the sum of its losses. Adaptive `margins` are [corrupted side, triple]."""
        margins = np.empty((2, 0), np.float32) if margins is None else margins
        relations_learn = relations_learn and self._has_relations
        task = self._model, self._tables, plan, margins, self._loss, optimizer, relations_learn
        return self._threads.run(lambda scratch, next_chunk: train_chunks(*task, *scratch, next_chunk))
