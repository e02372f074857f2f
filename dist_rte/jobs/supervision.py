"""Supervise a job: retry it after transient failures, and turn SIGINT and SIGTERM into a checkpoint."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

from dist_rte.errors import StoppedError, TransientError
from dist_rte.system import InsufficientMemoryError
from dist_rte.training.events import (
    DriverChannel,
    Event,
    Note,
    Planned,
    Restored,
    Saved,
    TrainingBegan,
    TrainingEnded,
)

logger = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")


class Supervisor:
    """Runs the attempts at a job, and receives its workers' events through `channel`.

    It allows `retries` failures in a row, and each saved checkpoint resets that count. `watch` is called with
    every event.
    """

    def __init__(self, retries: int, watch: Callable[[Event], None] | None = None) -> None:
        self.channel = DriverChannel(self._on_event, threading.Event())
        self.began: TrainingBegan | None = None  # from the first attempt that reached training
        self._retries, self._watch = retries, watch
        self._failures, self._can_save = 0, False

    def run_with_retries(self, attempt: Callable[[], Outcome]) -> Outcome:
        """Return the result of `attempt()`, which is retried after each TransientError, with back-off."""
        with self._handling_signals():
            while True:
                try:
                    return attempt()
                except MemoryError as error:  # as under `ulimit -v`, which the plan does not count on
                    cause = str(getattr(error, "cause", error)) or "an allocation failed"
                    raise InsufficientMemoryError(
                        f"out of memory ({cause}): allow more, or lower --dim or --round-rows"
                    ) from None
                except TransientError as error:
                    self._failures, self._can_save = self._failures + 1, False
                    if self.channel.stop.is_set():
                        raise StoppedError(f"stopped without a new checkpoint: {error}") from None
                    if self._failures > self._retries:
                        raise TransientError(f"{error}. Gave up after {self._retries} retries") from None
                    logger.warning("Trying again (%d of %d): %s", self._failures, self._retries, error)
                time.sleep(min(2 ** (self._failures - 1) - 1, 30))

    def _on_event(self, event: Event) -> None:
        """Log a worker's event, note whether the job could now save a checkpoint, and pass the event on."""
        match event:
            case Note(text):
                logger.warning("%s", text)
            case Planned(text):
                logger.info("%s", text)
            case Restored(checkpoint):
                logger.info("Loaded checkpoint %s", checkpoint)
            case TrainingBegan():
                self.began, self._can_save = self.began or event, True
            case Saved():
                self._failures = 0
            case TrainingEnded():
                self._can_save = False
                if self.channel.stop.is_set():
                    raise StoppedError("stopped before the evaluation: the same command resumes")
        if self._watch:
            self._watch(event)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        """Ask the workers to save and stop. Outside training, or on a second Ctrl-C, interrupt at once."""
        if not self._can_save or (number == signal.SIGINT and self.channel.stop.is_set()):
            raise KeyboardInterrupt
        self.channel.stop.set()

    @contextmanager
    def _handling_signals(self) -> Iterator[None]:
        """Handle SIGINT and SIGTERM within this context. Python allows that only on the main thread."""
        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        handlers = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
