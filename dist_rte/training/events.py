"""The events that a job's workers report to its driver, and the channel that carries them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias


class Note(NamedTuple):
    """A message for the user's log."""

    text: str


class Planned(NamedTuple):
    """A line of the job's plan, for the user's log: its memory and epochs, or its expected time."""

    text: str


class Restored(NamedTuple):
    """The workers have loaded the checkpoint of this name."""

    checkpoint: str


class TrainingBegan(NamedTuple):
    """Training has begun. From now until it ends, a request to stop is answered by saving a checkpoint."""

    resumed_from_epoch: int | None
    epochs: int


class Advanced(NamedTuple):
    """A round has ended. `epochs_done` has a fraction if that was within an epoch."""

    epochs_done: float


class EpochEnded(NamedTuple):
    """An epoch has ended. `metrics` is its line of metrics.jsonl."""

    metrics: dict[str, Any]


class Saved(NamedTuple):
    """The checkpoint of this name has been committed, which took `seconds`."""

    checkpoint: str
    seconds: float


class TrainingEnded(NamedTuple):
    """Training has ended and its last checkpoint is saved. Only the evaluation on the test split remains."""

    pass


Event: TypeAlias = Note | Planned | Restored | TrainingBegan | Advanced | EpochEnded | Saved | TrainingEnded


class DriverChannel(NamedTuple):
    """A worker's connection to the driver: it sends events with `emit`, and `stop` is set to ask it to stop.

    Only rank 0's events reach the driver. A request to stop may reach any worker first.
    """

    emit: Callable[[Event], None]
    stop: threading.Event

    def log(self, text: str) -> None:
        """Send a message to the user's log."""
        self.emit(Note(text))
