import shutil
from collections import Counter

import numpy as np
import pytest

from dist_rte.errors import InputError
from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.training.events import Advanced
from dist_rte.training.loop import rounds, stepper, trainer
from dist_rte.triples import as_rows
from harness.digest import parameters_digest
from tests.checkpoint.runs import run_at, stopped_after, trained, write_graph
from tests.data.graphs import contents
from tests.fixtures.graphs import metrics_of


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
@pytest.mark.parametrize(
    ("workers", "partitioning"), [(1, "stratified"), (1, "random"), (3, "stratified"), (2, "random")]
)
def test_an_interrupted_run_ends_with_the_same_bits(data, out, tmp_path, workers, partitioning, optimizer):
    settings = {"workers": workers, "partitioning": partitioning, "optimizer": optimizer, "validate_every": 1}
    expected = trained(data, tmp_path / "whole", **settings)

    assert stopped_after(0.1, data, out, **settings).assignments > 0
    position = stopped_after(2, data, out, **settings)
    summary = trained(data, out, **settings)

    assert summary["resumed_from_epoch"] == position.epoch == 2
    assert parameters_digest(run_at(out)) == parameters_digest(run_at(tmp_path / "whole"))
    assert summary["test"]["mrr"] == expected["test"]["mrr"]
    assert [line["loss"] for line in metrics_of(out)] == [
        line["loss"] for line in metrics_of(tmp_path / "whole")
    ]


def test_the_torch_backend_resumes_with_the_same_bits(data, out, tmp_path):
    trained(data, tmp_path / "whole", backend="torch", epochs=2)
    stopped_after(0.3, data, out, backend="torch", epochs=2)
    trained(data, out, backend="torch", epochs=2)
    assert parameters_digest(run_at(out)) == parameters_digest(run_at(tmp_path / "whole"))


@pytest.mark.parametrize(("backend", "sharing", "workers"), [("fused", "chunk", 2), ("torch", "none", 1)])
def test_hard_negatives_and_a_structural_start_resume_with_the_same_bits(
    data, out, tmp_path, backend, sharing, workers
):
    plain = {"backend": backend, "sharing": sharing, "workers": workers, "epochs": 2, "start": "structure"}
    trained(data, tmp_path / "plain", **plain)
    trained(data, tmp_path / "whole", **plain, hard_share=0.5)
    stopped_after(0.3, data, out, **plain, hard_share=0.5)
    trained(data, out, **plain, hard_share=0.5)
    resumed, whole, without = (
        parameters_digest(run_at(run)) for run in (out, tmp_path / "whole", tmp_path / "plain")
    )
    assert resumed == whole != without


def test_taking_checkpoints_does_not_change_the_result(data, anywhere, tmp_path):
    trained(data, tmp_path / "rarely", workers=2, epochs=2)
    trained(data, anywhere, workers=2, epochs=2, checkpoint_every_seconds=1e-9)
    assert any(each.progress.position.assignments for each in run_at(anywhere).readable_checkpoints())
    assert parameters_digest(run_at(anywhere)) == parameters_digest(run_at(tmp_path / "rarely"))


def test_more_epochs_go_on_from_the_last(data, out, tmp_path):
    trained(data, tmp_path / "whole", lr_decay="none", epochs=5)
    trained(data, out, lr_decay="none", epochs=2)
    summary = trained(data, out, lr_decay="none", epochs=5)
    assert (summary["resumed_from_epoch"], summary["epochs"]) == (2, 5)
    assert parameters_digest(run_at(out)) == parameters_digest(run_at(tmp_path / "whole"))


def test_an_extended_run_follows_the_rate_schedule_of_its_new_length(data, out, monkeypatch):
    trained(data, out, epochs=2, lr_decay="linear")
    fractions = []
    monkeypatch.setattr(stepper, "rate_factor", lambda decay, fraction: fractions.append(fraction) or 1.0)
    trained(data, out, epochs=8, lr_decay="linear")
    assert 2 / 8 <= min(filter(None, fractions)) < 3 / 8
    assert 7 / 8 < max(fractions) < 1


@pytest.mark.slow
@pytest.mark.parametrize("partitioning", ["stratified", "random"])
@pytest.mark.parametrize("counts", [(2, 3, 1), (1, 4, 2)])
def test_each_triple_is_trained_once_an_epoch_as_workers_come_and_go(
    data, out, monkeypatch, counts, partitioning
):
    seen = []

    def recording(planned_rounds, shard, step):
        # Plans are made ahead and their ids rewritten, so what counts is what was read for a finished round.
        for planned, statistics in rounds.train_rounds(planned_rounds, shard, step):
            seen.append((int(planned.start), read[id(planned.plan)][1]))
            yield planned, statistics

    def remembering(sampler, triples, *others):
        copy = as_rows(triples).copy()
        plan = make_plan(sampler, triples, *others)
        read[id(plan)] = plan, copy
        return plan

    read, make_plan = {}, HostSampler.plan
    monkeypatch.setattr(HostSampler, "plan", remembering)
    monkeypatch.setattr(trainer, "train_rounds", recording)
    settings = {"partitioning": partitioning, "epochs": 3, "round_triples": 40, "reciprocal": False}
    assert stopped_after(0.3, data, out, workers=counts[0], **settings).assignments
    assert stopped_after(1.3, data, out, workers=counts[1], **settings).assignments
    trained(data, out, workers=counts[2], **settings)

    graph = run_at(out).graph()
    everything = Counter(map(tuple, graph.read_train(np.array([[0, graph.triples]])).tolist()))
    for epoch in range(3):
        assert (
            Counter(tuple(row) for when, rows in seen if when == epoch for row in rows.tolist()) == everything
        )


def test_an_epoch_begun_with_large_rounds_resumes_under_a_lower_limit(tmp_path, out):
    data = write_graph(tmp_path, entities=60_000, triples=120_000)
    settings = {"workers": 2, "epochs": 1, "round_triples": 30_000, "test_triples": 1}
    assert stopped_after(0, data, out, **settings).assignments
    summary = trained(data, out, round_rows=8192, **settings)
    assert metrics_of(out)[0]["triples"] == summary["triples"]


def test_a_finished_run_is_reported_again_and_not_retrained(data, anywhere):
    first = trained(data, anywhere, workers=2, validate_every=1)
    checkpoints, events = run_at(anywhere).checkpoint_names(), []
    again = trained(data, anywhere, events.append, validate_every=1)
    assert again == first | {"resumed_from_epoch": 4}
    assert run_at(anywhere).checkpoint_names() == checkpoints
    assert not any(isinstance(event, Advanced) for event in events)


def test_a_run_that_died_just_after_its_last_commit_gets_its_metrics_and_result(data, out):
    first = trained(data, out)
    for name in ("metrics.jsonl", "result.json"):
        (out / name).unlink()
    assert trained(data, out)["test"]["mrr"] == first["test"]["mrr"]
    assert len(metrics_of(out)) == 4


def test_a_run_copied_without_its_claims_resumes(data, out, tmp_path):
    trained(data, out, epochs=1)
    trained(data, out, epochs=2, checkpoint_every_seconds=1e-9)
    shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns("claims"))
    assert trained(data, tmp_path / "copy")["resumed_from_epoch"] == 2
    assert run_at(tmp_path / "copy").latest_checkpoint().progress.position.epoch == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dim": 16}, "dim is 16, not 8"),
        ({"optimizer": "adam", "seed": 1}, "optimizer is adam, not .*seed is 1, not 0"),
        ({"model": "transe", "manifold": "euclidean"}, "model is transe, not rte"),
        ({"epochs": 3}, "reached epoch 4"),
    ],
)
def test_other_settings_are_refused_by_name(data, out, change, message):
    trained(data, out)
    before = contents(out)
    with pytest.raises(InputError, match=message):
        trained(data, out, **change)
    assert contents(out) == before


def test_other_data_is_refused_with_what_differs(data, out, tmp_path):
    trained(data, out)
    before = contents(out)
    with pytest.raises(InputError, match="80 entities instead of 96"):
        trained(write_graph(tmp_path, seed=1, entities=80), out)
    assert contents(out) == before


@pytest.mark.parametrize(
    "name",
    ["notes.txt", "run.json", "claims", "claims/2024", "data/train.tsv", "checkpoints/best/manifest.json"],
)
def test_a_folder_that_holds_something_else_is_left_untouched(data, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    with pytest.raises(InputError, match="something other than a run"):
        trained(data, out)
    assert contents(out) == {out / name: b"{}"}


def test_bad_data_leaves_no_run_behind(data, out):
    data.write_text("a\tb\tc\nonly\ttwo\n")
    with pytest.raises(InputError):
        trained(data, out)
    assert not out.exists()
