"""Pipeline a worker's rounds. A round pulls rows from other workers, trains, and pushes the rows back.

While one round trains, the next one's remote rows are prefetched, and the triples of the one after that are
read.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from dist_rte.parameter_server.exchange import Exchange, WorkingSet
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan
from dist_rte.storage import in_background
from dist_rte.training.loop.planner import PlannedRound

# The parts of a round. Their times add up to the wall time, as work that overlaps training is not counted.
PHASES = ("reading", "pulling", "training", "waiting", "pushing")
_PAUSE_SECONDS = 0.0005


def train_rounds(
    rounds: Iterator[PlannedRound], shard: Shard, train: Callable[[Plan, float], float]
) -> Generator[tuple[PlannedRound, dict[str, float]], None, None]:
    """Train each round with `train(plan, epochs_done)`, and yield it with this worker's statistics.

    The statistics are the summed loss, the number of triples, the bytes sent and the seconds of each phase.
    At each yield, every row is back with the worker that owns it.
    """
    exchange = Exchange(shard) if shard.group.size > 1 else None
    seconds: dict[str, float] = defaultdict(float)
    timed = partial(_timed, seconds)

    def prefetch(reading: "Future[PlannedRound | None]") -> WorkingSet | None:
        planned = reading.result()
        return exchange.prefetch(planned.plan) if exchange and planned else None

    with ThreadPoolExecutor(1) as reader:
        reading, reading_ahead = (reader.submit(next, rounds, None) for _ in range(2))
        with timed("reading"):
            planned = reading.result()
        with timed("pulling"):
            working_set = prefetch(reading)
        while planned:
            sent = shard.group.bytes_sent
            if exchange and working_set:
                with timed("pulling"):
                    exchange.pull(working_set)
            with timed("training"):
                reading, reading_ahead = reading_ahead, reader.submit(_next_after_a_pause, rounds)
                prefetching = in_background(partial(prefetch, reading))
                loss = train(planned.plan, (planned.start + planned.end) / 2)
            with timed("reading"):
                upcoming = reading.result()
            with timed("pulling"):
                upcoming_set = prefetching.result()
            if exchange and working_set:
                with timed("waiting"):
                    shard.group.sum(np.zeros(1))  # a barrier, so that waiting is not timed as pushing
                with timed("pushing"):
                    exchange.push(working_set)
            moved = shard.group.bytes_sent - sent
            times = {phase: seconds.pop(phase, 0) for phase in PHASES}
            yield planned, {"loss": loss, "triples": planned.triples, "bytes_moved": moved, **times}
            planned, working_set = upcoming, upcoming_set


def _next_after_a_pause(rounds: Iterator[PlannedRound]) -> PlannedRound | None:
    """Sleep for a moment, and then return the next planned round, or None after the last.

    The pause lets the training threads take their cores first. If this thread took one, two of them would
    share another, and stay there for milliseconds after it was free.
    """
    time.sleep(_PAUSE_SECONDS)
    return next(rounds, None)


@contextmanager
def _timed(seconds: dict[str, float], phase: str) -> Iterator[None]:
    """Add the time spent in this context to `seconds[phase]`."""
    started = time.perf_counter()
    yield
    seconds[phase] += time.perf_counter() - started
