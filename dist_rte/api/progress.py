"""Progress on standard error: a bar on a terminal or in a notebook, and log lines anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from dist_rte.training.events import Advanced, EpochEnded, Event, Saved, TrainingBegan, TrainingEnded
from dist_rte.training.rounds import PHASES

logger = logging.getLogger(__name__)


@contextmanager
def watching() -> Iterator[Callable[[Event], None]]:
    console = Console(stderr=True)
    has_bar = sys.stderr.isatty() or console.is_jupyter
    columns = (
        TextColumn("epoch {task.completed:.0f}/{task.total}"),
        BarColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", visible=False)

    def watch(event: Event) -> None:
        match event:
            case TrainingBegan(resumed_from_epoch, epochs):
                if resumed_from_epoch == epochs:
                    logger.info("The run has finished its %d epochs", epochs)
                elif resumed_from_epoch is not None:
                    logger.info("Resuming from epoch %d", resumed_from_epoch)
                bar.reset(task, total=epochs, completed=resumed_from_epoch or 0, visible=True)
                if has_bar:
                    bar.start()
            case Advanced(epochs_done):
                bar.update(task, completed=epochs_done)
            case EpochEnded(metrics):
                bar.update(task, description=_headline(metrics))
                if not has_bar:
                    logger.info("epoch %d  %s  %s", metrics["epoch"], _headline(metrics), _costs(metrics))
                elif _validation(metrics):
                    logger.info("epoch %d  %s", metrics["epoch"], _headline(metrics))
            case Saved(checkpoint, seconds) if not has_bar:
                logger.info("Saved checkpoint %s in %.3f s", checkpoint, seconds)
            case TrainingEnded():
                bar.live.stop()

    try:
        yield watch
    finally:
        bar.live.stop()


def _validation(metrics: dict[str, Any]) -> list[str]:
    return [f"{name} {value:.4f}" for name, value in metrics.items() if name.startswith("valid_")]


def _headline(metrics: dict[str, Any]) -> str:
    speed = metrics["triples"] / metrics["seconds"]
    return "  ".join([f"loss {metrics['loss']:.4f}", f"{speed:,.0f} triples/s", *_validation(metrics)])


def _costs(metrics: dict[str, Any]) -> str:
    """One worker exchanges nothing, and its line leaves that out."""
    moved = metrics["bytes_moved"]
    phases = PHASES if moved else ("reading", "training")
    times = ", ".join(f"{phase} {metrics[f'{phase}_seconds']:.3f}" for phase in phases)
    return f"({times} s; {moved / 1e6:,.1f} MB moved)" if moved else f"({times} s)"
