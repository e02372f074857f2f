"""The round loop. While a round trains, the next one's rows arrive and the one after that is read."""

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

# The times of the phases add up to the wall time: what overlaps with training is not counted.
PHASES = ("reading", "pulling", "training", "waiting", "pushing")
_PAUSE_SECONDS = 0.0005


def train_rounds(
    rounds: Iterator[PlannedRound], shard: Shard, train: Callable[[Plan, float], float]
) -> Generator[tuple[PlannedRound, dict[str, float]], None, None]:
    """Yield each round with this worker's tally of it, at a moment when every row is at home."""
    exchange = Exchange(shard) if shard.group.size > 1 else None
    tally: dict[str, float] = defaultdict(float)
    timed = partial(_timed, tally)

    def claim(reading: "Future[PlannedRound | None]") -> WorkingSet | None:
        planned = reading.result()
        return exchange.claim(planned.plan) if exchange and planned else None

    with ThreadPoolExecutor(1) as reader:
        reading, reading_ahead = (reader.submit(next, rounds, None) for _ in range(2))
        with timed("reading"):
            planned = reading.result()
        with timed("pulling"):
            working_set = claim(reading)
        while planned:
            sent = shard.group.bytes_sent
            if exchange and working_set:
                with timed("pulling"):
                    exchange.pull(working_set)
            with timed("training"):
                reading, reading_ahead = reading_ahead, reader.submit(_next_after_a_pause, rounds)
                claiming = in_background(partial(claim, reading))
                loss = train(planned.plan, (planned.start + planned.end) / 2)
            with timed("reading"):
                upcoming = reading.result()
            with timed("pulling"):
                upcoming_set = claiming.result()
            if exchange and working_set:
                with timed("waiting"):
                    shard.group.sum(np.zeros(1))
                with timed("pushing"):
                    exchange.push(working_set)
            moved = shard.group.bytes_sent - sent
            times = {phase: tally.pop(phase, 0) for phase in PHASES}
            yield planned, {"loss": loss, "triples": planned.triples, "bytes_moved": moved, **times}
            planned, working_set = upcoming, upcoming_set


def _next_after_a_pause(rounds: Iterator[PlannedRound]) -> PlannedRound | None:
    """Let the step's threads take their cores first.

    If this one has taken a core, two of them share another, and stay there for milliseconds after it is free.
    """
    time.sleep(_PAUSE_SECONDS)
    return next(rounds, None)


@contextmanager
def _timed(tally: dict[str, float], phase: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    tally[phase] += time.perf_counter() - started
