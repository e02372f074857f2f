import pytest
import torch

from dist_rte.formulas.curvature import arc_and_sine
from dist_rte.geometry.gradients import curved_arc, squared_norm
from tests.fixtures.graphs import seeded


@pytest.mark.parametrize("is_minkowski", [False, True])
def test_a_squared_norm_has_the_slope_that_differences_show(is_minkowski):
    u = torch.randn(2, 3, 5, dtype=torch.float64, generator=seeded(), requires_grad=True)
    assert torch.autograd.gradcheck(squared_norm, (u, is_minkowski))


@pytest.mark.parametrize("curvature", [1, -1])
def test_an_arc_has_the_slope_of_autograd_even_where_it_is_clamped(curvature):
    chords = torch.tensor([-1e-7, 1e-12, 1e-3, 1, 3.99, 4, 4.001], requires_grad=True)
    found, expected = (
        torch.autograd.grad(arcs.sum(), chords)
        for arcs in (curved_arc(chords, curvature), arc_and_sine(chords, curvature)[0])
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("curvature", [1, -1])
def test_coincident_points_have_no_slope(curvature):
    chord = torch.zeros((), requires_grad=True)
    assert torch.autograd.grad(curved_arc(chord, curvature), chord)[0] == 0
