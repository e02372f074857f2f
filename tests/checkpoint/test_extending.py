"""Giving a finished run more epochs."""

import itertools

import pytest

import dist_rte
from dist_rte.evaluation.evaluator import Evaluator
from harness.digest import parameters_digest
from tests.checkpoint.runs import run_at, stopped_after, trained
from tests.data.graphs import write_tsv
from tests.fixtures.graphs import clustered_splits, metrics_of

LONGER = {"epochs": 12, "checkpoint_every_epochs": 1, "keep_checkpoints": 2, "patience": 0}


def served_epoch(out):
    return dist_rte.load(out).run.model.progress.position.epoch


def validating_as(monkeypatch, *values, name="valid_mrr"):
    figures = itertools.chain(values, itertools.repeat(values[-1]))
    monkeypatch.setattr(Evaluator, "validate", lambda self: (name, next(figures)))


@pytest.mark.parametrize("workers", [1, 2])
def test_without_a_validation_split_the_finished_model_is_served_until_the_extension_ends(
    out, tmp_path, workers
):
    data = write_tsv(tmp_path / "data/train.tsv", clustered_splits()["train"]).parent
    write_tsv(data / "test.tsv", clustered_splits()["test"])
    mrr = trained(data, out, validate_every=1)["test"]["mrr"]
    for epoch in (7, 9):
        stopped_after(epoch, data, out, validate_every=1, workers=workers, **LONGER)
        assert dist_rte.load(out).evaluate(threads=1)["mrr"] == mrr
    trained(data, out, validate_every=1, **LONGER)
    assert served_epoch(out) == 12


@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_the_finished_model_outlasts_worse_epochs_however_validation_is_set(
    data, out, monkeypatch, before, after
):
    validating_as(monkeypatch, 0.9, 0.2)
    trained(data, out, validate_every=before)
    expected = dist_rte.load(out).embeddings()
    stopped_after(9, data, out, validate_every=after, **LONGER)
    assert dist_rte.load(out).embeddings().equal(expected)


@pytest.mark.parametrize(("values", "epoch"), [((0.8, 0.799), 4), ((0.8, 0.7, 0.81, 0.7), 6)])
def test_only_a_better_validation_replaces_the_finished_model(data, out, monkeypatch, values, epoch):
    trained(data, out)
    validating_as(monkeypatch, *values, name="valid_accuracy")
    stopped_after(9, data, out, validate_every=1, **LONGER)
    assert served_epoch(out) == epoch


def test_validation_that_begins_within_an_extension_measures_the_finished_model(data, out, tmp_path):
    for folder in (out, tmp_path / "unvalidated"):
        trained(data, folder)
        stopped_after(7, data, folder, **LONGER)
    expected = dist_rte.load(out).evaluate(split="valid", threads=1)["mrr"]
    trained(data, out, validate_every=1, **LONGER)
    trained(data, tmp_path / "unvalidated", **LONGER)
    assert metrics_of(out)[3]["valid_mrr"] == pytest.approx(expected)
    assert parameters_digest(run_at(out)) == parameters_digest(run_at(tmp_path / "unvalidated"))


def test_only_the_last_finished_model_is_kept_beside_the_usual_checkpoints(data, out):
    for epochs in (4, 8, 12):
        trained(data, out, **LONGER | {"epochs": epochs})
    assert [each.progress.position.epoch for each in run_at(out).readable_checkpoints()] == [12, 11, 8]
