import networkx as nx
import numpy as np
import pytest

from dist_rte.hierarchy.layout import flat_layout, hyperbolic_layout
from tests.fixtures.hierarchies import (
    ancestor_ranks,
    distances,
    hierarchy_of,
    numbered_dag,
    radii,
    ranking_figures,
)

LAYOUTS = {
    "hyperbolic": lambda hierarchy, ids, seed=0: hyperbolic_layout(hierarchy, ids, 5, 30, seed),
    "flat": lambda hierarchy, ids, seed=0: flat_layout(hierarchy, ids, 5, seed),
}


@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_a_point_depends_on_the_seed_and_not_on_which_others_are_laid_out(lay_out):
    hierarchy = hierarchy_of(numbered_dag(90))
    whole = lay_out(hierarchy, range(90))

    parts = [lay_out(hierarchy, ids) for ids in (range(40), range(40, 40), range(40, 90))]

    assert np.array_equal(np.concatenate(parts), whole)
    assert not np.allclose(lay_out(hierarchy, range(90), seed=1), whole)


@pytest.mark.parametrize("dim", [2, 10])
@pytest.mark.parametrize("max_radius", [6, 30])
@pytest.mark.parametrize(
    "graph",
    [numbered_dag(200), nx.path_graph(300, nx.DiGraph), nx.DiGraph([(0, 1), (0, 2), (3, 4)])],
    ids=["dag", "chain", "forest"],
)
def test_each_child_starts_on_the_hyperboloid_and_further_out_than_its_parents(graph, max_radius, dim):
    points = hyperbolic_layout(hierarchy_of(graph), range(len(graph)), dim, max_radius, 0)
    radius = radii(points)

    np.testing.assert_allclose(np.hypot(1, np.linalg.norm(points[:, 1:], axis=1)), points[:, 0], rtol=1e-12)
    assert all(radius[parent] < radius[child] < max_radius for child, parent in graph.edges)


@pytest.mark.parametrize(("dim", "least"), [(2, 0.8), (10, 0.5)])
def test_the_layout_of_a_tree_has_most_ancestors_nearest_before_any_training(dim, least):
    tree = nx.balanced_tree(3, 5, nx.DiGraph).reverse()
    distance = distances(hyperbolic_layout(hierarchy_of(tree), range(len(tree)), dim, 30, 0))

    above = {node: nx.descendants(tree, node) for node in tree if node}
    ranks = [ancestor_ranks(distance, node, ancestors, ancestors) for node, ancestors in above.items()]

    assert ranking_figures(ranks)["map"] > least
