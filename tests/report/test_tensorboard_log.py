"""The log, as TensorBoard's own reader sees it."""

import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dist_rte
from dist_rte.report import tensorboard_log
from dist_rte.storage import Location
from dist_rte.training.events import EpochEnded
from tests.fixtures.graphs import QUICK, metrics_of, train_quickly


def curve(reader, tag):
    return {event.step: event.value for event in reader.Reload().Scalars(tag)}


def assert_logged(folder, history):
    reader = EventAccumulator(str(folder)).Reload()
    assert [event.step for event in reader.Scalars("loss")] == [epoch["epoch"] for epoch in history]
    for tag, name in {
        "loss": "loss",
        "valid_mrr": "valid_mrr",
        "seconds/training": "training_seconds",
    }.items():
        assert curve(reader, tag) == pytest.approx(
            {each["epoch"]: each[name] for each in history if name in each}
        )


def test_fit_logs_each_epoch_only_when_asked(data_folder, run_folder, tmp_path):
    dist_rte.fit(data_folder, out=tmp_path, tensorboard=True, **QUICK)
    assert_logged(tmp_path / "tensorboard", metrics_of(tmp_path))
    assert not (run_folder / "tensorboard").exists()


def test_a_reader_follows_a_running_job_and_forgets_the_epochs_that_a_resumed_one_repeats(
    data_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(tensorboard_log, "METRICS_INTERVAL_SECONDS", 0)
    settings = {"tensorboard": True, "epochs": 7, "checkpoint_every_epochs": 3, "workers": 2}
    reader, seen = EventAccumulator(str(tmp_path / "tensorboard")), []

    def watch(event):
        if isinstance(event, EpochEnded):
            seen.append(max(curve(reader, "loss")))
            if len(seen) == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_quickly(data_folder, tmp_path, watch, **settings | {"workers": 1})
    train_quickly(data_folder, tmp_path, watch, **settings)
    assert seen == [1, 2, 3, 4, 5, 4, 5, 6, 7]
    assert_logged(tmp_path / "tensorboard", metrics_of(tmp_path))


def test_a_run_at_a_url_holds_its_log(data_folder, s3_url, tmp_path):
    for epochs in (2, 4):
        train_quickly(data_folder, s3_url, tensorboard=True, epochs=epochs)
    run = Location.of(s3_url)
    for name in ["metrics.jsonl", *(f"tensorboard/{name}" for name in (run / "tensorboard").children())]:
        (Location.of(tmp_path) / name).write((run / name).read())
    assert len(metrics_of(tmp_path)) == 4
    assert_logged(tmp_path / "tensorboard", metrics_of(tmp_path))


def test_without_the_extra_nothing_is_trained(command, data_folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    command("train", "--data", data_folder, "--tensorboard").assert_refused("run pip install tensorboard")
    assert not list(tmp_path.iterdir())
