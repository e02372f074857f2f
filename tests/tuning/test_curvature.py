import numpy as np
import pytest

from dist_rte.tuning.curvature import estimate_curvature


def curvature_of(edges, seed=0):
    return estimate_curvature(np.array([(a, 0, b) for a, b in edges], np.int32), seed)


def grid(side):
    across = [(n, n + 1) for n in range(side**2) if (n + 1) % side]
    return across + [(n, n + side) for n in range(side**2 - side)]


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_is_negative_and_nowhere_positive(seed):
    random = np.random.default_rng(seed)
    found = curvature_of([(child, random.integers(child)) for child in range(1, 2000)], seed)
    assert found.mean < -0.15
    assert found.positive_share == 0


def test_a_third_of_a_binary_trees_triangles_are_thin():
    """Of an inner entity's three pairs of neighbours, one leads away from the apex twice."""
    assert curvature_of([(n, n // 2) for n in range(2, 4096)]).mean == pytest.approx(-1 / 3, abs=0.01)


@pytest.mark.parametrize("length", [6, 40, 5000])
def test_a_cycle_is_positive_at_each_antipode_and_flat_elsewhere(length):
    found = curvature_of([(n, (n + 1) % length) for n in range(length)])
    assert found == pytest.approx((1 / (length - 1), 0, 1 / (length - 1)))


def test_a_grid_and_a_path_are_flat():
    found = curvature_of(grid(60))
    assert abs(found.mean) < 0.02
    assert found.negative_share == pytest.approx(1 / 6, abs=0.02)
    assert curvature_of([(n, n + 1) for n in range(100)]) == (0, 0, 0)


def test_a_clique_is_positive():
    assert curvature_of([(a, b) for a in range(30) for b in range(a)]).mean > 0.1


def test_directions_repeats_and_loops_change_nothing():
    edges = grid(8)
    assert curvature_of([*edges, *((b, a) for a, b in edges), (3, 3), (99, 99)]) == curvature_of(edges)


@pytest.mark.parametrize("edges", [[(0, 0)], [(0, 1), (2, 3)]])
def test_a_graph_without_a_path_of_two_has_no_curvature(edges):
    assert curvature_of(edges) is None
