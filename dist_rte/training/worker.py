"""The jobs that every worker runs, alone or as one of many."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from dist_rte.checkpoint.keeper import Keeper, load
from dist_rte.checkpoint.manifest import Progress, Result, RunManifest
from dist_rte.checkpoint.run import Claim, Run
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.evaluation.foreign import ForeignSplits
from dist_rte.models import Model, build_model
from dist_rte.settings import EvaluationSettings, Settings
from dist_rte.store.group import Group
from dist_rte.store.shard import Shard
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.events import Link, Restored, TrainingBegan, TrainingEnded
from dist_rte.training.growth import grow
from dist_rte.training.origin import Origin
from dist_rte.training.planner import Planner
from dist_rte.training.progress import continued, triples_per_second
from dist_rte.training.stepper import Stepper
from dist_rte.training.trainer import Trainer
from partitioning.grid import IDLE


@dataclass(frozen=True)
class TrainingJob:
    claim: Claim
    manifest: RunManifest
    origin: Origin | None = None

    @cached_property
    def settings(self) -> Settings:
        return self.manifest.parsed_settings()

    def __call__(self, group: Group, link: Link) -> dict[str, Any]:
        run, settings = self.claim.run, self.settings
        use_device(settings)
        require_compiler(settings)
        graph, model = run.graph(), build_model(settings)
        shard = self._allocate(model, graph, group)
        keeper = Keeper(self.claim, self.manifest, shard, settings.keep_checkpoints)
        evaluator = Evaluator(model, shard, graph, settings)
        stored = keeper.restore(link.say)
        if keeper.latest:
            link.emit(Restored(keeper.latest.name))
        else:
            initialise(shard, model, graph, settings)
        progress = continued(stored or Progress(), settings)
        if settings.init_from and not keeper.latest:
            if self.origin is None:
                raise DamagedError(f"{run.location} has no whole checkpoint: give --init-from to begin again")
            grow(shard, model, graph, self.origin, link.say)
            keeper.save(progress)  # from here on, the old run is not needed

        if not progress.finished:
            planner, step = Planner(graph, settings, group), Stepper(model, shard, graph, settings)
            # An empty round compiles the kernels, before the clock starts and before a stop has to wait.
            step(planner.plan(IDLE, np.random.default_rng(0)), 0)
        link.emit(TrainingBegan(stored.position.epoch if stored else None, settings.epochs))
        if not progress.finished:
            progress = Trainer(settings, shard, self.claim, keeper, evaluator, link).train(
                progress, planner, step
            )
        elif not keeper.holds(progress):
            keeper.save(progress)
        # An attempt may have died between its last commit and the metrics that follow it.
        if group.rank == 0:
            self.claim.publish(progress.history)
        link.emit(TrainingEnded())

        speed, test = triples_per_second(progress.history), self._test(graph, shard, keeper, evaluator, link)
        return {**graph.counts, "epochs": progress.position.epoch, "triples_per_second": speed, "test": test}

    def _allocate(self, model: Model, graph: PreparedGraph, group: Group) -> Shard:
        # An epoch that has begun keeps the size of its rounds.
        deals = [checkpoint.progress.position.deal for checkpoint in self.claim.run.readable_checkpoints()]
        round_rows = max([self.settings.round_rows, *(deal.round_rows for deal in deals if deal)])
        guests = 2 * min(round_rows, graph.entities) if group.size > 1 else 0
        return allocate(model, graph, self.settings, group, guests)

    def _test(
        self, graph: PreparedGraph, shard: Shard, keeper: Keeper, evaluator: Evaluator, link: Link
    ) -> Any:
        """Evaluate the best epoch, unless the run holds that result already."""
        run, asked = self.claim.run, self.settings.test_triples
        name = keeper.load_model(link.say)
        stored = run.result()
        is_current = stored is not None and (stored.checkpoint, stored.test_triples) == (name, asked)
        if all(shard.group.share(is_current)):
            return stored and stored.test
        test = evaluator.report(graph.held_out("test"), EvaluationSettings(test_triples=asked))
        result = Result(checkpoint=name, test_triples=asked, test=test, thresholds=evaluator.thresholds())
        if shard.group.rank == 0:
            self.claim.check()
            result.write(run.result_file)
        return test


@dataclass(frozen=True)
class EvaluationJob:
    run: Run
    checkpoint: str
    settings: Settings
    options: EvaluationSettings
    foreign: ForeignSplits | None

    def __call__(self, group: Group, link: Link) -> dict[str, Any]:
        use_device(self.settings)
        graph, model = self.run.graph(), build_model(self.settings)
        # SGD has no state, so none is loaded.
        shard = allocate(model, graph, self.settings.model_copy(update={"optimizer": "sgd"}), group)
        load(self.run, self.checkpoint, shard)
        split, known = self.foreign.decode() if self.foreign else (graph.held_out(self.options.split), [])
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


def use_device(settings: Settings) -> None:
    require_device(settings)
    # Beside the kernels, torch has only small jobs, and its idle threads would spin on their cores.
    torch.set_num_threads(1 if settings.backend == "fused" else settings.threads or 1)
