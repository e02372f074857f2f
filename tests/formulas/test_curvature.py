import pytest
import torch

from dist_rte.formulas.curvature import arc_and_sine, geodesic_weights

ARCS = torch.tensor([1e-6, 1e-3, 0.1, 1, 2, 3], dtype=torch.float64)
SINES = {1: torch.sin, 0: torch.clone, -1: torch.sinh}


@pytest.mark.parametrize("curvature", SINES)
def test_a_chord_gives_back_its_arc_with_the_stated_slope(curvature):
    chord_squared = (2 * SINES[curvature](ARCS / 2)).square().requires_grad_()
    arc, sine = arc_and_sine(chord_squared, curvature)
    torch.testing.assert_close((arc, sine), (ARCS, SINES[curvature](ARCS)), atol=0, rtol=1e-9)
    torch.testing.assert_close(torch.autograd.grad(arc.sum(), chord_squared)[0], 1 / (2 * sine))


@pytest.mark.parametrize("curvature", SINES)
def test_a_chord_that_rounding_made_negative_has_no_length(curvature):
    assert arc_and_sine(torch.tensor(-1e-6), curvature)[0] < 1e-12


@pytest.mark.parametrize("curvature", SINES)
def test_geodesic_weights_are_linear_between_coincident_points(curvature):
    weights = geodesic_weights(torch.tensor(0.0), torch.tensor(0.25), curvature)
    assert [weight.item() for weight in weights] == pytest.approx([0.75, 0.25], abs=1e-6)
