"""The progress lines of a log, under a clock that the test sets."""

import pytest

from dist_rte.jobs.progress import ProgressLog
from dist_rte.training.events import Advanced, EpochEnded, TrainingBegan, TrainingEnded

COSTS = {"loss": 1, "triples": 1, "seconds": 1, "reading_seconds": 0, "training_seconds": 1, "bytes_moved": 0}


@pytest.fixture
def lines(caplog):
    """Gives the lines of a job whose epochs all take the same time, each split into its parts."""
    caplog.set_level("INFO", "dist_rte")

    def job(epochs, seconds=1, first=0, last=None, rounds=1, validated=()):
        now = 0
        log = ProgressLog(lambda: now)
        log.show(TrainingBegan(first or None, epochs))
        for done in range(first * rounds + 1, (last or epochs) * rounds + 1):
            now += seconds / rounds
            log.show(Advanced(done / rounds))
            if done % rounds == 0:
                validation = {"valid_mrr": 0.5} if done // rounds in validated else {}
                log.show(EpochEnded(COSTS | {"epoch": done // rounds} | validation))
        log.show(TrainingEnded())
        return [message.split("  ") for message in caplog.messages]

    return job


def test_a_line_comes_after_the_first_two_epochs_and_each_twentieth(lines):
    logged = lines(1000, seconds=10)
    assert [line[0] for line in logged] == [
        f"epoch {epoch} of 1000" for epoch in (1, 2, *range(50, 1001, 50))
    ]
    assert [logged[place][1] for place in (0, -2, -1)] == ["2 h 46 min left", "8 min 20 s left", "0 s left"]


@pytest.mark.parametrize("epochs", [20, 21, 39, 137, 10_000])
def test_any_longer_job_has_about_twenty_lines(lines, epochs):
    assert 20 <= len(lines(epochs, seconds=3600, rounds=3)) <= 22


def test_a_resumed_job_counts_what_is_left_of_it(lines):
    logged = lines(1000, first=900)
    assert (len(logged), logged[0][:2]) == (22, ["epoch 901 of 1000", "1 min 39 s left"])


def test_a_few_slow_epochs_get_lines_within_them(lines):
    logged = lines(2, seconds=3600, rounds=80)
    assert (len(logged), logged[0]) == (20, ["epoch 0.1 of 2", "1 h 54 min left"])


def test_a_job_that_stops_early_logs_its_last_epoch_and_validation(lines):
    last = lines(1000, last=77, validated=[70])[-1]
    assert last[:2] == ["epoch 77 of 1000", "0 s left"]
    assert "valid_mrr 0.5000 at epoch 70" in last
