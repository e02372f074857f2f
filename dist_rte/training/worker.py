"""The jobs that every worker runs, alone or as one of many."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from dist_rte.checkpoint.manager import CheckpointManager, load
from dist_rte.checkpoint.manifest import FinalEvaluation, FinishedModel, Progress, RunManifest
from dist_rte.checkpoint.run import FencingToken, Run
from dist_rte.data.prepared import HeldOut, PreparedGraph
from dist_rte.errors import DamagedError, InputError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.evaluation.foreign import ForeignSplits
from dist_rte.models import Model, build_model
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.parameter_server.shard import Shard
from dist_rte.settings import EvaluationSettings, Settings
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.checkpointing import Trainer
from dist_rte.training.events import DriverChannel, Restored, TrainingBegan, TrainingEnded
from dist_rte.training.loop.planner import Planner
from dist_rte.training.loop.progress import (
    continued,
    resumed_from,
    triples_per_second,
    with_finished_model_as_best,
)
from dist_rte.training.loop.stepper import Stepper
from dist_rte.training.runtime import torch_threads
from dist_rte.training.warm_start.origin import Origin
from dist_rte.training.warm_start.rows import grow
from partitioning.grid import IDLE


@dataclass(frozen=True)
class TrainingJob:
    token: FencingToken
    manifest: RunManifest
    origin: Origin | None = None

    @cached_property
    def settings(self) -> Settings:
        return self.manifest.parsed_settings()

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        with using_device(self.settings):
            return self._train(group, channel)

    def _train(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        run, settings = self.token.run, self.settings
        require_compiler(settings)
        graph, model = run.graph(), build_model(settings)
        shard = self._allocate(model, graph, group)
        checkpoints = CheckpointManager(self.token, self.manifest, shard, settings.keep_checkpoints)
        evaluator = Evaluator(model, shard, graph, settings)
        stored = checkpoints.restore(channel.log)
        if checkpoints.latest:
            channel.emit(Restored(checkpoints.latest.name))
            progress = resumed_from(checkpoints.latest, settings)
            if settings.validate_every and len(graph.held_out("valid").triples):
                progress = _with_finished_model_validated(progress, checkpoints, evaluator)
        else:
            initialise(shard, model, graph, settings)
            progress = continued(Progress(), settings)
        if settings.init_from and not checkpoints.latest:
            if self.origin is None:
                raise DamagedError(f"{run.location} has no whole checkpoint: give --init-from to begin again")
            grow(shard, model, graph, self.origin, channel.log)
            checkpoints.save(progress)  # from here on, the old run is not needed

        if not progress.finished:
            planner, step = Planner(graph, settings, group), Stepper(model, shard, graph, settings)
            # An empty round compiles the kernels, before the clock starts and before a stop has to wait.
            step(planner.plan(IDLE, np.random.default_rng(0)), 0)
        channel.emit(TrainingBegan(stored.position.epoch if stored else None, settings.epochs))
        if not progress.finished:
            progress = Trainer(settings, shard, self.token, checkpoints, evaluator, channel).train(
                progress, planner, step
            )
        elif not checkpoints.holds(progress):
            checkpoints.save(progress)
        # An attempt may have died between its last commit and the metrics that follow it.
        if group.rank == 0:
            self.token.write_metrics(progress.history)
        channel.emit(TrainingEnded())

        speed, test = (
            triples_per_second(progress.history),
            self._test(graph, shard, checkpoints, evaluator, channel),
        )
        return {**graph.counts, "epochs": progress.position.epoch, "triples_per_second": speed, "test": test}

    def _allocate(self, model: Model, graph: PreparedGraph, group: WorkerGroup) -> Shard:
        # An epoch that has begun keeps the size of its rounds.
        deals = [
            checkpoint.progress.position.schedule for checkpoint in self.token.run.readable_checkpoints()
        ]
        round_rows = max([self.settings.round_rows, *(deal.round_rows for deal in deals if deal)])
        remote_rows = 2 * min(round_rows, graph.entities) if group.size > 1 else 0
        return allocate(model, graph, self.settings, group, remote_rows)

    def _test(
        self,
        graph: PreparedGraph,
        shard: Shard,
        checkpoints: CheckpointManager,
        evaluator: Evaluator,
        channel: DriverChannel,
    ) -> Any:
        """Evaluate the best epoch, unless the run holds that result already."""
        run, asked = self.token.run, self.settings.test_triples
        name = checkpoints.load_model(channel.log)
        stored = run.result()
        is_current = stored is not None and (stored.checkpoint, stored.test_triples) == (name, asked)
        if all(shard.group.all_gather(is_current)):
            return stored and stored.test
        test = evaluator.report(graph.held_out("test"), EvaluationSettings(test_triples=asked))
        result = FinalEvaluation(
            checkpoint=name, test_triples=asked, test=test, thresholds=evaluator.thresholds()
        )
        if shard.group.rank == 0:
            self.token.check()
            result.write(run.result_file)
        return test


def _with_finished_model_validated(
    progress: Progress, checkpoints: CheckpointManager, evaluator: Evaluator
) -> Progress:
    """Without a figure of its own, a finished model would give way to the first epoch that is validated."""
    model = progress.chosen_model
    if not isinstance(model, FinishedModel) or progress.best is not None:
        return progress
    figure = checkpoints.measure(model.checkpoint, evaluator.validate)
    return with_finished_model_as_best(progress, *figure) if figure else progress


@dataclass(frozen=True)
class EvaluationJob:
    run: Run
    checkpoint: str
    settings: Settings
    options: EvaluationSettings
    foreign: ForeignSplits | None
    order: np.ndarray | None = None  # of the split's rows, if a sample is not to follow the stored order

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        with using_device(self.settings):
            return self._evaluate(group)

    def _evaluate(self, group: WorkerGroup) -> dict[str, Any]:
        graph, model = self.run.graph(), build_model(self.settings)
        # SGD has no state, so none is loaded.
        shard = allocate(model, graph, self.settings.model_copy(update={"optimizer": "sgd"}), group)
        load(self.run, self.checkpoint, shard)
        split, known = self.foreign.decode() if self.foreign else (graph.held_out(self.options.split), [])
        if self.order is not None:
            split = HeldOut(
                split.triples[self.order], None if split.labels is None else split.labels[self.order]
            )
        report = Evaluator(model, shard, graph, self.settings, known).report(split, self.options)
        if report is None:
            raise InputError(f"the data has no {self.options.split} triples")
        return report | ({"left_out_trained_on": self.foreign.trained_on} if self.foreign else {})


def require_device(settings: Settings) -> None:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no CUDA device")


def require_compiler(settings: Settings) -> None:
    if settings.torch_compile and settings.backend == "torch":
        _try_compiling(settings.device)


@cache
def _try_compiling(device: str) -> None:
    """Only torch knows all that it needs: a C++ compiler, Python's headers, and for a GPU Triton."""
    try:
        torch.compile(lambda values: values + 1)(torch.zeros(2, device=device))
    except RuntimeError as error:
        cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot compile here ({cause}): install what it lacks, or leave out --torch-compile"
        ) from None


def using_device(settings: Settings) -> AbstractContextManager[None]:
    """Check the device, and return a context in which torch has the job's number of threads."""
    require_device(settings)
    # Beside the kernels, torch has only small jobs, and its idle threads would spin on their cores.
    return torch_threads(1 if settings.backend == "fused" else settings.threads or 1)
