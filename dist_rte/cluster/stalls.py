"""Notice workers that answer the driver, but whose job no longer moves."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from dist_rte.cluster.activity import idle_limit
from dist_rte.errors import TransientError

# A worker may compute alone for this long whatever `stall_seconds` is, since it may have kernels to compile.
_LEAST_SECONDS_ALONE = 300
_STALLS_ALONE = 5
# It may also take so many times as long as the slowest step that the workers have made.
_TIMES_THE_SLOWEST_STEP = 20


class WorkerStatus(NamedTuple):
    """What a worker says of its job when it is polled."""

    idle_seconds: float  # infinite once its part is done
    is_waiting: bool  # for the others, in a collective
    step: Hashable  # changes with each collective, and each request to storage


class StallDetector:
    """Judges the statuses of all workers of one attempt at a job.

    The job is stuck if all of them are idle, as after a deadlock or a cut link between them. A worker that
    computes without end is known only by the others, which did the same kind of work and have long finished.
    """

    def __init__(self, stall_seconds: float) -> None:
        self._idle_limit = idle_limit(stall_seconds)
        self._least_alone = max(_LEAST_SECONDS_ALONE, _STALLS_ALONE * stall_seconds)
        self.has_trained = False  # whether a round has ended, before which nothing shows what is slow
        self._steps: list[Hashable] = []
        self._stepped_at = self._alone_since = self._slowest_step = 0.0

    def check(self, statuses: Sequence[WorkerStatus], now: float) -> None:
        """Raise a TransientError if the workers, with these latest statuses by rank, are stuck."""
        behind = [rank for rank, status in enumerate(statuses) if not status.is_waiting]
        if self._idle_limit <= min(status.idle_seconds for status in statuses) < math.inf:
            who = f"worker {behind[0]} has" if len(behind) == 1 else "the workers have"
            hint = "" if behind else ", and wait for each other: the link between two of them may be cut"
            raise TransientError(f"{who} done nothing for {self._idle_limit:g} seconds{hint}")

        steps = [status.step for status in statuses]
        if steps != self._steps or len(behind) != 1 or len(statuses) == 1:
            self._alone_since = now
        if self._steps:
            self._slowest_step = max(self._slowest_step, self._alone_since - self._stepped_at)
        if steps != self._steps:
            self._steps, self._stepped_at = steps, now
        limit = max(self._least_alone, _TIMES_THE_SLOWEST_STEP * self._slowest_step)
        if self.has_trained and now - self._alone_since > limit:
            raise TransientError(f"worker {behind[0]} has kept the others waiting for {limit:.0f} seconds")
