from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import torch

from dist_rte.geometry import parse_manifold
from dist_rte.hierarchy import step
from dist_rte.hierarchy.cones import ConeCoordinates
from dist_rte.hierarchy.layout import flat_layout, hyperbolic_layout
from dist_rte.hierarchy.sampling import HierarchySampler
from dist_rte.hierarchy.step import Descent, Scratch, train_children
from dist_rte.plan import CHUNK, Plan
from dist_rte.triples import as_records
from tests.fixtures.hierarchies import edge_records, hierarchy_of, radii

DIM, ANCESTORS, NEGATIVES = 4, [1, 2, 3], [4, 5, 6, 7]


def trained_once(table, descent, negatives=NEGATIVES):
    """The loss of row 0 against its ancestors and negatives, after a step on `table`."""
    triples, chunks = as_records([(0, 0, each) for each in ANCESTORS]), np.array([(0, 3, 0)], CHUNK)
    plan = Plan(triples, chunks, np.array(negatives, np.int32), len(negatives), True)
    return train_children(table, plan, descent, Scratch.allocate(16, DIM), np.zeros(1, np.int64))


def close_points(radius, seed=0):
    """Eight rows within about a cone's width of each other, with some history in Adagrad's sums."""
    random = np.random.default_rng(seed)
    directions = random.normal(size=DIM) + random.normal(size=(8, DIM)) * 2 * np.exp(-radius / 2)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radius = radius + random.uniform(-0.3, 0.3, (8, 1))
    return np.hstack([np.cosh(radius), np.sinh(radius) * directions, random.uniform(size=(8, 1))])


def loss_and_gradient(manifold, coordinates, points, temperature):
    """By autograd, with respect to a step in these coordinates."""
    steps = torch.zeros_like(points, requires_grad=True)
    moved = coordinates.expmap(points, steps)
    scores = -manifold.dist(moved[:1], moved) / temperature
    loss = -sum(scores[[ancestor, *NEGATIVES]].log_softmax(0)[0] for ancestor in ANCESTORS)
    return loss.item(), temperature * torch.autograd.grad(loss, steps)[0]


@pytest.mark.parametrize("radius", [0.5, 6, 16, 25])
def test_a_hyperbolic_step_is_adagrad_on_autograds_gradient_in_cone_coordinates(radius):
    table, cones = close_points(radius), ConeCoordinates(30)
    points, sums = torch.tensor(table).split([DIM + 1, 1], 1)
    loss, gradient = loss_and_gradient(parse_manifold("hyperbolic", DIM, 30), cones, points, 1.5)
    sums = sums + gradient.square().sum(1, keepdim=True)
    expected = -0.3 * gradient / (step.FIRST_SUM + sums).sqrt()
    expected[:, 0] *= 0.5

    assert trained_once(table, Descent(True, 30.0, 1.5, 0.3, 0.5)) == pytest.approx(loss, rel=1e-6)

    taken = cones.logmap(points, torch.tensor(table[:, :-1]))
    assert taken.abs().amax(1).min() > 1e-3
    torch.testing.assert_close(taken, cones.logmap(points, cones.expmap(points, expected)), atol=1e-6, rtol=0)
    np.testing.assert_allclose(table[:, -1], sums[:, 0], rtol=1e-6)


def test_a_flat_step_is_adagrad_on_autograds_gradient():
    table, flat = np.random.default_rng(0).uniform(size=(8, DIM + 1)).astype(np.float32), parse_manifold("E4")
    points, sums = torch.tensor(table).double().split([DIM, 1], 1)
    loss, gradient = loss_and_gradient(flat, flat, points, 0.5)
    sums = sums + gradient.square().sum(1, keepdim=True)

    assert trained_once(table, Descent(False, 30.0, 0.5, 0.3, 0.5)) == pytest.approx(loss, rel=1e-6)

    expected = points - 0.3 * gradient / (step.FIRST_SUM + sums).sqrt()
    np.testing.assert_allclose(table, torch.cat([expected, sums], 1), atol=1e-6)


def test_a_child_without_negatives_changes_nothing():
    table = close_points(3)
    assert trained_once(table, Descent(True, 30.0, 1.0, 0.3, 0.5), negatives=[0, 0]) == 0
    assert np.array_equal(table, close_points(3))


def test_points_that_coincide_stay_finite():
    table = np.tile(close_points(20)[0], (8, 1))
    assert trained_once(table, Descent(True, 30.0, 1.0, 0.3, 0.5)) == pytest.approx(3 * np.log(5))
    assert np.isfinite(table).all()


def test_no_step_takes_a_point_past_the_greatest_radius():
    table = close_points(7.7)
    for _ in range(50):
        trained_once(table, Descent(True, 8.0, 1.0, 1.0, 0.5))
    assert radii(table).max() == pytest.approx(8)


def test_a_row_that_another_thread_is_writing_is_left_alone():
    table = close_points(6)
    table[2, -1] = step.LOCKED
    before = table.copy()
    trained_once(table, Descent(True, 30.0, 1.5, 0.3, 0.5))
    assert (table != before).any(1).tolist() == [row != 2 for row in range(8)]


@pytest.mark.parametrize("is_curved", [True, False])
def test_threads_that_share_few_rows_leave_each_whole_and_unlocked(is_curved):
    hierarchy = hierarchy_of(nx.balanced_tree(2, 3, nx.DiGraph).reverse())
    ids, edges = range(hierarchy.entities), np.tile(edge_records(hierarchy), 3000)
    points = (
        hyperbolic_layout(hierarchy, ids, DIM, 30, 0) if is_curved else flat_layout(hierarchy, ids, DIM, 0)
    )
    table = np.pad(points, [(0, 0), (0, 1)]).astype(np.float64 if is_curved else np.float32)
    plan = HierarchySampler(hierarchy, 4).plan(edges, None, np.random.default_rng(0))
    task, next_batch = (table, plan, Descent(is_curved, 30.0, 2.0, 0.1, 0.5)), np.zeros(1, np.int64)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: train_children(*task, Scratch.allocate(16, DIM), next_batch), range(4)))

    assert (table[:, -1] > 0).all()
    if is_curved:
        np.testing.assert_allclose(
            np.hypot(1, np.linalg.norm(table[:, 1:-1], axis=1)), table[:, 0], rtol=1e-9
        )
