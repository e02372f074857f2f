"""Progress on standard error: a bar on a terminal or in a notebook, and log lines anywhere else."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from dist_rte.training.events import Advanced, EpochEnded, Event, Saved, TrainingBegan, TrainingEnded
from dist_rte.training.loop.rounds import PHASES

logger = logging.getLogger(__name__)

_LINES = 20
_LEAST_SECONDS_BEFORE_A_LINE_WITHIN_AN_EPOCH = 30


@contextmanager
def watching() -> Iterator[Callable[[Event], None]]:
    """Yield a function that shows the events of a training job."""
    console = Console(stderr=True)
    display = ProgressBar(console) if sys.stderr.isatty() or console.is_jupyter else ProgressLog()

    def watch(event: Event) -> None:
        match event:
            case TrainingBegan(resumed_from_epoch, epochs) if resumed_from_epoch == epochs:
                logger.info("The run has finished its %d epochs", epochs)
            case TrainingBegan(resumed_from_epoch) if resumed_from_epoch is not None:
                logger.info("Resuming from epoch %d", resumed_from_epoch)
        display.show(event)

    try:
        yield watch
    finally:
        if isinstance(display, ProgressBar):
            display.close()


class ProgressBar:
    """A bar that vanishes when training ends, and leaves a line for each validation."""

    def __init__(self, console: Console) -> None:
        columns = (
            TextColumn("epoch {task.completed:.0f}/{task.total}"),
            BarColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("", visible=False)

    def show(self, event: Event) -> None:
        """Update the bar for an event of training."""
        match event:
            case TrainingBegan(resumed_from_epoch, epochs):
                self._bar.reset(self._task, total=epochs, completed=resumed_from_epoch or 0, visible=True)
                self._bar.start()
            case Advanced(epochs_done):
                self._bar.update(self._task, completed=epochs_done)
            case EpochEnded(metrics):
                headline = "  ".join([_loss_and_speed(metrics), *_validation(metrics)])
                self._bar.update(self._task, description=headline)
                if _validation(metrics):
                    logger.info("epoch %d  %s", metrics["epoch"], headline)
            case TrainingEnded():
                self.close()

    def close(self) -> None:
        self._bar.live.stop()


class ProgressLog:
    """About twenty lines for a job of any length, each with the epochs done and the time left.

    The first two epochs get a line too, so that even a very long job soon shows its speed.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._begin(0, 0)

    def _begin(self, first: int, epochs: int) -> None:
        """Reset the log for a job that trains from epoch `first` until `epochs`."""
        self._first, self._epochs, self._logged_until = first, epochs, float(first)
        self._began_at = self._logged_at = self._clock()
        self._first_round: tuple[float, float] | None = None  # the epochs done after it, and when
        self._unlogged: dict[str, Any] | None = None  # the latest epoch, if it got no line
        self._validated: dict[str, Any] | None = None  # the latest epoch whose validation is yet to be shown

    def show(self, event: Event) -> None:
        """Take note of an event of training, and log a line if one is due."""
        match event:
            case TrainingBegan(resumed_from_epoch, epochs):
                self._begin(resumed_from_epoch or 0, epochs)
            case Advanced(done):
                # A job may resume within an epoch, so its pace counts from the end of its first round.
                self._first_round = self._first_round or (done, self._clock())
                is_slow = self._clock() - self._logged_at >= _LEAST_SECONDS_BEFORE_A_LINE_WITHIN_AN_EPOCH
                if done % 1 and is_slow and self._epochs - self._first < _LINES and self._is_due(done):
                    self._log(done, [])
            case EpochEnded(metrics):
                self._unlogged = metrics
                self._validated = metrics if _validation(metrics) else self._validated
                if metrics["epoch"] <= self._first + 2 or self._is_due(metrics["epoch"]):
                    self._log_epoch(metrics)
            case Saved(checkpoint, seconds):
                logger.info("Saved checkpoint %s in %.3f s", checkpoint, seconds)
            case TrainingEnded() if self._unlogged:  # the job has stopped early
                self._log_epoch(self._unlogged, is_last=True)

    def _is_due(self, done: float) -> bool:
        """Return whether `done` epochs pass another twentieth of the job, or end an epoch of a short job."""
        length = self._epochs - self._first
        now, before = (
            math.floor(_LINES * (each - self._first) / length) for each in (done, self._logged_until)
        )
        return now > before or (length < _LINES and not done % 1)

    def _log_epoch(self, metrics: dict[str, Any], is_last: bool = False) -> None:
        """Log an epoch's loss, speed and times, with the latest validation that has not been shown yet."""
        figures = [_loss_and_speed(metrics)]
        if validated := self._validated:
            when = "" if validated is metrics else f" at epoch {validated['epoch']}"
            figures += [figure + when for figure in _validation(validated)]
        self._log(metrics["epoch"], [*figures, _costs(metrics)], is_last)
        self._unlogged = self._validated = None

    def _log(self, done: float, figures: list[str], is_last: bool = False) -> None:
        """Log one line: the epochs done, an estimate of the time left, and the `figures`."""
        now = self._clock()
        start, started_at = float(self._first), self._began_at
        if self._first_round and done > self._first_round[0]:
            start, started_at = self._first_round
        left = 0 if is_last else (now - started_at) / (done - start) * (self._epochs - done)
        position = f"epoch {round(done, 2):.10g} of {self._epochs}"
        logger.info("%s", "  ".join([position, f"{_duration(left)} left", *figures]))
        self._logged_until, self._logged_at = done, now


def _duration(seconds: float) -> str:
    """Return a time in its two largest units, such as "2 min 5 s"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def _validation(metrics: dict[str, Any]) -> list[str]:
    """Return an epoch's validation figures as text, such as "valid_mrr 0.4812". There may be none."""
    return [f"{name} {value:.4f}" for name, value in metrics.items() if name.startswith("valid_")]


def _loss_and_speed(metrics: dict[str, Any]) -> str:
    return f"loss {metrics['loss']:.4f}  {metrics['triples'] / metrics['seconds']:,.0f} triples/s"


def _costs(metrics: dict[str, Any]) -> str:
    """Return the epoch's time by phase. One worker exchanges nothing, so those phases are left out for it."""
    moved = metrics["bytes_moved"]
    phases = PHASES if moved else ("reading", "training")
    times = ", ".join(f"{phase} {metrics[f'{phase}_seconds']:.3f}" for phase in phases)
    return f"({times} s; {moved / 1e6:,.1f} MB moved)" if moved else f"({times} s)"
