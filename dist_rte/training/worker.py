"""The training and evaluation jobs, which the driver sends to every worker to be called there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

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
from dist_rte.training.checkpointing import Checkpointer
from dist_rte.training.events import DriverChannel, Restored, TrainingBegan, TrainingEnded
from dist_rte.training.loop.progress import (
    continued,
    resumed_from,
    triples_per_second,
    with_finished_model_as_best,
)
from dist_rte.training.loop.trainer import Trainer
from dist_rte.training.runtime import require_compiler, using_device
from dist_rte.training.warm_start.origin import Origin
from dist_rte.training.warm_start.rows import grow


@dataclass(frozen=True)
class TrainingJob:
    """One worker's part in a run: load or initialise its parameters, train them, and test the best epoch.

    `token` is the fencing token that lets the job write to the run, and `origin` is the old run of a warm
    start.
    """

    token: FencingToken
    manifest: RunManifest
    origin: Origin | None = None

    @cached_property
    def settings(self) -> Settings:
        return self.manifest.parsed_settings()

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        """Run the job, and return the graph's counts, the epochs done, the speed and the test metrics."""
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

        trainer = None if progress.finished else Trainer(model, shard, graph, settings, evaluator)
        if trainer:
            trainer.compile_kernels()
        channel.emit(TrainingBegan(stored.position.epoch if stored else None, settings.epochs))
        if trainer:
            progress = Checkpointer(settings, shard, self.token, checkpoints, channel).run(trainer, progress)
        elif not checkpoints.holds(progress):
            checkpoints.save(progress)
        # An earlier attempt may have died after its last checkpoint, before it wrote the metrics.
        if group.rank == 0:
            self.token.write_metrics(progress.history)
        channel.emit(TrainingEnded())

        speed = triples_per_second(progress.history)
        test = self._test(graph, shard, checkpoints, evaluator, channel)
        return {**graph.counts, "epochs": progress.position.epoch, "triples_per_second": speed, "test": test}

    def _allocate(self, model: Model, graph: PreparedGraph, group: WorkerGroup) -> Shard:
        """Return this worker's zeroed parameter tables, with space for rows pulled from the others."""
        # An epoch that has begun keeps the `round_rows` that it began with, so there must be room for that.
        schedules = [
            checkpoint.progress.position.schedule for checkpoint in self.token.run.readable_checkpoints()
        ]
        round_rows = max([self.settings.round_rows, *(each.round_rows for each in schedules if each)])
        # Twice, because the next round's remote rows arrive while this round's are in use.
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
        """Return the trained model's test metrics. They are computed and stored, unless the run has them."""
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
    """Return the progress of an extended run, with a validation figure for the model it had finished with.

    If that model was never validated, the first new epoch to be validated would otherwise replace it, however
    poor that epoch was.
    """
    model = progress.chosen_model
    if not isinstance(model, FinishedModel) or progress.best is not None:
        return progress
    figure = checkpoints.measure(model.checkpoint, evaluator.validate)
    return with_finished_model_as_best(progress, *figure) if figure else progress


@dataclass(frozen=True)
class EvaluationJob:
    """One worker's part in evaluating a checkpoint, on the run's own split or on other data, `foreign`."""

    run: Run
    checkpoint: str
    settings: Settings
    options: EvaluationSettings
    foreign: ForeignSplits | None
    order: np.ndarray | None = None  # a reordering of the split's rows, which decides what a sample takes

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        """Run the job, and return the metrics that `dist-rte evaluate` prints."""
        with using_device(self.settings):
            return self._evaluate(group)

    def _evaluate(self, group: WorkerGroup) -> dict[str, Any]:
        graph, model = self.run.graph(), build_model(self.settings)
        # With SGD the shard has no room for optimizer state, so none is loaded.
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
