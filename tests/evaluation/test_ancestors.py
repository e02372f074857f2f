import networkx as nx
import numpy as np
import pytest
import torch

from dist_rte.errors import DivergedError
from dist_rte.evaluation import ancestors
from dist_rte.evaluation.ancestors import AncestorRanker, Closures
from dist_rte.formulas.optimizers import ADAM
from dist_rte.geometry import parse_manifold
from dist_rte.hierarchy import Hierarchy
from dist_rte.models import Block
from dist_rte.models.model import EntityGeometry
from dist_rte.parameter_server.shard import Shard, Sizes
from tests.fixtures.graphs import on_workers
from tests.fixtures.hierarchies import ancestor_ranks, distances, numbered_dag, placed, radii, ranking_figures

ENTITIES = 600
DAG = numbered_dag(ENTITIES)
CHILDREN = np.arange(1, ENTITIES)


def points_of(**placement):
    points = placed(DAG, **placement)
    return np.array([points[node] for node in range(ENTITIES)])


def ranks_of(points, manifold, borders=(0, ENTITIES), threads=1):
    block = Block("embedding", "entity", parse_manifold(manifold, None, 30), dtype=torch.float64)
    hierarchy = Hierarchy.from_edges(ENTITIES, *np.array(DAG.edges).T)

    def job(group):
        shard = Shard([block], ADAM, Sizes(np.array(borders), 1, remote_rows=7), group)
        shard.values(block).numpy()[:] = points[shard.owned.start : shard.owned.stop]
        geometry = EntityGeometry(block.manifold, lambda points: points, block.manifold.dist)
        return AncestorRanker(geometry, shard, threads).rank(CHILDREN, Closures(None, hierarchy, hierarchy))

    return on_workers(len(borders) - 1, job)[-1]


def assert_match_brute_force(found, distance):
    above = {node: nx.descendants(DAG, node) for node in CHILDREN.tolist()}
    expected = [ancestor_ranks(distance, node, nodes, nodes) for node, nodes in above.items()]
    assert found.ranks.tolist() == np.concatenate(expected).tolist()
    assert found.mean_average_precision == pytest.approx(ranking_figures(expected)["map"])


@pytest.mark.parametrize(("dim", "step"), [(3, 0.3), (5, 1.0), (10, 2.0)])
def test_hyperbolic_ranks_match_brute_force(dim, step):
    # Without the jitter, a node's parent and children would tie but for rounding.
    points = points_of(dim=dim, step=step)
    points[:, 1:] *= np.random.default_rng(0).uniform(0.8, 1.2, (ENTITIES, 1))
    points[:, 0] = np.sqrt(1 + np.square(points[:, 1:]).sum(1))
    assert step < 2 or radii(points).max() > 24
    assert_match_brute_force(ranks_of(points, f"H{dim}"), distances(points))


def test_ties_count_half():
    points = np.random.default_rng(0).integers(4, size=(ENTITIES, 3)).astype(float)
    assert_match_brute_force(ranks_of(points, "E3"), distances(points, is_hyperbolic=False))


def test_a_collapsed_embedding_ranks_each_ancestor_in_the_middle():
    found = ranks_of(np.tile(points_of()[-1], (ENTITIES, 1)), "H5")
    counts = np.array([len(nx.descendants(DAG, node)) for node in CHILDREN.tolist()])
    assert found.ranks.tolist() == np.repeat(1 + (ENTITIES - 1 - counts) / 2, counts).tolist()


def test_ranks_do_not_depend_on_workers_threads_or_batches(monkeypatch):
    points = points_of()
    alone = ranks_of(points, "H5")
    monkeypatch.setattr(ancestors, "_PAIRS_IN_A_LOOK_UP", 1000)
    monkeypatch.setattr(ancestors, "_QUERIES_IN_A_TASK", 50)
    shared = ranks_of(points, "H5", borders=(0, 1, 1, 400, ENTITIES), threads=2)
    assert shared.ranks.tolist() == alone.ranks.tolist()


def test_a_coordinate_that_is_not_a_number_is_an_error_on_every_worker():
    points = points_of()
    points[3, 2] = np.nan
    with pytest.raises(DivergedError, match="not numbers"):
        ranks_of(points, "H5", borders=(0, 300, ENTITIES))
