"""What a job tells whoever watches it, and the one thing that it can be told."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias


class Note(NamedTuple):
    text: str


class Restored(NamedTuple):
    checkpoint: str


class TrainingBegan(NamedTuple):
    """From here until `TrainingEnded`, a request to stop is answered with a checkpoint."""

    resumed_from_epoch: int | None
    epochs: int


class Advanced(NamedTuple):
    epochs_done: float


class EpochEnded(NamedTuple):
    metrics: dict[str, Any]


class Saved(NamedTuple):
    checkpoint: str
    seconds: float


class TrainingEnded(NamedTuple):
    pass


Event: TypeAlias = Note | Restored | TrainingBegan | Advanced | EpochEnded | Saved | TrainingEnded


class DriverChannel(NamedTuple):
    """Only the first worker's events are heard. A stop may reach any worker."""

    emit: Callable[[Event], None]
    stop: threading.Event

    def log(self, text: str) -> None:
        self.emit(Note(text))
