import math

import pytest

from dist_rte.cluster.stalls import StallDetector, WorkerStatus
from dist_rte.errors import TransientError

COMPUTING, WAITING, IDLE = (0, False), (1000, True), (1000, False)


def seconds_until_stuck(*stretches, has_trained=True):
    """Each stretch is a step of the job, as (seconds, the state of each worker) one after another."""
    detector, now = StallDetector(stall_seconds=60), 0
    detector.has_trained = has_trained
    try:
        for step, stretch in enumerate(stretches):
            began = now
            for seconds, *states in stretch:
                for _ in range(seconds):
                    now += 1
                    detector.check([WorkerStatus(*state, step) for state in states], now)
    except TransientError as error:
        return now - began, str(error)
    return None


def test_a_worker_that_computes_alone_for_five_minutes_after_quick_steps_is_stuck():
    seconds, message = seconds_until_stuck([(2, COMPUTING, COMPUTING)], [(9000, WAITING, COMPUTING)])
    assert seconds == pytest.approx(300, abs=2)
    assert message == "worker 1 has kept the others waiting for 300 seconds"


@pytest.mark.parametrize(
    "stretches",
    [
        pytest.param([[(100, WAITING, COMPUTING)], [(9000, WAITING, COMPUTING)]], id="an earlier step"),
        pytest.param([[(101, COMPUTING, COMPUTING), (9000, WAITING, COMPUTING)]], id="the others' step"),
    ],
)
def test_a_slow_step_allows_twenty_times_as_long(stretches):
    assert seconds_until_stuck(*stretches)[0] == pytest.approx(2050, abs=55)


def test_slow_or_finished_work_is_not_stuck():
    assert seconds_until_stuck([(9, (math.inf, False), (math.inf, False))]) is None
    assert seconds_until_stuck([(9000, WAITING, COMPUTING)], has_trained=False) is None
    assert seconds_until_stuck([(9000, COMPUTING)]) is None
    assert seconds_until_stuck([(9000, COMPUTING, COMPUTING, WAITING)]) is None
    assert seconds_until_stuck(*[[(50, COMPUTING, WAITING)]] * 100) is None


@pytest.mark.parametrize(
    ("states", "cause"),
    [([IDLE], "worker 0 has done nothing for 120"), ([WAITING, IDLE], "worker 1"), ([WAITING] * 2, "link")],
)
def test_workers_that_are_all_idle_are_stuck(states, cause):
    assert cause in seconds_until_stuck([(1, *states)], has_trained=False)[1]
