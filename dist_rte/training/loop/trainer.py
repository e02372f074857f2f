"""The training loop, which serves runs on any number of workers and tuning trials alike.

A *round* is the training between two exchanges of rows, and an epoch has one or more. The loop yields after
each round, and leaves checkpoints, progress reports and requests to stop to its caller.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from dist_rte.checkpoint.manifest import Progress
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.models import Model
from dist_rte.parameter_server.shard import Shard
from dist_rte.settings import Settings
from dist_rte.training.loop.planner import Planner
from dist_rte.training.loop.progress import after_round, after_validation
from dist_rte.training.loop.rounds import PHASES, train_rounds
from dist_rte.training.loop.stepper import Stepper
from partitioning.grid import IDLE

# A mean loss above this counts as divergence: at such distances float32 cannot tell good triples from bad.
_LARGEST_MEAN_LOSS = 1e6


class Requests(NamedTuple):
    """Whether a worker wants to save a checkpoint, or to stop, after the current round."""

    save: bool = False
    stop: bool = False


class RoundResult(NamedTuple):
    """The state of training after one round. Apart from timings, it is the same on every worker."""

    progress: Progress
    epochs_done: float  # with a fraction, if the round ended within an epoch
    triples: float  # trained in this round, by all workers together
    validation: tuple[str, float] | None  # the metric's name and value, if the round ended with a validation
    requests: Requests  # what any of the workers asked for

    @property
    def ends_epoch(self) -> bool:
        """Whether this was the last round of its epoch."""
        return self.progress.position.schedule is None


class Trainer:
    """Trains one worker's shard of the parameters. All workers must make the same calls in the same order."""

    def __init__(
        self, model: Model, shard: Shard, graph: PreparedGraph, settings: Settings, evaluator: Evaluator
    ) -> None:
        self._settings, self._shard, self._evaluator = settings, shard, evaluator
        self._planner = Planner(graph, settings, shard.group)
        self._step = Stepper(model, shard, graph, settings)

    def compile_kernels(self) -> None:
        """Train a round without triples, so that compiling is not timed and cannot delay a stop."""
        self._step(self._planner.plan(IDLE, np.random.default_rng(0)), 0)

    def train(
        self,
        progress: Progress,
        attempt: int = 0,
        own_requests: Callable[[], Requests] = Requests,
        next_checkpoint: Callable[[], str] = lambda: "",
    ) -> Generator[RoundResult, None, None]:
        """Train from `progress` until the last epoch or an early stop, and yield the result of each round.

        At each yield every row is with its owner, so the caller may save or evaluate the parameters. A loss
        or a validation that is not finite raises a DivergedError.

        Args:
            attempt: The number of this try at the run, which is recorded in each epoch's metrics.
            own_requests: Returns what this worker asks for. It is called once after each round.
            next_checkpoint: Returns the name under which the caller will save an epoch that validates best.
        """
        with closing(
            train_rounds(self._planner.rounds(progress.position), self._shard, self._step)
        ) as rounds:
            started = time.perf_counter()
            self._step.get_ready(progress.position)
            for planned, own_statistics in rounds:
                statistics, requests = self._all_reduce(own_statistics, own_requests())
                if not abs(statistics["loss"]) <= _LARGEST_MEAN_LOSS * statistics["triples"]:  # or it is NaN
                    raise DivergedError(f"training diverged in epoch {progress.position.epoch + 1}")
                statistics["seconds"] = time.perf_counter() - started
                progress = after_round(progress, planned.position, statistics, attempt)
                validation = self._evaluator.validate() if self._is_validation_due(progress) else None
                if validation:
                    progress = after_validation(
                        progress, *validation, next_checkpoint(), self._settings.patience
                    )
                yield RoundResult(progress, planned.end, statistics["triples"], validation, requests)
                if progress.finished:
                    return
                started = time.perf_counter()
                self._step.get_ready(progress.position)

    def _all_reduce(
        self, statistics: dict[str, float], requests: Requests
    ) -> tuple[dict[str, float], Requests]:
        """Return a round's statistics over all workers, and the requests that any of them has made.

        Times are averaged, and everything else is summed. One collective carries both results.
        """
        group = self._shard.group
        *sums, save, stop = group.sum(np.array([*statistics.values(), *requests], np.float64)).tolist()
        combined = {
            name: total / group.size if name in PHASES else total
            for name, total in zip(statistics, sums, strict=True)
        }
        return combined, Requests(save > 0, stop > 0)

    def _is_validation_due(self, progress: Progress) -> bool:
        """Return whether an epoch has just ended that is the last, or a multiple of `validate_every`."""
        every, position = self._settings.validate_every, progress.position
        if not every or position.schedule is not None:
            return False
        return position.epoch % every == 0 or progress.finished
