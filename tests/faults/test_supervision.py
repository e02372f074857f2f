import signal

import pytest

from dist_rte.errors import StoppedError, TransientError
from dist_rte.jobs import supervision
from dist_rte.jobs.supervision import Supervisor
from dist_rte.training.events import Advanced, Saved, TrainingBegan, TrainingEnded
from tests.checkpoint.runs import once, run_at, trained


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(supervision.time, "sleep", lambda seconds: None)


def test_retries_are_bounded_and_a_checkpoint_renews_them(no_pauses):
    supervisor, attempts = Supervisor(retries=2), []

    def attempt():
        attempts.append(None)
        if len(attempts) == 3:
            supervisor.channel.emit(Saved("name", 0))
        raise TransientError("lost")

    with pytest.raises(TransientError, match=r"lost\. Gave up after 2 retries"):
        supervisor.run_with_retries(attempt)
    assert len(attempts) == 5


def test_a_job_that_was_asked_to_stop_is_not_tried_again():
    supervisor = Supervisor(retries=2)

    def attempt():
        supervisor.channel.emit(TrainingBegan(None, 1))
        signal.raise_signal(signal.SIGTERM)
        raise TransientError("lost")

    with pytest.raises(StoppedError, match="without a new checkpoint"):
        supervisor.run_with_retries(attempt)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_within_the_epoch_and_the_handler_is_put_back(data, out, number):
    handler = signal.getsignal(number)
    with pytest.raises(StoppedError, match="saved"):
        trained(data, out, once(Advanced, lambda: signal.raise_signal(number)))
    assert run_at(out).latest_checkpoint().progress.position.assignments == 2
    assert signal.getsignal(number) == handler


def test_a_second_ctrl_c_stops_at_once(data, out):
    def twice():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        trained(data, out, once(Advanced, twice))
    assert not run_at(out).checkpoint_names()


@pytest.mark.parametrize("moment", [Saved, TrainingEnded])
def test_a_signal_after_the_last_round_does_not_wait_for_the_evaluation(data, out, moment):
    with pytest.raises((StoppedError, KeyboardInterrupt)):
        trained(data, out, once(moment, lambda: signal.raise_signal(signal.SIGTERM)))
    assert run_at(out).result() is None
    assert trained(data, out)["resumed_from_epoch"] == 4
