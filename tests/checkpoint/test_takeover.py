"""Two jobs on one run. The newer runs from start to end at a chosen moment of the older's life."""

from dataclasses import replace

import pytest

from dist_rte.checkpoint.run import Run
from dist_rte.errors import InputError, SupersededError
from dist_rte.inference.status import status
from dist_rte.jobs import training
from dist_rte.training.events import Advanced, Saved, TrainingBegan, TrainingEnded
from harness.digest import parameters_digest
from tests.checkpoint.runs import once, run_at, stopped_after, trained, write_graph
from tests.fixtures.graphs import metrics_of


def interpose(monkeypatch, owner, name, action):
    """Act just before the first call."""
    original = getattr(owner, name)

    def first_call(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, first_call)


def assert_is_like(out, reference):
    assert parameters_digest(run_at(out)) == parameters_digest(run_at(reference))
    assert len(metrics_of(out)) == len(metrics_of(reference))
    assert status(run_at(out))["test"]["mrr"] == status(run_at(reference))["test"]["mrr"]


@pytest.mark.slow
@pytest.mark.parametrize("moment", [TrainingBegan, Advanced, Saved, TrainingEnded])
def test_the_newer_job_takes_over_and_the_older_stops(data, anywhere, tmp_path, moment):
    settings = {"lr_decay": "none", "checkpoint_every_epochs": 1}
    trained(data, tmp_path / "alone", epochs=6, **settings)
    with pytest.raises(SupersededError, match="newer job"):
        trained(
            data, anywhere, once(moment, lambda: trained(data, anywhere, epochs=6, **settings)), **settings
        )
    assert_is_like(anywhere, tmp_path / "alone")


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["check_source", "prepare", "resolve_for_data"])
def test_an_older_job_that_is_still_preparing_gives_way(data, anywhere, tmp_path, monkeypatch, moment):
    other = write_graph(tmp_path, seed=1, entities=80)
    trained(other, tmp_path / "alone", seed=1)
    interpose(monkeypatch, training, moment, lambda: trained(other, anywhere, seed=1))
    with pytest.raises(SupersededError):
        trained(data, anywhere)
    assert_is_like(anywhere, tmp_path / "alone")
    assert run_at(anywhere).graph().entities == 80


def test_an_older_job_that_is_still_checking_a_run_to_resume_gives_way(data, anywhere, monkeypatch):
    trained(data, anywhere, epochs=1)
    interpose(monkeypatch, training, "prepare", lambda: trained(data, anywhere, epochs=2))
    with pytest.raises(SupersededError):
        trained(data, anywhere, epochs=3)
    assert run_at(anywhere).settings().epochs == 2


def test_the_newer_job_wins_even_if_the_older_claims_first(anywhere):
    older, newer = run_at(anywhere).new_token(), run_at(anywhere).new_token()
    first, second = older.acquire(), newer.acquire()
    second.check()
    for refused in (first.check, first.renew):
        with pytest.raises(SupersededError):
            refused()


def test_a_job_whose_clock_is_behind_still_takes_over_from_those_before_it(out):
    earlier = run_at(out).new_token().acquire()
    assert replace(run_at(out).new_token(), job_id="0").acquire().number == earlier.number + 1


def test_a_late_commit_of_a_run_that_was_begun_anew_is_not_resumed(data, out, tmp_path, monkeypatch):
    class Crash(Exception):
        pass

    def crash():
        raise Crash

    def begin_anew():
        with pytest.raises(Crash):
            trained(data, out, once(TrainingBegan, crash), dim=4)

    interpose(monkeypatch, Run, "commit", begin_anew)
    with pytest.raises(SupersededError):
        trained(data, out)
    report = status(run_at(out))
    assert (report["epochs_done"], report["model_checkpoint"]) == (0, None)
    assert trained(data, out, dim=4)["resumed_from_epoch"] is None


def test_a_mistaken_command_does_not_stop_a_running_job(data, out, tmp_path):
    def mistakes():
        for source, change in [(data, {"dim": 4}), (write_graph(tmp_path, 1), {}), (data, {"epochs": 1})]:
            with pytest.raises(InputError):
                trained(source, out, **change)

    stopped_after(1.2, data, out)
    assert trained(data, out, once(Advanced, mistakes))["epochs"] == 4
