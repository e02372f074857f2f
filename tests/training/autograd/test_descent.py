import geoopt
import pytest
import torch

from dist_rte.formulas.optimizers import ADAGRAD, ADAM, SGD, Optimizer, state_width
from dist_rte.geometry import parse_manifold
from dist_rte.training.autograd.descent import updated
from dist_rte.training.loop.stepper import rate_factor
from tests.fixtures.graphs import MANIFOLDS
from tests.geometry.oracle import in_geoopt, points, vectors

RATE, CLIP = 0.1, 1.0


def gradients_for(manifold):
    return [vectors(manifold, seed) for seed in range(1, 5)]


def after_steps(kind, manifold):
    rows = torch.nn.functional.pad(points(manifold, 0), (0, state_width(kind, manifold.width)))
    for gradient in gradients_for(manifold):
        rows = updated(Optimizer(kind, RATE, CLIP), manifold, rows, gradient)
    return rows[:, : manifold.width]


@pytest.mark.parametrize("signature", MANIFOLDS)
@pytest.mark.parametrize("kind", [SGD, ADAGRAD], ids=["sgd", "adagrad"])
def test_sgd_clips_each_row_and_adagrad_divides_by_its_accumulated_norm(signature, kind):
    manifold = parse_manifold(signature)
    oracle, x, accumulated = in_geoopt(manifold), points(manifold, 0), 0
    for gradient in gradients_for(manifold):
        gradient = oracle.egrad2rgrad(x, gradient)
        norm = oracle.inner(x, gradient, keepdim=True).sqrt()
        accumulated = accumulated + norm**2
        x = oracle.expmap(
            x, -RATE * gradient / ((norm / CLIP).clamp_min(1) if kind == SGD else accumulated.sqrt())
        )
    torch.testing.assert_close(after_steps(kind, manifold), x.detach(), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("signature", "space", "tolerance"),
    # On the sphere geoopt only projects the momentum, which differs from transport in the second order.
    [("H5", geoopt.Lorentz, 1e-6), ("S5", geoopt.SphereExact, 2e-3)],
)
def test_adam_agrees_with_geoopts(signature, space, tolerance):
    manifold = parse_manifold(signature)
    x = geoopt.ManifoldParameter(points(manifold, 0), manifold=space().double())
    optimizer = geoopt.optim.RiemannianAdam([x], lr=RATE, eps=0)
    for gradient in gradients_for(manifold):
        x.grad = gradient
        optimizer.step()
    assert (after_steps(ADAM, manifold) - x).abs().max() < tolerance


@pytest.mark.parametrize(
    ("decay", "factors"), [("none", [1, 1, 1]), ("linear", [1, 2 / 3, 0]), ("cosine", [1, 0.75, 0])]
)
def test_the_rate_falls_from_full_to_zero(decay, factors):
    assert [rate_factor(decay, share) for share in (0, 1 / 3, 1)] == pytest.approx(factors)
