import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest

import dist_rte
from dist_rte.errors import InputError, StoppedError
from dist_rte.jobs.training import train
from dist_rte.resolution import resolve
from harness.threads import Threads
from tests.checkpoint.runs import Stopping, run_at
from tests.fixtures.hierarchies import (
    ancestor_ranks,
    distances,
    numbered_dag,
    radii,
    ranking_figures,
    write_edges,
)

QUICK = {"task": "hierarchy", "epochs": 30, "threads": 1}
GRAPH = numbered_dag(300)
NAMES = [f"term {node}" for node in range(len(GRAPH))]


@pytest.fixture
def edges(tmp_path):
    return write_edges(tmp_path / "edges.tsv", GRAPH.edges)


def trained(data, out, cluster=None, **settings):
    return train(data, out, QUICK | settings, None, cluster or Threads())[1]


def points_of(run):
    return np.asarray(dist_rte.load(run).embeddings(NAMES))


def test_the_task_alone_gives_an_export_whose_distances_reconstruct_the_hierarchy(command, edges, tmp_path):
    test = command("train", "--task", "hierarchy", "--data", edges, "--out", "run", "--json").json["test"]
    assert command("export", "run", "--out", "export").status == 0

    exported = pq.read_table(tmp_path / "export/entities.parquet").to_pydict()
    points = np.array([exported["embedding"][exported["name"].index(name)] for name in NAMES])
    distance, above = distances(points), {node: nx.descendants(GRAPH, node) for node in GRAPH if node}
    figures = ranking_figures([ancestor_ranks(distance, node, found, found) for node, found in above.items()])
    assert points.shape == (300, 11)
    assert radii(points).max() > 6
    assert {name: test[name] for name in figures} == pytest.approx(figures)
    assert figures["map"] > 0.9
    assert test["depth_correlation"] > 0.85


def test_a_closure_in_another_order_trains_the_same_bits_as_direct_edges(edges, tmp_path):
    closure = write_edges(
        tmp_path / "closure.tsv", sorted(nx.transitive_closure_dag(GRAPH).edges, reverse=True)
    )
    trained(edges, tmp_path / "direct")
    trained(closure, tmp_path / "closed")
    assert np.array_equal(points_of(tmp_path / "direct"), points_of(tmp_path / "closed"))


def test_a_tree_in_two_dimensions_is_far_better_curved_than_flat(tmp_path):
    tree = write_edges(tmp_path / "tree.tsv", nx.balanced_tree(3, 5, nx.DiGraph).reverse().edges)
    curved, flat = (
        trained(tree, tmp_path / name, manifold=name, dim=2, epochs=100)["test"]["map"]
        for name in ("hyperbolic", "euclidean")
    )
    assert curved > 0.95 > 0.5 > flat > 0.1


@pytest.mark.parametrize("dim", [3, 50])
def test_wide_trees_and_forests_are_reconstructed_in_few_dimensions_and_in_many(tmp_path, dim):
    forest = nx.disjoint_union_all([nx.balanced_tree(12, 2, nx.DiGraph).reverse()] * 4)
    trained(write_edges(tmp_path / "forest.tsv", forest.edges), tmp_path / "run", dim=dim, epochs=60)
    model = dist_rte.load(tmp_path / "run")
    children, parents = ([f"term {node}" for node in side] for side in zip(*forest.edges, strict=True))
    assert model.evaluate()["map"] > 0.97
    assert (model.score(children, parents) > model.score(parents, children)).all()


@pytest.mark.parametrize("partitioning", ["stratified", "random"])
@pytest.mark.slow
def test_workers_reconstruct_about_as_well_as_one(edges, tmp_path, partitioning):
    alone = trained(edges, tmp_path / "alone")["test"]
    together = trained(edges, tmp_path / "together", workers=3, partitioning=partitioning)["test"]
    assert together["map"] > 0.97 * alone["map"]


def test_rounds_keep_within_the_rows_that_a_worker_has_room_for(tmp_path):
    tree = write_edges(tmp_path / "tree.tsv", nx.balanced_tree(4, 7, nx.DiGraph).reverse().edges)
    summary = trained(tree, tmp_path / "run", workers=2, round_rows=8192, epochs=1, test_triples=100)
    assert summary["entities"] > 2 * 8192
    assert summary["test"]["map"] > 0.6


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_that_is_stopped_within_an_epoch_resumes_to_the_same_bits(edges, tmp_path, workers):
    settings = {"workers": workers, "epochs": 4, "round_triples": 2000}
    trained(edges, tmp_path / "whole", **settings)
    with pytest.raises(StoppedError):
        trained(edges, tmp_path / "resumed", Stopping(1.1), **settings)
    assert run_at(tmp_path / "resumed").latest_checkpoint().progress.position.schedule

    assert trained(edges, tmp_path / "resumed", **settings)["resumed_from_epoch"] == 1

    assert np.array_equal(points_of(tmp_path / "resumed"), points_of(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("rows", "best"), [([(1, 0)], 1), ([(1, 0), (2, 0), (3, 0)], 1), ([(1, 0), (2, 1), (3, 2)], 0.8)]
)
def test_the_smallest_hierarchies_train(tmp_path, rows, best):
    assert trained(write_edges(tmp_path / "few.tsv", rows), tmp_path / "run")["test"]["map"] >= best


@pytest.mark.parametrize(("given", "dim"), [({}, 10), ({"dim": 3}, 3), ({"manifold": "H5"}, 5)])
def test_the_dimension_is_ten_unless_a_flag_or_a_signature_gives_one(given, dim):
    assert resolve({"task": "hierarchy"} | given).dim == dim


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "rte"}, "needs model unstructured, and not rte"),
        ({"optimizer": "sgd"}, "needs optimizer adagrad"),
        ({"backend": "torch"}, "needs backend fused"),
        ({"manifold": "spherical"}, "hyperbolic or euclidean, not spherical"),
        ({"manifold": "H4xH4"}, "hyperbolic or euclidean, not H4xH4"),
        ({"dim": 1}, "a dim of at least 2"),
        ({"sampler": "degree"}, "sampler is for the task links"),
    ],
)
def test_a_setting_that_a_hierarchy_cannot_use_is_refused(edges, tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        dist_rte.fit(edges, out=tmp_path / "run", task="hierarchy", **given)
    assert not (tmp_path / "run").exists()


@pytest.mark.quality
@pytest.mark.parametrize(
    ("file", "dim", "least"),
    [
        ("wordnet-mammals/direct.tsv.gz", 2, 0.97),
        ("wordnet-nouns/direct.tsv.gz", 10, 0.96),
        ("hpo/hp.obo.gz", 10, 0.94),
        ("go/direct.tsv.gz", 10, 0.89),
    ],
)
def test_the_defaults_reconstruct_real_hierarchies(real_graphs, tmp_path, file, dim, least):
    test = train(real_graphs / file, tmp_path, {"task": "hierarchy", "dim": dim})[1]["test"]
    assert test["map"] >= least
    assert test["depth_correlation"] >= 0.8
