"""What goes into the page, read from its data."""

import json
import re
from collections import Counter
from pathlib import Path

import geoopt
import numpy as np
import pytest
import torch

import dist_rte
from dist_rte.api.reporting import write_report
from dist_rte.models import MODELS
from dist_rte.report import picture as picture_module
from dist_rte.training.events import Saved
from tests.data.graphs import random_graph, write_tsv
from tests.fixtures.graphs import clustered_splits, train_quickly, write_splits


def data_in(content):
    return json.loads(re.search(rb'type="application/json">(.*?)</script>', content)[1])


@pytest.fixture
def contents(tmp_path):
    return lambda runs, **options: data_in(write_report(runs, tmp_path / "report.html", **options).read())


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_report(contents, data_folder, tmp_path, model):
    _, summary = train_quickly(data_folder, tmp_path / "run", model=model, epochs=1, backend="torch")
    (run,) = contents(tmp_path / "run")
    picture = run["picture"]
    assert run["evaluation"]["overall"]["mrr"] == summary["test"]["mrr"]
    assert bool(picture["relations"]) == model.startswith("rte")
    assert len(set(picture["names"])) == 90
    for view in picture["views"]:
        places = np.reshape(view["places"], (90 + len(picture["relations"]), 2 + (view["shape"] == "sphere")))
        assert len(np.unique(places, axis=0)) >= 80
        assert (view["shape"] == "disk") >= (model in ("murp", "roth"))


def test_each_attraction_point_lies_at_its_true_distance_from_each_entity(contents, data_folder, tmp_path):
    settings = {"model": "rte", "manifold": "hyperbolic", "dim": 2, "biases": True, "reciprocal": True}
    train_quickly(data_folder, tmp_path / "run", backend="torch", init_distance=1, **settings)
    model, picture = dist_rte.load(tmp_path / "run"), contents(tmp_path / "run")[0]["picture"]
    names = [name + suffix for name in model.graph.relation_names for suffix in ("", " (inverse)")]
    points = model.parameters.relations(np.array([names.index(name) for name in picture["relations"]]))[
        "point"
    ]
    true = geoopt.Lorentz().dist(model.embeddings(picture["names"]).double()[:, None], points.double())
    entities, drawn = torch.tensor(picture["views"][0]["places"]).double().reshape(-1, 2).split([90, 6])
    assert torch.allclose(geoopt.PoincareBall().dist(entities[:, None], drawn), true, atol=0.02)


def test_a_product_of_many_factors_keeps_the_page_small(contents, data_folder, tmp_path):
    train_quickly(data_folder, tmp_path / "run", manifold="product-hyperbolic", dim=128, epochs=1)
    picture = contents(tmp_path / "run")[0]["picture"]
    assert (len(picture["views"]), picture["factors_left_out"]) == (17, 16)


def test_the_sample_is_of_the_best_connected_entities_with_their_commonest_roles(run_folder):
    graph, train = dist_rte.load(run_folder).graph, clustered_splits()["train"]
    roles = Counter((row[2 * side], side, row[1]) for row in train for side in (0, 1))
    degrees = Counter(name for row in train for name in row[::2])
    chosen = picture_module.best_connected(graph, 10, np.empty(0, int))
    names = graph.entity_names(chosen.ids).to_pylist()
    assert [degrees[name] for name in names] == [degree for _, degree in degrees.most_common(10)]
    for name, role in zip(names, chosen.roles, strict=True):
        most = max(count for key, count in roles.items() if key[0] == name)
        assert roles[name, role % 2, graph.relation_names[role // 2]] == most


def test_a_large_graph_is_sampled_and_the_examples_can_be_found(contents, tmp_path, monkeypatch):
    monkeypatch.setattr(picture_module, "_SPAN_TRIPLES", 2)
    write_tsv(tmp_path / "graph.tsv", random_graph(6000, 2000))
    train_quickly(tmp_path / "graph.tsv", tmp_path / "run", epochs=1)
    (run,) = contents(tmp_path / "run", entities=100)
    names = run["picture"]["names"]
    examples = {answer["name"] for example in run["examples"] for answer in example["answers"]}
    assert run["picture"]["sampled_triples"] == 1024
    assert examples <= set(names)
    assert 100 < len(names) == len(set(names)) <= 100 + 7 * len(run["examples"])


def test_answers_that_are_in_the_data_are_marked(contents, run_folder):
    known = {row for rows in clustered_splits().values() for row in rows}
    marks = [
        (answer["known"], (example["head"], example["relation"], answer["name"]) in known)
        for example in contents(run_folder)[0]["examples"]
        for answer in example["answers"]
    ]
    assert len(marks) == 15
    assert all(marked == is_known for marked, is_known in marks)


def test_while_a_run_is_unfinished_all_are_measured_on_the_validation_split(
    contents, data_folder, run_folder, tmp_path
):
    def stop(event):
        if isinstance(event, Saved):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_quickly(data_folder, tmp_path / "run", stop, checkpoint_every_epochs=1)
    stopped, done = contents([tmp_path / "run", run_folder])
    assert (stopped["finished"], stopped["epochs"], done["finished"]) == (False, 1, True)
    assert stopped["split"] == done["split"] == "valid"
    assert done["evaluation"]["overall"]["mrr"] == dist_rte.load(run_folder).evaluate(split="valid")["mrr"]
    assert contents(tmp_path / "run", split="test")[0]["evaluation"]["triples"] == 80


def test_a_run_without_a_test_split_is_measured_on_the_validation_split(contents, tmp_path):
    splits = {split: rows for split, rows in clustered_splits().items() if split != "test"}
    train_quickly(write_splits(tmp_path / "data", splits), tmp_path / "run")
    (run,) = contents(tmp_path / "run")
    assert (run["split"], run["evaluation"]["triples"]) == ("valid", 60)


def test_labelled_triples_give_an_accuracy(contents, labelled_folder, tmp_path):
    _, summary = train_quickly(labelled_folder, tmp_path / "run")
    (run,) = contents(tmp_path / "run")
    assert run["evaluation"]["overall"]["accuracy"] == summary["test"]["accuracy"]
    assert "valid_accuracy" in run["curves"]


def test_a_run_of_the_first_format_has_a_report(contents):
    (run,) = contents(Path(__file__).parents[1] / "checkpoint" / "version-1" / "run", triples=0)
    assert (run["epochs"], run["evaluation"]) == (2, None)
    assert run["seconds"]["pushing"] == pytest.approx(0.020638 + 0.014267)


def test_the_run_and_the_report_may_be_urls(data_folder, s3_url):
    train_quickly(data_folder, f"{s3_url}/run")
    (run,) = data_in(write_report(f"{s3_url}/run", f"{s3_url}/report.html").read())
    assert (run["path"], run["epochs"]) == (f"{s3_url}/run", 3)


def test_the_command_replaces_an_earlier_report_and_nothing_else(command, run_folder, tmp_path):
    assert command("report", run_folder).status == 0
    assert command("report", run_folder, run_folder, "--triples", 0).status == 0
    assert len(data_in((tmp_path / "report.html").read_bytes())) == 2
    (tmp_path / "mine.html").write_text("mine")
    command("report", run_folder, "--out", "mine.html").assert_refused("is not an earlier report")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_the_command_refuses_bad_input(command, run_folder, data_folder, tmp_path):
    command("report", run_folder, "nowhere").assert_refused("nowhere does not exist")
    command("report", data_folder).assert_refused("is not a run")
    command("report", *[run_folder] * 9).assert_refused("from 1 to 8 runs")
    command("report", run_folder, "--entities", 10**6).assert_refused("for entities")
    command("report", run_folder, "--out", data_folder).assert_refused("is a folder")
    command("report", run_folder, "--out", data_folder / "train.tsv" / "r.html").assert_refused("is a file")
    assert not list(tmp_path.iterdir())
