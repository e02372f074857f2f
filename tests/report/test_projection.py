import geoopt
import pytest
import torch

from dist_rte.geometry import parse_manifold
from dist_rte.report.projection import flatten, project
from tests.fixtures.graphs import seeded

# geoopt's distances: in the picture, and in the space.
DRAWN = {"H": geoopt.PoincareBall().double(), "S": geoopt.Sphere(), "E": geoopt.Euclidean(1)}
TRUE = DRAWN | {"H": geoopt.Lorentz().double()}


def points_of(signature, seed=0, count=40):
    manifold = parse_manifold(signature)
    # Away from the origin, so that the centre matters.
    return manifold, manifold.projx(manifold.random(count, 1.5, seeded(seed)).double() + 0.4)


def distances(geometry, points):
    return geometry.dist(*points[torch.triu_indices(len(points), len(points), 1)])


@pytest.mark.parametrize("signature", ["H1", "H2", "S1", "S2", "E1", "E2"])
def test_a_space_of_two_dimensions_keeps_all_its_distances(signature):
    manifold, points = points_of(signature)
    projection = project(manifold.factors[0], points[:30])
    drawn = distances(DRAWN[signature[0]], projection.place(points))
    assert torch.allclose(drawn, distances(TRUE[signature[0]], points), atol=1e-5)
    assert projection.kept == pytest.approx(1)


@pytest.mark.parametrize("signature", ["H3", "H32", "E3", "E32"])
@pytest.mark.parametrize("seed", range(3))
def test_the_disk_and_the_plane_never_lengthen_a_distance(signature, seed):
    manifold, points = points_of(signature, seed)
    projection = project(manifold.factors[0], points)
    drawn = distances(DRAWN[signature[0]], projection.place(points))
    assert (drawn <= distances(TRUE[signature[0]], points) + 1e-6).all()
    assert 2 / manifold.dim <= projection.kept < 1


@pytest.mark.parametrize("letter", "HSE")
def test_a_surface_hidden_in_many_dimensions_is_found(letter):
    _, surface = points_of(f"{letter}2")
    (space,), kept = parse_manifold(f"{letter}9").factors, int(letter == "H")
    points = torch.nn.functional.pad(surface, (0, 7))
    size = space.width - kept
    points[:, kept:] @= torch.linalg.qr(torch.randn(size, size, generator=seeded()).double()).Q
    drawn = distances(DRAWN[letter], project(space, points).place(points))
    assert torch.allclose(drawn, distances(TRUE[letter], surface), atol=1e-5)


def test_a_flattened_product_never_lengthens_a_distance():
    manifold, points = points_of("H3xS2xE2")
    drawn = distances(DRAWN["E"], flatten(manifold.factors, points).place(points))
    assert (drawn <= distances(manifold, points) + 1e-6).all()
    assert drawn.mean() > 0.5 * distances(manifold, points).mean()


@pytest.mark.parametrize("signature", ["H4", "S4", "E4"])
def test_entities_that_all_coincide_are_drawn(signature):
    manifold, point = points_of(signature, count=1)
    assert project(manifold.factors[0], point.repeat(2, 1)).place(point).isfinite().all()
