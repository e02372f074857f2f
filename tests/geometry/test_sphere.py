import math

import pytest
import torch

from dist_rte.geometry import parse_manifold
from tests.geometry.oracle import points, vectors


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_antipodes_are_pi_apart_and_leave_everything_finite(dtype):
    sphere = parse_manifold("S3")
    x = points(sphere, 1).to(dtype).requires_grad_()
    y = -x.detach()
    distance, moved = sphere.dist(x, y), sphere.move(x, y, torch.ones(len(x), dtype=dtype))
    assert distance.tolist() == pytest.approx([math.pi] * len(x), abs=2e-3)
    carried = sphere.transp(x, y, sphere.proju(x, vectors(sphere, 2).to(dtype)))
    gradients = [torch.autograd.grad(value.sum(), x)[0] for value in (distance, moved)]
    assert all(value.isfinite().all() for value in (moved, carried, sphere.logmap(x, y), *gradients))
