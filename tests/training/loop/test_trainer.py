import itertools
import threading

import pytest
import torch

import dist_rte
from dist_rte.errors import DivergedError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.models import Block
from dist_rte.models.transe import TransE
from dist_rte.training.loop import stepper
from dist_rte.training.loop.stepper import FusedStep
from tests.fixtures.graphs import METRICS, metrics_of, train_quickly

LEARNING = {
    **{"model": "transe", "loss": "softmax", "temperature": 0.2, "optimizer": "adagrad"},
    **{"lr": 0.5, "init_spread": 0.1, "chunk_size": 32, "epochs": 12, "validate_every": 0},
}


def losses_of(folder):
    return [line["loss"] for line in metrics_of(folder)]


def script_validation(monkeypatch, *values):
    values = iter(values)
    monkeypatch.setattr(Evaluator, "validate", lambda self: ("valid_mrr", next(values)))


def test_on_two_threads_the_loss_falls_as_on_the_torch_path(tmp_path):
    given = LEARNING | {"model": "rte", "manifold": "hyperbolic", "dim": 16, "epochs": 3, "chunk_size": 64}
    given |= {"init_spread": 1, "init_length": 0.3, "lr": 0.2}
    train_quickly(None, tmp_path / "torch", **given, backend="torch", torch_batch=64)
    train_quickly(None, tmp_path / "fused", **given, threads=2)
    fused, autograd = losses_of(tmp_path / "fused"), losses_of(tmp_path / "torch")
    assert fused[-1] < 0.7 * fused[0]
    assert fused == pytest.approx(autograd, rel=0.3)


def test_every_thread_takes_chunks(tmp_path, monkeypatch):
    kernel, together, done = stepper.train_chunks, threading.Barrier(2, timeout=60), {}

    def watched(*task):
        together.wait()
        loss = kernel(*task)
        done[threading.get_ident()] = done.get(threading.get_ident(), 0) + loss
        return loss

    monkeypatch.setattr(stepper, "train_chunks", watched)
    train_quickly(None, tmp_path, epochs=3, threads=2, negatives=512, dim=64, test_triples=1)
    assert [loss > 0 for loss in done.values()] == [True, True]


@pytest.mark.parametrize(
    "given",
    [{}, {"workers": 2, "partitioning": "stratified"}, {"workers": 3, "partitioning": "random"}],
    ids=["alone", "stratified", "random"],
)
def test_training_learns_the_graph_and_logs_each_epoch(data_folder, tmp_path, given):
    _, summary = train_quickly(data_folder, tmp_path, **LEARNING, **given)
    lines = metrics_of(tmp_path)
    assert summary["test"]["hits_at_10"] > 0.8
    assert [(line["epoch"], line["triples"]) for line in lines] == [(n + 1, 1260) for n in range(12)]
    assert all((line["bytes_moved"] > 0) == bool(given) for line in lines)
    assert summary["triples_per_second"] == pytest.approx(
        11 * 1260 / sum(line["seconds"] for line in lines[1:])
    )


@pytest.mark.parametrize("workers", [1, 3])
def test_a_seed_fixes_the_result(data_folder, tmp_path, workers):
    for name, seed in {"first": 1, "again": 1, "other": 2}.items():
        train_quickly(data_folder, tmp_path / name, seed=seed, workers=workers)
    assert losses_of(tmp_path / "first") == losses_of(tmp_path / "again") != losses_of(tmp_path / "other")


def test_the_rate_decays_and_relations_thaw_on_schedule(data_folder, tmp_path, monkeypatch):
    steps, step = [], FusedStep.__call__

    def watched(self, plan, optimizer, relations_learn, margins):
        steps.extend([(optimizer.rate, relations_learn)] if len(plan.triples) else [])
        return step(self, plan, optimizer, relations_learn, margins)

    monkeypatch.setattr(FusedStep, "__call__", watched)
    train_quickly(
        data_folder, tmp_path, epochs=2, lr=0.5, lr_decay="linear", frozen_epochs=1, round_triples=630
    )
    assert steps == [(0.4375, False), (0.3125, False), (0.1875, True), (0.0625, True)]


def test_validation_runs_on_schedule_and_after_the_last_epoch(data_folder, tmp_path):
    train_quickly(data_folder, tmp_path, epochs=5, validate_every=2, patience=0)
    figures = {line["epoch"]: line["valid_mrr"] for line in metrics_of(tmp_path) if "valid_mrr" in line}
    assert list(figures) == [2, 4, 5]
    assert dist_rte.load(tmp_path).evaluate(split="valid")["mrr"] == pytest.approx(max(figures.values()))


def test_labels_make_validation_measure_accuracy(labelled_folder, tmp_path):
    train_quickly(labelled_folder, tmp_path, validate_every=3)
    accuracy = dist_rte.load(tmp_path).evaluate(split="valid")["accuracy"]
    assert metrics_of(tmp_path)[-1]["valid_accuracy"] == accuracy


@pytest.mark.parametrize(("patience", "epochs"), [(2, 5), (0, 7)])
def test_patience_ends_the_run_and_the_best_epoch_is_the_model(
    data_folder, tmp_path, monkeypatch, patience, epochs
):
    _, short = train_quickly(data_folder, tmp_path / "short", epochs=3, lr_decay="none", validate_every=0)
    script_validation(monkeypatch, 0.2, 0.1, 0.5, 0.5, 0.4, 0.3, 0.2)
    given = {"epochs": 7, "lr_decay": "none", "validate_every": 1, "patience": patience}
    _, long = train_quickly(
        data_folder, tmp_path / "long", **given, checkpoint_every_epochs=1, keep_checkpoints=2
    )
    assert long["epochs"] == len(metrics_of(tmp_path / "long")) == epochs
    assert all(long["test"][name] == short["test"][name] for name in METRICS)
    assert torch.equal(*(dist_rte.load(tmp_path / name).embeddings("e20") for name in ("short", "long")))


@pytest.mark.parametrize(
    "given", [{}, {"backend": "torch"}, {"workers": 2}], ids=["fused", "torch", "workers"]
)
@pytest.mark.parametrize(
    "model", [{"model": "transe"}, {"manifold": "hyperbolic"}], ids=["flat", "hyperbolic"]
)
def test_a_rate_that_diverges_is_an_error_and_gives_no_result(data_folder, tmp_path, model, given):
    with pytest.raises(DivergedError, match=r"diverged in epoch [12]"):
        train_quickly(data_folder, tmp_path, **model, **given, optimizer="sgd", lr=1e30)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("epochs", "validate_every"),
    [(6, 0), (6, 4), (4, 0)],
    ids=["seen in the loss", "seen in validation", "in the last round"],
)
def test_divergence_keeps_the_last_good_state(data_folder, tmp_path, monkeypatch, epochs, validate_every):
    """The last step of the fourth epoch breaks the table, after its loss is taken."""
    kernel, rounds = stepper.train_chunks, itertools.count(1)

    def breaking(model, tables, plan, *rest):
        loss = kernel(model, tables, plan, *rest)
        if len(plan.triples) and next(rounds) == 8:
            tables.entities.rows[:] = torch.nan
        return loss

    monkeypatch.setattr(stepper, "train_chunks", breaking)
    with pytest.raises(DivergedError):
        train_quickly(data_folder, tmp_path, epochs=epochs, validate_every=validate_every, round_triples=630)
    assert not (tmp_path / "result.json").exists()
    assert dist_rte.load(tmp_path).embeddings("e20").isfinite().all()
    assert len(metrics_of(tmp_path)) >= 2


@pytest.mark.parametrize(("model", "mode"), [("transe", torch.inference_mode), ("transh", torch.no_grad)])
def test_a_run_is_the_same_whatever_its_callers_autograd_mode(model, mode, data_folder, tmp_path):
    train_quickly(data_folder, tmp_path / "plain", model=model, threads=1)
    with mode():
        train_quickly(data_folder, tmp_path / "in mode", model=model, threads=1)
    assert losses_of(tmp_path / "in mode") == losses_of(tmp_path / "plain")


class WithUntrainedBlock(TransE):
    def blocks(self):
        return [*super().blocks(), Block("notes", "entity", self.manifold, is_trained=False)]


def test_an_untrained_block_takes_no_part_in_the_torch_step(data_folder, tmp_path):
    given = {"backend": "torch", "threads": 1}
    train_quickly(data_folder, tmp_path / "plain", model="transe", **given)
    train_quickly(data_folder, tmp_path / "own", model=f"{__name__}:WithUntrainedBlock", **given)
    assert losses_of(tmp_path / "own") == losses_of(tmp_path / "plain")
