"""What holds on every manifold, in both precisions."""

import pytest
import torch

from dist_rte.geometry import parse_manifold
from tests.fixtures.graphs import MANIFOLDS, seeded
from tests.geometry.oracle import in_geoopt, points, vectors


@pytest.fixture(params=MANIFOLDS)
def manifold(request):
    return parse_manifold(request.param)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


def assert_near(ours, expected):
    tolerance = 2e-4 if ours.dtype == torch.float32 else 1e-6
    torch.testing.assert_close(ours.double(), expected.detach().double(), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("method", "operands"),
    [("dist", "xy"), ("expmap", "xv"), ("logmap", "xy"), ("proju", "xu"), ("egrad2rgrad", "xu")],
)
def test_operation_agrees_with_geoopt(manifold, dtype, method, operands):
    oracle, given = in_geoopt(manifold), {"x": points(manifold, 1), "y": points(manifold, 2)}
    given["u"] = vectors(manifold, 3)
    given["v"] = oracle.proju(given["x"], given["u"]).detach()
    ours = getattr(manifold, method)(*(given[name].to(dtype) for name in operands))
    assert ours.dtype == dtype
    assert_near(ours, getattr(oracle, method)(*(given[name].clone() for name in operands)))


def test_transport_keeps_inner_products_and_the_direction_of_the_geodesic(manifold, dtype):
    oracle, x = in_geoopt(manifold), points(manifold, 1)
    y = oracle.expmap(x, oracle.proju(x, vectors(manifold, 2))).detach()  # antipodes have no one geodesic
    v = oracle.proju(x, vectors(manifold, 3)).detach()
    ahead, carried = (manifold.transp(*(t.to(dtype) for t in (x, y, u))) for u in (oracle.logmap(x, y), v))
    assert_near(ahead, -oracle.logmap(y, x))
    assert_near(carried, oracle.proju(y, carried.double()))
    assert_near(manifold.norm_squared(y.to(dtype), carried), oracle.inner(x, v))
    assert_near(
        oracle.inner(y, carried.double(), ahead.double()).to(dtype), oracle.inner(x, v, oracle.logmap(x, y))
    )


def test_cdist_gives_the_distance_of_every_pair(manifold, dtype):
    x, y = points(manifold, 1, 6).unflatten(0, (2, 3)), points(manifold, 2, 10).unflatten(0, (2, 5))
    pairs = torch.broadcast_tensors(x[:, :, None], y[:, None])
    assert_near(manifold.cdist(x.to(dtype), y.to(dtype)), in_geoopt(manifold).dist(*pairs))


def test_random_points_lie_on_the_manifold(manifold):
    assert in_geoopt(manifold).check_point_on_manifold(manifold.random(50, 1, seeded()).double(), atol=1e-5)


@pytest.mark.parametrize("reach", [0, 0.3, 1.5, 50])
def test_a_move_follows_the_geodesic_and_stops_at_the_target(manifold, dtype, reach):
    oracle, q, p = in_geoopt(manifold), points(manifold, 1), points(manifold, 2)
    distance = oracle.dist(q, p)[:, None]
    expected = oracle.expmap(p, (distance - reach).clamp_min(0) * oracle.logmap(p, q) / distance)
    moved = manifold.move(q.to(dtype), p.to(dtype), torch.full((len(q),), reach, dtype=dtype))
    torch.testing.assert_close(moved.double(), expected.detach(), atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("length", [1e-2, 1e-3, 1e-4])
def test_small_distances_are_not_floored(manifold, dtype, length):
    x = points(manifold, 1)
    v = manifold.proju(x, vectors(manifold, 2))
    y = manifold.expmap(x, length * v / manifold.norm_squared(x, v).sqrt()[:, None])
    x, y = x.to(dtype), y.to(dtype)
    for measured in (manifold.dist(x, y), manifold.norm_squared(x, manifold.logmap(x, y)).sqrt()):
        assert measured.tolist() == pytest.approx([length] * len(x), rel=0.01)


def test_coincident_points_have_no_distance_and_a_finite_gradient(manifold, dtype):
    x = points(manifold, 1).to(dtype).requires_grad_()
    distance = manifold.dist(x, x.detach())
    assert distance.max() < 1e-12
    assert torch.autograd.grad(distance.sum(), x)[0].abs().max() <= 1
    assert not manifold.logmap(x, x).any()
    assert_near(manifold.expmap(x, 0 * x).detach(), x)


@pytest.mark.parametrize("reach", [0.0, 0.5])
def test_an_entity_on_the_target_stays_there_with_finite_gradients(manifold, dtype, reach):
    q, p = (points(manifold, 1).to(dtype).requires_grad_() for _ in range(2))
    reach = torch.full((len(q),), reach, dtype=dtype, requires_grad=True)
    moved = manifold.move(q, p, reach)
    assert_near(moved.detach(), p)
    gradients = torch.autograd.grad(manifold.dist(moved, points(manifold, 2).to(dtype)).sum(), [q, p, reach])
    assert all(gradient.isfinite().all() for gradient in gradients)
