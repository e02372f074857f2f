import pytest
import torch

from dist_rte.models import build_model
from dist_rte.settings import ModelSettings
from tests.fixtures.graphs import MANIFOLDS
from tests.fixtures.scores import numpy_scores
from tests.geometry.oracle import in_geoopt, points


def score(model, head, length, point, tail):
    return model.score({"embedding": head}, {"length": length, "point": point}, {"embedding": tail})


@pytest.mark.parametrize("signature", MANIFOLDS)
def test_the_score_is_the_papers_formula(signature):
    model = build_model(ModelSettings(model="rte", manifold=signature))
    oracle = in_geoopt(model.manifold)
    head, point, tail = (points(model.manifold, seed, 51) for seed in range(3))
    length = torch.linspace(-4, 4, 51, dtype=torch.float64)[:, None]

    def move(entity, reach):
        away = oracle.dist(entity, point)[:, None]
        return oracle.expmap(point, (away - reach).clamp_min(0) * oracle.logmap(point, entity) / away)

    expected = -oracle.dist(move(head, length.clamp_min(0)), move(tail, (-length).clamp_min(0))).detach()
    torch.testing.assert_close(score(model, head, length, point, tail), expected, atol=5e-4, rtol=0)
    in_numpy = numpy_scores(head, {"length": length, "point": point}, tail, signature)
    assert score(model, head, length, point, tail).numpy() == pytest.approx(in_numpy, abs=1e-8)


def test_in_flat_space_a_far_point_makes_it_a_translation():
    model = build_model(ModelSettings(model="rte", manifold="E3"))
    head, tail = points(model.manifold, 1), points(model.manifold, 2)
    direction = torch.tensor([0.6, 0, 0.8], dtype=torch.float64)
    scores = score(model, head, torch.tensor([2.0], dtype=torch.float64), 1e8 * direction, tail)
    torch.testing.assert_close(scores, -(head + 2 * direction - tail).norm(dim=1), atol=1e-5, rtol=0)


def test_a_relation_starts_by_moving_the_side_with_more_entities():
    relations = {"length": torch.zeros(2, 1)}
    build_model(ModelSettings(model="rte", init_length=0.25)).orient(relations, torch.tensor([True, False]))
    assert relations["length"].tolist() == [[0.25], [-0.25]]


def test_an_entity_has_dim_degrees_of_freedom_and_a_relation_one_more():
    blocks = build_model(ModelSettings(model="rte", manifold="product-spherical", dim=12)).blocks()
    freedom = [sum(b.manifold.dim for b in blocks if b.scope == scope) for scope in ("entity", "relation")]
    assert freedom == [12, 13]
