"""Train one round's plan, with the rate and the margins that are due."""

from dist_rte.checkpoint.manifest import Position
from dist_rte.data.prepared import PreparedGraph
from dist_rte.kernels.fused import fused_form
from dist_rte.kernels.optimizers import Optimizer
from dist_rte.kernels.plan import Plan
from dist_rte.models import Model
from dist_rte.settings import Settings
from dist_rte.store.shard import Shard
from dist_rte.training.fused_step import FusedStep
from dist_rte.training.margins import AdaptiveMargins
from dist_rte.training.optimizers import rate_factor
from dist_rte.training.torch_step import TorchStep


class Stepper:
    def __init__(self, model: Model, shard: Shard, graph: PreparedGraph, settings: Settings) -> None:
        self._settings, self._optimizer = settings, shard.optimizer
        fused = fused_form(model) if settings.backend == "fused" else None
        self._backend = FusedStep(fused, shard, settings) if fused else TorchStep(model, shard, settings)
        self._margins = (
            None if settings.margin_policy == "fixed" else AdaptiveMargins(model, shard, graph, settings)
        )

    def get_ready(self, position: Position) -> None:
        """All workers call this before each round, while every row is at home."""
        if self._margins:
            self._margins.refresh_if_due(position)

    def __call__(self, plan: Plan, epochs_done: float) -> float:
        """`epochs_done` is at the round's middle, so that short and long rounds average alike."""
        settings = self._settings
        rate = (settings.lr or 0) * rate_factor(settings.lr_decay, epochs_done / settings.epochs)
        optimizer = Optimizer(self._optimizer, rate, float(settings.clip))
        margins = self._margins.of(plan) if self._margins else None
        return self._backend(plan, optimizer, epochs_done >= settings.frozen_epochs, margins)
