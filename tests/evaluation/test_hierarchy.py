import networkx as nx
import numpy as np
import pytest
from scipy.stats import spearmanr

from dist_rte.data.structure import grid_of
from dist_rte.evaluation import hierarchy
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.resolution import resolve
from dist_rte.settings import EvaluationSettings
from tests.data.hierarchies import prepared_hierarchy
from tests.fixtures.graphs import on_workers, random_shard
from tests.fixtures.hierarchies import (
    ancestor_ranks,
    depths_of,
    distances,
    graph_of,
    numbered_dag,
    placed,
    radii,
    ranking_figures,
    write_edges,
)

ENTITIES = 200


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """One hierarchy, by the share that is held out."""
    folder = tmp_path_factory.mktemp("hierarchy")
    edges = write_edges(folder / "edges.tsv", numbered_dag(ENTITIES).edges)
    return {share: prepared_hierarchy(edges, folder / str(share), holdout=share) for share in (0, 0.15)}


def points_on(graph):
    points = placed(graph_of(graph))
    return np.array([points[entity] for entity in range(ENTITIES)])


def on_evaluators(graph, points, job, workers=1, **given):
    """What `job(evaluator)` returns, which must be the same on every worker."""
    space = {"manifold": "H5", "max_radius": 30} if points.shape[1] == 6 else {"manifold": "E5"}
    # This model stores ambient coordinates, so that the points can be written straight into it.
    settings = resolve({"model": "unstructured", **space, **given})

    def work(group):
        model, shard = random_shard(settings, ENTITIES, 1, group, grid_of(graph).owned_rows(workers))
        shard.values(shard.blocks[0]).numpy()[:] = points[shard.owned.start : shard.owned.stop]
        return job(Evaluator(model, shard, graph, settings.model_copy(update={"task": "hierarchy"})))

    first, *others = on_workers(workers, work)
    assert all(other == first for other in others)
    return first


def report_of(graph, points, workers=1, **options):
    def job(evaluator):
        asked = EvaluationSettings(**options)
        report = evaluator.report(graph.held_out(asked.split), asked)
        for figures in filter(None, [report, report and report.get("reconstruction")]):
            assert figures.pop("queries_per_second") > 0
        return report

    return on_evaluators(graph, points, job, workers)


def reconstruction(graph, points, is_hyperbolic=True):
    dag, distance = graph_of(graph), distances(points, is_hyperbolic)
    above = {node: nx.descendants(dag, node) for node in dag if dag[node]}
    depths = [depth for _, depth in sorted(depths_of(dag).items())]
    ranks = [ancestor_ranks(distance, node, nodes, nodes) for node, nodes in above.items()]
    return ranking_figures(ranks) | {"depth_correlation": spearmanr(radii(points, is_hyperbolic), depths)[0]}


def missing_ranks(graph, points, split, given):
    before, after = graph_of(graph, *given), graph_of(graph, *given, split)
    whole, distance = graph_of(graph, "valid", "test"), distances(points)
    return [
        ancestor_ranks(distance, child, missing, nx.descendants(whole, child))
        for child in set(graph.held_out(split).triples[:, 0].tolist())
        if (missing := nx.descendants(after, child) - nx.descendants(before, child))
    ]


def jittered(points):
    """Placed points would tie but for rounding."""
    space = points[:, 1:] * np.random.default_rng(0).uniform(0.9, 1.1, (len(points), 1))
    return np.column_stack([np.sqrt(1 + np.square(space).sum(1)), space])


@pytest.mark.parametrize("workers", [1, 3])
def test_reconstruction_matches_brute_force(graphs, workers):
    points = jittered(points_on(graphs[0]))
    assert report_of(graphs[0], points, workers) == pytest.approx(reconstruction(graphs[0], points))


def test_flat_points_with_tied_radii_match_brute_force(graphs):
    points = np.random.default_rng(0).integers(3, size=(ENTITIES, 5)).astype(float)
    assert report_of(graphs[0], points) == pytest.approx(reconstruction(graphs[0], points, False))


def test_a_collapsed_embedding_scores_badly_and_has_no_correlation(graphs):
    report = report_of(graphs[0], np.zeros((ENTITIES, 5)))
    assert report["map"] < 0.05
    assert report["depth_correlation"] is None


@pytest.mark.parametrize(("split", "given", "workers"), [("valid", [], 1), ("test", ["valid"], 2)])
def test_held_out_edges_rank_the_ancestors_that_they_add(graphs, split, given, workers):
    graph = graphs[0.15]
    points = jittered(points_on(graph))
    report, ranks = report_of(graph, points, workers, split=split), missing_ranks(graph, points, split, given)
    assert report["reconstruction"] == pytest.approx(reconstruction(graph, points))
    expected = ranking_figures(ranks) | {"mrr": np.mean(1 / np.concatenate(ranks))}
    assert {name: report[name] for name in expected} == pytest.approx(expected)


def test_validation_ranks_the_valid_edges_and_without_any_there_is_none(graphs):
    points = jittered(points_on(graphs[0.15]))
    ranks = np.concatenate(missing_ranks(graphs[0.15], points, "valid", []))
    found = on_evaluators(graphs[0.15], points, Evaluator.validate, select_by="mean-rank")
    assert found == ("valid_mean_rank", pytest.approx(ranks.mean()))
    assert on_evaluators(graphs[0], points, Evaluator.validate) is None
    assert report_of(graphs[0], points, split="valid") is None


def test_a_large_hierarchy_ranks_a_sample_unless_more_are_asked_for(graphs, monkeypatch):
    graph, points = graphs[0], points_on(graphs[0])
    whole, asked = report_of(graph, points), report_of(graph, points, test_triples=50)
    assert asked["sampled_entities"] == 50
    assert asked["depth_correlation"] == whole["depth_correlation"]
    monkeypatch.setattr(hierarchy, "_MOST_STEPS", 1)
    monkeypatch.setattr(hierarchy, "_SMALLEST_SAMPLE", 50)
    assert report_of(graph, points, workers=2) == asked
    assert report_of(graph, points, test_triples=ENTITIES) == whole


def test_all_are_ranked_if_a_sample_shows_that_enough_is_skipped(graphs, monkeypatch):
    graph = graphs[0]
    steps_at_worst = ENTITIES * (ENTITIES * 5 + graph.hierarchy().pairs)
    monkeypatch.setattr(hierarchy, "_SMALLEST_SAMPLE", 1)
    monkeypatch.setattr(hierarchy, "_MOST_STEPS", 0.9 * steps_at_worst)
    assert "sampled_entities" in report_of(graph, np.zeros((ENTITIES, 5)))
    # On a line in the order of depth, the entities nearest to the root reach only the first leaf of the tree.
    line = np.outer(np.exp(np.argsort(np.argsort(graph.hierarchy().depths))), np.ones(5)) ** 0.3
    assert "sampled_entities" not in report_of(graph, line)
