import math

import geoopt
import pytest
import torch

from dist_rte.geometry import Hyperboloid, parse_manifold
from dist_rte.settings.models import FLOAT32_RADIUS
from tests.geometry.oracle import points, vectors

SPACE = parse_manifold("H5")
ORIGIN = torch.eye(6, dtype=torch.float64)[0]


def at_radius(radius, directions):
    spatial = math.sinh(radius) * torch.nn.functional.normalize(directions[:, 1:])
    return torch.cat([torch.full_like(spatial[:, :1], math.cosh(radius)), spatial], 1)


def test_the_poincare_ball_is_the_same_space():
    x, y = points(SPACE, 1), points(SPACE, 2)
    ball = geoopt.PoincareBall().double()
    in_ball = ball.dist(Hyperboloid.to_poincare(x), Hyperboloid.to_poincare(y))
    torch.testing.assert_close(SPACE.dist(x, y), in_ball.detach(), atol=1e-5, rtol=1e-5)


def test_transport_agrees_with_geoopt():
    x, y = points(SPACE, 1), points(SPACE, 2)
    v = SPACE.proju(x, vectors(SPACE, 3))
    torch.testing.assert_close(SPACE.transp(x, y, v), geoopt.Lorentz().double().transp(x, y, v).detach())


@pytest.mark.parametrize("radius", [1, 3, 5, FLOAT32_RADIUS])
@pytest.mark.parametrize("apart", [0.5, 3])
def test_float32_distances_hold_out_to_the_radius_bound(radius, apart):
    directions = vectors(SPACE, 1)
    x = at_radius(radius, directions)
    y = at_radius(radius, directions + apart / math.sinh(radius) * vectors(SPACE, 2))
    exact = geoopt.Lorentz().double().dist(x, y).detach()
    x, y = x.float(), y.float()
    torch.testing.assert_close(SPACE.dist(x, y).double(), exact, atol=1e-3, rtol=0)
    torch.testing.assert_close(SPACE.cdist(x, y).diagonal().double(), exact, atol=0.06, rtol=0)


def test_a_step_ends_at_the_radius_bound():
    far = SPACE.expmap(ORIGIN, 30 * SPACE.proju(ORIGIN, vectors(SPACE, 1)).sign() / 3)
    assert SPACE.dist(ORIGIN, far).tolist() == pytest.approx([FLOAT32_RADIUS] * len(far))
