"""Run one trial: train in memory, without checkpoints, only to see how well the settings validate."""

from collections.abc import Callable, Collection, Generator
from contextlib import closing
from typing import NamedTuple

from dist_rte.checkpoint.manifest import Progress
from dist_rte.data.prepared import PreparedGraph, true_triples
from dist_rte.errors import DivergedError, InputError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.models import build_model
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.settings import Settings
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.loop.progress import continued
from dist_rte.training.loop.trainer import Trainer
from dist_rte.training.runtime import using_device
from dist_rte.tuning.study import Figure


class Validation(NamedTuple):
    """One validation during a trial."""

    now: Figure
    result: Figure | None  # only in a trial's last validation: the figure of the best epoch


def run_trial(
    graph: PreparedGraph,
    settings: Settings,
    also_at: Collection[int] = (),
    must_stop: Callable[[], bool] = lambda: False,
) -> Generator[Validation, None, None]:
    """Train as a run with one worker would, and yield each validation. Divergence raises a DivergedError.

    It validates when that run would, and after the last epoch. It also validates after the epochs `also_at`,
    but those figures affect neither the best epoch nor early stopping. If `must_stop` returns true after a
    round, the trial ends without a result.
    """
    require_validation(graph)
    overrides = {
        "validate_every": settings.validate_every or settings.epochs,
        # Each trial would compile its own constants in, and that takes longer than most trials do.
        "torch_compile": False,
    }
    settings, graph = settings.model_copy(update=overrides), _without_test(graph)
    with using_device(settings):
        model = build_model(settings)
        shard = allocate(model, graph, settings, SoloGroup())
        initialise(shard, model, graph, settings)
        evaluator = Evaluator(model, shard, graph, settings)
        trainer = Trainer(model, shard, graph, settings, evaluator)
        with closing(trainer.train(continued(Progress(), settings))) as rounds:
            for result in rounds:
                epoch, validation = result.progress.position.epoch, result.validation
                if not validation and result.ends_epoch and epoch in also_at:
                    validation = evaluator.validate()
                if validation:
                    if not shard.is_finite():
                        raise DivergedError(f"training diverged by epoch {epoch}")
                    now = Figure(epoch, *validation)
                    best = result.progress.best if result.progress.finished else None
                    yield Validation(now, Figure(best.epoch, now.name, best.value) if best else None)
                if must_stop():
                    return


def require_validation(graph: PreparedGraph) -> None:
    """Raise an InputError if the graph has no true validation triples."""
    if not len(true_triples(graph.held_out("valid"))):
        raise InputError("settings are chosen on validation triples, and the data has none")


def _without_test(graph: PreparedGraph) -> PreparedGraph:
    """Return the graph with an empty test split, so that filtered ranks cannot depend on the test triples."""
    tables = {**graph.manifest.tables, "test": []}
    return PreparedGraph(graph.location, graph.manifest.model_copy(update={"tables": tables}))
