"""See a job through: turn signals into a checkpoint, and try again after a passing failure."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

from dist_rte.errors import StoppedError, TransientError
from dist_rte.training.events import DriverChannel, Event, Note, Restored, Saved, TrainingBegan, TrainingEnded

logger = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")


class Supervisor:
    def __init__(self, retries: int, watch: Callable[[Event], None] | None = None) -> None:
        self.channel = DriverChannel(self._hear, threading.Event())
        self.began: TrainingBegan | None = None  # in the first attempt that came so far
        self._retries, self._watch = retries, watch
        self._failures, self._can_save = 0, False

    def run_with_retries(self, attempt: Callable[[], Outcome]) -> Outcome:
        with self._handling_signals():
            while True:
                try:
                    return attempt()
                except TransientError as error:
                    self._failures, self._can_save = self._failures + 1, False
                    if self.channel.stop.is_set():
                        raise StoppedError(f"stopped without a new checkpoint: {error}") from None
                    if self._failures > self._retries:
                        raise TransientError(f"{error}. Gave up after {self._retries} retries") from None
                    logger.warning("Trying again (%d of %d): %s", self._failures, self._retries, error)
                time.sleep(min(2 ** (self._failures - 1) - 1, 30))

    def _hear(self, event: Event) -> None:
        match event:
            case Note(text):
                logger.warning("%s", text)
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
        """Ctrl-C twice stops at once, and leaves the last checkpoint whole."""
        if not self._can_save or (number == signal.SIGINT and self.channel.stop.is_set()):
            raise KeyboardInterrupt
        self.channel.stop.set()

    @contextmanager
    def _handling_signals(self) -> Iterator[None]:
        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        handlers = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
