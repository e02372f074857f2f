import math

import pytest
import torch

from dist_rte.formulas.optimizers import ADAGRAD
from dist_rte.geometry import parse_manifold
from dist_rte.hierarchy.cones import ConeCoordinates, cone_width
from dist_rte.models import Block
from dist_rte.parameter_server.merge import merge

SPACE = parse_manifold("hyperbolic", 3, 30)


def point(radius, angle=0.0, second_angle=0.0):
    direction = torch.tensor([math.cos(angle), math.sin(angle), second_angle], dtype=torch.float64)
    return torch.cat(
        [direction.new_tensor([math.cosh(radius)]), math.sinh(radius) * direction / direction.norm()]
    )


@pytest.mark.parametrize("radius", [0.5, 3, 12])
def test_from_the_edge_of_a_points_cone_it_is_as_far_as_the_origin(radius):
    far = point(30, math.asin(cone_width(math.cosh(radius))))
    assert SPACE.dist(far, point(radius)).item() == pytest.approx(30, abs=1e-6)


@pytest.mark.parametrize("radius", [4, 16, 28])
def test_a_merge_adds_two_workers_unrelated_steps_without_pulling_the_point_inwards(radius):
    turn = 0.2 * math.exp(-radius / 2)
    rows = torch.stack([point(radius), point(radius, turn), point(radius, 0, turn)])
    before, changed = torch.nn.functional.pad(rows, (0, 1)).split([1, 2])
    block = Block("embedding", "entity", SPACE, step_coordinates=ConeCoordinates(30))

    merged = merge(block, ADAGRAD, before, changed, torch.zeros(2, dtype=torch.int64))

    torch.testing.assert_close(merged[0, :-1], point(radius, turn, turn), rtol=1e-3, atol=0)
