"""Far from the origin, every operation errs by little more than the rounding of its operands."""

import pytest
import torch

from dist_rte.formulas.optimizers import SGD
from dist_rte.geometry import parse_manifold
from dist_rte.models import Block
from dist_rte.parameter_server.merge import merge
from tests.geometry import exact
from tests.geometry.oracle import points

SPACE = parse_manifold("H5", max_radius=40)


@pytest.fixture(params=[2, 16, 24, 29])
def radius(request):
    return request.param


@pytest.fixture
def slack(radius):
    return 30 * exact.resolution(radius)


@pytest.fixture
def xyz(radius):
    return [exact.cluster(radius, 5, 8, seed=seed) for seed in range(3)]


def exactly(*tensors):
    return zip(*(map(exact.point, rows) for rows in tensors), strict=True)


def assert_same_points(found, expected, slack):
    assert max(exact.dist(exact.point(a), b) for a, b in zip(found, expected, strict=True)) < slack


def assert_same_tangents(at, found, expected, slack):
    rows = zip(map(exact.point, at), found, expected, strict=True)
    assert max(exact.norm(exact.tangent(x, ours) - theirs) for x, ours, theirs in rows) < slack


@pytest.mark.parametrize("spread", [1e-3, 0.1, 3])
def test_distances_are_those_of_arbitrary_precision(radius, spread, slack):
    x = torch.cat([exact.cluster(radius - spread, 5, 8, spread), points(SPACE, 1, 2)])
    y = torch.cat([exact.cluster(radius - spread, 5, 6, spread, seed=1), -SPACE.factors[0].lower(x[:2])])
    expected = exact.distances(x, y)
    torch.testing.assert_close(SPACE.cdist(x, y), expected, atol=slack, rtol=1e-14)
    torch.testing.assert_close(SPACE.dist(x[:, None], y), expected, atol=slack, rtol=1e-14)


def test_coincident_points_have_no_distance_and_no_gradient(xyz):
    x = xyz[0].requires_grad_()
    distances = torch.cat([SPACE.dist(x, x.detach()), SPACE.cdist(x, x.detach()).diagonal()])
    assert distances.max() < 1e-12
    assert not torch.autograd.grad(distances.sum(), x)[0].any()


def test_the_logarithmic_map_and_its_norm(xyz, slack):
    x, y, _ = xyz
    v = SPACE.logmap(x, y)
    assert_same_tangents(x, v, [exact.logmap(*pair) for pair in exactly(x, y)], slack)
    expected = exact.distances(x, y).diagonal()
    torch.testing.assert_close(SPACE.norm_squared(x, v).sqrt(), expected, atol=slack, rtol=0)


def test_the_exponential_map(xyz, slack):
    x, y, _ = xyz
    v = exact.rounded(exact.logmap(*pair) for pair in exactly(x, y))
    assert_same_points(SPACE.expmap(x, v), map(exact.point, y), slack)


def test_parallel_transport_and_projection(xyz, slack):
    x, y, z = xyz
    v = exact.rounded(exact.logmap(*pair) for pair in exactly(x, z))
    expected = [exact.transp(a, b, exact.logmap(a, c)) for a, b, c in exactly(x, y, z)]
    assert_same_tangents(y, SPACE.proju(y, SPACE.transp(x, y, v)), expected, slack)


@pytest.mark.parametrize("all_pairs", [False, True])
def test_the_gradient_of_a_distance_is_the_unit_vector_away_from_the_other_point(xyz, slack, all_pairs):
    x, y = xyz[0].requires_grad_(), torch.cat([xyz[1][:6], points(SPACE, 1, 2)])
    (gradient,) = torch.autograd.grad(
        (SPACE.cdist(x, y).diagonal() if all_pairs else SPACE.dist(x, y)).sum(), x
    )
    x = x.detach()
    expected = [exact.logmap(*pair) / -exact.dist(*pair) for pair in exactly(x, y)]
    assert_same_tangents(x, SPACE.egrad2rgrad(x, gradient), expected, slack)


def test_a_move_follows_the_geodesic(xyz, slack):
    x, y = xyz[0], torch.cat([xyz[1][:6], points(SPACE, 1, 2)])
    expected = [exact.expmap(a, exact.logmap(a, b) * 0.125 / exact.dist(a, b)) for a, b in exactly(x, y)]
    assert_same_points(SPACE.move(x, y, torch.full((8,), 0.125, dtype=torch.float64)), expected, slack)


def test_a_change_that_two_workers_made_is_merged_into_that_change(xyz, slack):
    x, y, _ = xyz
    merged = merge(Block("embedding", "entity", SPACE), SGD, x, y.repeat(2, 1), torch.arange(8).repeat(2))
    assert_same_points(merged, map(exact.point, y), slack)


@pytest.mark.parametrize("bound", [7, 24])
def test_a_step_ends_at_the_radius_bound(bound):
    space = parse_manifold("H5", max_radius=bound)
    origin, v = torch.eye(6, dtype=torch.float64)[:2]
    assert space.expmap(origin, 50 * v)[0].acosh().item() == pytest.approx(bound, abs=1e-12)


@pytest.mark.parametrize(
    ("signature", "bound", "dtype"),
    [("H4xE2", 6, torch.float32), ("H4xE2", 6.5, torch.float64), ("S4xE2", 24, torch.float32)],
)
def test_only_hyperbolic_factors_beyond_radius_6_make_a_block_float64(signature, bound, dtype):
    assert Block("embedding", "entity", parse_manifold(signature, max_radius=bound)).dtype == dtype
