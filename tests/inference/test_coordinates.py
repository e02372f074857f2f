"""Neighbours and coordinates, against geoopt and FAISS."""

import faiss
import geoopt
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from dist_rte.errors import InputError
from tests.inference.conftest import NAMES, RTE

BALL, STEREOGRAPHIC_SPHERE = geoopt.PoincareBall().double(), geoopt.SphereProjection().double()
LORENTZ, SPHERE = geoopt.Lorentz().double(), geoopt.Sphere()


def flat(x, y):
    return (x - y).norm(dim=-1)


def mixed(x, y):
    (a, b, c), (d, e, f) = x.split([5, 3, 2], -1), y.split([5, 3, 2], -1)
    return torch.stack([LORENTZ.dist(a, d), SPHERE.dist(b, e), flat(c, f)]).norm(dim=0)


DISTANCES = [
    (RTE | {"manifold": "hyperbolic"}, LORENTZ.dist),
    (RTE | {"manifold": "spherical"}, SPHERE.dist),
    (RTE | {"manifold": "H4xS2xE2"}, mixed),
    ({"model": "transe", "unit_entities": True}, flat),
    ({"model": "transd"}, flat),
    ({"model": "murp"}, LORENTZ.dist),
    ({"model": "roth"}, lambda x, y: BALL.dist(BALL.expmap0(x), BALL.expmap0(y))),
    ({"model": "toruse"}, lambda x, y: 2 * np.pi * ((x - y + 0.5) % 1 - 0.5).norm(dim=-1)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "distance"), DISTANCES, ids=[str(case[0]) for case in DISTANCES])
def test_neighbours_are_the_nearest_by_the_manifolds_distance(trained, settings, distance):
    model = trained(**settings)
    points = model.embeddings(NAMES).double()
    gaps = distance(points[:, None], points[None]).fill_diagonal_(torch.inf)
    table = model.neighbors(NAMES, 4)
    nearest = pytest.approx(gaps.sort().values[:, :4].ravel().tolist(), abs=1e-3)
    pairs = zip(table["neighbor_of"].to_pylist(), table["name"].to_pylist(), strict=True)
    assert table["distance"].to_pylist() == nearest
    assert [gaps[NAMES.index(one), NAMES.index(other)].item() for one, other in pairs] == nearest
    assert model.neighbors(NAMES[0], 4).to_pylist() == table[:4].select(["name", "distance"]).to_pylist()


def test_poincare_and_tangent_coordinates_name_the_same_points(model):
    hyperbolic, spherical, plain = model.embeddings().double().split([5, 3, 2], 1)
    ball, plane, same = model.embeddings(coordinates="poincare").double().split([4, 2, 2], 1)
    others = torch.arange(90).roll(1)
    close = {"atol": 1e-3, "rtol": 1e-3, "check_dtype": False}
    assert same.tolist() == plain.tolist()
    torch.testing.assert_close(
        BALL.dist(ball, ball[others]), LORENTZ.dist(hyperbolic, hyperbolic[others]), **close
    )
    torch.testing.assert_close(
        STEREOGRAPHIC_SPHERE.dist(plane, plane[others]), SPHERE.dist(spherical, spherical[others]), **close
    )
    pole = torch.tensor([1.0, 0, 0], dtype=torch.float64)
    logs = [LORENTZ.logmap0(hyperbolic)[:, 1:], SPHERE.logmap(pole, spherical)[:, 1:], plain]
    torch.testing.assert_close(model.embeddings(coordinates="tangent"), torch.cat(logs, 1), **close)


def test_a_relations_point_is_exported_in_the_same_coordinates(trained, tmp_path):
    model = trained(**RTE, manifold="hyperbolic")
    ambient, ball = (
        torch.tensor(pq.read_table(model.export(tmp_path, coordinates=each)[1])["point"].to_pylist())
        for each in ("ambient", "poincare")
    )
    torch.testing.assert_close(
        geoopt.manifolds.lorentz.math.lorentz_to_poincare(ambient, torch.tensor(1)), ball
    )


@pytest.mark.parametrize(
    "settings",
    [*(RTE | {"manifold": each} for each in ("hyperbolic", "spherical", "euclidean")), {"model": "roth"}],
    ids=str,
)
def test_faiss_finds_the_true_neighbours_by_inner_product(trained, tmp_path, settings):
    model = trained(**settings)
    model.export(tmp_path, "numpy", "inner-product")
    stored, queries = (np.load(tmp_path / f"entities{ending}.npy") for ending in ("", "-query"))
    index = faiss.IndexFlatIP(stored.shape[1])
    index.add(stored)
    _, found = index.search(queries, 6)
    assert found[:, 0].tolist() == list(range(90))
    expected = model.neighbors(model.entities, 5)["name"]
    assert model.entities.take(found[:, 1:].ravel()).to_pylist() == expected.to_pylist()


def test_a_product_of_curved_factors_has_no_inner_product_form(model, tmp_path):
    with pytest.raises(InputError, match=r"no inner product ranks .* H4xS2xE2"):
        model.export(tmp_path / "out", coordinates="inner-product")
    assert not (tmp_path / "out").exists()
