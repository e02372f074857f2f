import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from dist_rte import fit, load
from dist_rte.checkpoint import shards
from dist_rte.errors import DamagedError, InputError
from dist_rte.inference.parameters import Parameters
from dist_rte.training import smoothing
from dist_rte.training.warm_start import rows as growth
from harness.digest import parameters_digest
from tests.checkpoint.runs import flip_a_bit, run_at, shard_of, stopped_after, trained
from tests.data.graphs import AWKWARD_NAMES
from tests.fixtures.graphs import clustered_splits, metrics_of, write_splits

NEW = {AWKWARD_NAMES[0], *(f"e{n}" for n in range(80, 90))}
# The second hangs on the first, and the last two on nothing. The relation sorts before the old ones.
EXTRA = [("e20", "a new one", "near"), ("near", "a new one", "further"), ("island", "a new one", "isle")]
RTE = {"model": "rte", "manifold": "H4xS2xE2", "biases": False, "reciprocal": False}
MODELS = {
    "fused": RTE,
    "torch": RTE | {"backend": "torch", "optimizer": "adam"},
    "default": {},
    "inverses and doubles": {"model": "murp"},
    "two entity blocks": {"model": "transd"},
    "global": {"model": "sme"},
    "margins": {"model": "transa"},
}


@pytest.fixture(scope="module")
def old_data(tmp_path_factory):
    splits = {name: [row for row in rows if NEW.isdisjoint(row)] for name, rows in clustered_splits().items()}
    splits["train"].append(("gone", "shift 0", "e20"))
    return write_splits(tmp_path_factory.mktemp("old"), splits)


@pytest.fixture(scope="module")
def new_data(tmp_path_factory):
    splits = clustered_splits()
    return write_splits(tmp_path_factory.mktemp("new"), splits | {"train": splits["train"] + EXTRA})


@pytest.fixture(scope="module")
def old(old_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    trained(old_data, folder, **RTE, temperature=0.2, epochs=20)
    return folder


def rows_by_name(out, checkpoint=None):
    """The bytes of each row of each block."""
    model, found = load(out), {}
    graph, directions = model.graph, model.model.directions
    parameters = Parameters(model.run, checkpoint or model.checkpoint, model.model.blocks())
    entities = np.arange(graph.entities)
    relations = [(name, way) for name in graph.relation_names for way in range(directions)]
    for names, rows in (
        (graph.entity_names(entities).to_pylist(), parameters.entities(entities)),
        (relations, parameters.relations(np.arange(len(relations)))),
    ):
        for block, values in rows.items():
            found |= {(block, name): row.numpy().tobytes() for name, row in zip(names, values, strict=True)}
    return found


def start_of(out):
    return rows_by_name(out, run_at(out).checkpoint_names()[-1])


def differing(rows, others):
    return {key for key in rows.keys() & others.keys() if rows[key] != others[key]}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_frozen_rows_keep_every_bit_and_new_ones_learn(kind, workers, old_data, new_data, tmp_path):
    trained(old_data, tmp_path / "old", **MODELS[kind], epochs=1)
    settings = {"backend": MODELS[kind].get("backend"), "workers": workers, "partitioning": "random"}
    trained(new_data, tmp_path / "new", init_from=tmp_path / "old", freeze_old=True, epochs=2, **settings)
    before, start, after = (
        rows_by_name(tmp_path / "old"),
        start_of(tmp_path / "new"),
        rows_by_name(tmp_path / "new"),
    )
    assert {name for _, name in before.keys() - after.keys()} == {"gone"}
    assert not differing(before, start) | differing(before, after)
    assert {name for _, name in differing(start, after)} >= {*NEW, ("a new one", 0)}


def test_the_start_is_the_same_for_any_workers_and_old_rows_then_learn(
    old_data, new_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(shards, "FILE_BYTES", 500)
    trained(old_data, tmp_path / "old", **RTE, workers=2)
    trained(new_data, tmp_path / "one", init_from=tmp_path / "old")
    monkeypatch.setattr(growth, "_NAMES_AT_ONCE", 7)
    monkeypatch.setattr(smoothing, "_EDGES_AT_ONCE", 5)
    trained(new_data, tmp_path / "three", init_from=tmp_path / "old", workers=3)
    before, one, three = (
        rows_by_name(tmp_path / "old"),
        start_of(tmp_path / "one"),
        start_of(tmp_path / "three"),
    )
    assert not differing(before, three)
    for key in one:
        assert np.frombuffer(one[key], np.float32) == pytest.approx(
            np.frombuffer(three[key], np.float32), abs=1e-5
        )
    assert len(differing(before, rows_by_name(tmp_path / "three"))) == len(before) - 1


def test_new_entities_start_near_their_neighbours(old, new_data, tmp_path, caplog):
    trained(new_data, tmp_path, init_from=old, epochs=1)
    manifold, start = load(tmp_path).model.manifold, start_of(tmp_path)
    points = {
        name: torch.tensor(np.frombuffer(row, np.float32))
        for (block, name), row in start.items()
        if block == "embedding"
    }
    for name, neighbour in (("near", "e20"), ("further", "near")):
        assert manifold.dist(points[name], points[neighbour]) < 0.3
    assert manifold.dist(points["island"], points["e20"]) > 0.3
    assert "15 entities and 1 relations are new, and 13 of those" in caplog.text
    assert "Leaving out 1 entities" in caplog.text


def test_a_grown_run_starts_with_a_lower_loss(old, new_data, tmp_path):
    trained(new_data, tmp_path / "grown", init_from=old, epochs=1)
    trained(new_data, tmp_path / "fresh", **RTE, temperature=0.2, epochs=1)
    assert metrics_of(tmp_path / "grown")[0]["loss"] < 0.8 * metrics_of(tmp_path / "fresh")[0]["loss"]


def test_a_frozen_run_answers_and_exports_as_the_old_one(old, new_data, command):
    arguments = "--data", new_data, "--init-from", old, "--freeze-old", "--epochs=2", "--out=run", "--json"
    summary = command("train", *arguments).json
    assert command("evaluate", "run", "--json").json["mrr"] == summary["test"]["mrr"]
    assert load("run").score("e20", "shift 1", "e21") == load(old).score("e20", "shift 1", "e21")
    assert command("status", "run", "--json").json["finished"]
    for run, out in ((old, "before"), ("run", "after")):
        assert command("export", run, "--out", out).status == 0
    for file in ("entities.parquet", "relations.parquet"):
        before, after = (pq.read_table(f"{out}/{file}").to_pylist() for out in ("before", "after"))
        assert all(row in after for row in before if row["name"] != "gone")


def test_settings_are_handed_down_and_no_path_is_stored(old, new_data, tmp_path):
    trained(new_data, tmp_path, init_from=old, epochs=1, optimizer="adam", dim=None)
    settings = run_at(tmp_path).settings()
    assert (settings.manifold, settings.dim, settings.temperature) == ("H4xS2xE2", 8, 0.2)
    assert settings.lr != run_at(old).settings().lr
    assert settings.init_from == run_at(old).manifest().run_id
    assert not any(str(old) in file.read_text() for file in tmp_path.rglob("*.json"))


@pytest.mark.parametrize("workers", [1, 2])
def test_new_biases_start_at_the_mean_of_the_known_ones(old_data, new_data, tmp_path, workers):
    trained(old_data, tmp_path / "old", model="rte-rot")
    trained(new_data, tmp_path / "new", init_from=tmp_path / "old", epochs=1, workers=workers)
    start, known = start_of(tmp_path / "new"), rows_by_name(tmp_path / "old")
    biases = {key: np.frombuffer(row, np.float32)[0] for key, row in start.items() if key[0] == "bias"}
    mean = np.mean([bias for key, bias in biases.items() if key in known])
    assert abs(mean) > 1e-3
    assert [bias for key, bias in biases.items() if key not in known] == pytest.approx([mean] * 15, rel=1e-4)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.05), ("adagrad", 0.1)])
def test_sgd_halves_its_rate_once_unless_one_is_given(old_data, new_data, tmp_path, optimizer, rate):
    trained(old_data, tmp_path / "old", optimizer=optimizer, lr=0.1, epochs=1)
    trained(new_data, tmp_path / "grown", init_from=tmp_path / "old", epochs=1)
    trained(new_data, tmp_path / "grown", init_from=tmp_path / "old", epochs=2)
    trained(new_data, tmp_path / "again", init_from=tmp_path / "grown", epochs=1)
    trained(new_data, tmp_path / "given", init_from=tmp_path / "old", epochs=1, lr=0.1)
    rates = [run_at(tmp_path / name).settings().lr for name in ("grown", "again", "given")]
    assert rates == [rate, rate, 0.1]


@pytest.mark.parametrize("repeats_the_flags", [True, False])
def test_a_grown_run_resumes_exactly_after_the_old_one_is_deleted(old, new_data, tmp_path, repeats_the_flags):
    flags = {"init_from": shutil.copytree(old, tmp_path / "old"), "freeze_old": True}
    trained(new_data, tmp_path / "whole", **flags)
    stopped_after(1.2, new_data, tmp_path / "stopped", **flags)
    shutil.rmtree(tmp_path / "old")
    assert (
        trained(new_data, tmp_path / "stopped", **flags if repeats_the_flags else {})["resumed_from_epoch"]
        == 1
    )
    assert parameters_digest(run_at(tmp_path / "stopped")) == parameters_digest(run_at(tmp_path / "whole"))


def test_with_every_checkpoint_damaged_it_grows_again_and_never_starts_from_nothing(old, new_data, tmp_path):
    trained(new_data, tmp_path, init_from=old)
    run = run_at(tmp_path)
    digest = parameters_digest(run)
    for name in run.checkpoint_names():
        flip_a_bit(shard_of(run, name))
    with pytest.raises(DamagedError, match="--init-from"):
        trained(new_data, tmp_path)
    trained(new_data, tmp_path, init_from=old)
    assert parameters_digest(run) == digest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--init-from OLD --dim 12", "dim is 12, not 8"),
        ("--init-from OLD --model transe", "model is transe, not rte"),
        ("--init-from OLD --reciprocal", "reciprocal is True, not False"),
        ("--init-from nowhere", "does not exist"),
        ("--init-from .", "is not a run"),
        ("--init-from=", "init"),
        ("--freeze-old", "needs init_from"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(old, new_data, command, tmp_path, arguments, cause):
    words = arguments.replace("OLD", str(old)).split()
    command("train", "--data", new_data, "--out=run", *words).assert_refused(cause)
    assert not list(tmp_path.iterdir())


def test_a_run_does_not_resume_with_another_origin(old, old_data, new_data, tmp_path):
    grown, other = tmp_path / "grown", tmp_path / "other"
    trained(new_data, grown, init_from=old, epochs=1)
    trained(old_data, other, **RTE, epochs=1)
    for out, settings, cause in (
        (grown, {"init_from": other}, "did not grow from"),
        (grown, {"init_from": grown}, "did not grow from"),
        (other, {"init_from": other}, "did not grow from"),
        (grown, {"freeze_old": True}, "freeze_old True"),
    ):
        with pytest.raises(InputError, match=cause):
            trained(new_data, out, **settings)


def test_data_that_shares_no_name_is_refused(old, tmp_path):
    data = write_splits(tmp_path / "data", {"train": EXTRA[1:]})
    with pytest.raises(InputError, match="shares no entity"):
        trained(data, tmp_path / "run", init_from=old)


def test_a_run_of_the_defaults_grows_without_shared_negatives(old_data, new_data, tmp_path):
    assert fit(old_data, tmp_path / "old", epochs=1).settings.own_weight > 0
    grown = fit(new_data, tmp_path / "new", init_from=tmp_path / "old", epochs=1, sharing="none")
    assert grown.settings.own_weight == 0


def test_a_name_that_the_old_run_never_trained_is_not_frozen(tmp_path):
    splits, late = clustered_splits(), ("e20", "late relation", "late entity")
    old = fit(splits | {"test": [*splits["test"], late]}, tmp_path / "old", **RTE, epochs=1)
    data = splits | {"train": [*splits["train"], late]}
    short, long = (
        fit(data, tmp_path / str(epochs), init_from=old, freeze_old=True, epochs=epochs, validate_every=0)
        for epochs in (1, 5)
    )
    assert not short.embeddings(["late entity"]).equal(long.embeddings(["late entity"]))
    between_old_entities = [("e20", "late relation", "e21")]
    assert short.score(between_old_entities) != long.score(between_old_entities)
    assert long.embeddings(old.entities).equal(old.embeddings())
