"""Train once, in memory, only to see how well the settings validate."""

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
from dist_rte.training.checkpointing import has_diverged
from dist_rte.training.loop.planner import Planner
from dist_rte.training.loop.progress import after_round, after_validation, continued
from dist_rte.training.loop.rounds import train_rounds
from dist_rte.training.loop.stepper import Stepper
from dist_rte.training.worker import using_device


class Figure(NamedTuple):
    epoch: int
    name: str  # such as valid_mrr
    value: float

    @property
    def merit(self) -> float:
        """Higher is better, whatever the figure."""
        return -self.value if self.name.endswith("mean_rank") else self.value


class Validation(NamedTuple):
    now: Figure
    result: Figure | None  # in the last of a trial: that of the epoch which `train` would keep


def run_trial(
    graph: PreparedGraph,
    settings: Settings,
    also_at: Collection[int] = (),
    must_stop: Callable[[], bool] = lambda: False,
) -> Generator[Validation, None, None]:
    """Train as `train` does on one worker, with resolved settings. It may raise a DivergedError.

    It validates where `train` would, and after the last epoch. A validation after an epoch of `also_at`
    has no say in the result. If `must_stop` says so after a round, the trial ends without a result.
    """
    require_validation(graph)
    with using_device(settings):
        yield from _validations(graph, settings, also_at, must_stop)


def _validations(
    graph: PreparedGraph, settings: Settings, also_at: Collection[int], must_stop: Callable[[], bool]
) -> Generator[Validation, None, None]:
    # Each trial would compile its own constants in, and that takes longer than most trials do.
    settings = settings.model_copy(update={"torch_compile": False})
    graph, model, group = _without_test(graph), build_model(settings), SoloGroup()
    shard = allocate(model, graph, settings, group)
    initialise(shard, model, graph, settings)
    evaluator, step = Evaluator(model, shard, graph, settings), Stepper(model, shard, graph, settings)
    progress, every = continued(Progress(), settings), settings.validate_every or settings.epochs
    step.get_ready(progress.position)
    with closing(
        train_rounds(Planner(graph, settings, group).rounds(progress.position), shard, step)
    ) as rounds:
        for planned, tally in rounds:
            progress = after_round(progress, planned.position, tally | {"seconds": 0}, attempt=0)
            epoch, has_ended = progress.position.epoch, planned.position.schedule is None
            counts = has_ended and (epoch % every == 0 or progress.finished)
            is_due = counts or (has_ended and epoch in also_at)
            if has_diverged(tally["loss"], tally["triples"]) or (is_due and not shard.is_finite()):
                raise DivergedError(f"training diverged by epoch {epoch + (not has_ended)}")
            if is_due and (figure := evaluator.validate()):
                if counts:
                    progress = after_validation(progress, *figure, "", settings.patience)
                best = progress.best if progress.finished else None
                result = Figure(best.epoch, figure[0], best.value) if best else None
                yield Validation(Figure(epoch, *figure), result)
            if progress.finished or must_stop():
                return
            step.get_ready(progress.position)


def require_validation(graph: PreparedGraph) -> None:
    if not len(true_triples(graph.held_out("valid"))):
        raise InputError("settings are chosen on validation triples, and the data has none")


def _without_test(graph: PreparedGraph) -> PreparedGraph:
    """Filtered ranks would otherwise depend on the test triples."""
    tables = {**graph.manifest.tables, "test": []}
    return PreparedGraph(graph.location, graph.manifest.model_copy(update={"tables": tables}))
