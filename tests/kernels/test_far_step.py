"""The float64 kernels far from the origin, against autograd and against arbitrary precision."""

import numpy as np
import pytest
import torch

from dist_rte.formulas.optimizers import OPTIMIZERS
from dist_rte.models import build_model
from dist_rte.scoring.scorers import scorer_for
from dist_rte.scoring.scorers.by_kernel import FusedScorer
from tests.fixtures.graphs import plan_by_hand
from tests.geometry import exact
from tests.kernels.test_step import Trial, every_backend, every_sharing

every_radius = pytest.mark.parametrize("radius", [16, 24])
MODELS = {
    "unstructured": {"model": "unstructured"},
    "rte": {"model": "rte", "init_length": 0.3},
    # The least turn of an angle would scatter a cluster that is so far out.
    "rte-rot": {"model": "rte-rot", "init_angle": 0, "angle_rate": 0, "relation_rate": 0, "curvature": 1},
}


def far_trial(backend, radius, **given):
    """Its entities, and every other relation's point, lie in one cluster at this radius."""
    trial = Trial(backend, manifold="H9", max_radius=30, **given)
    trial.tables["embedding"][:, :10] = exact.cluster(radius, 9, len(trial.tables["embedding"]))
    if "point" in trial.tables:
        trial.tables["point"][:1, :10] = exact.cluster(radius, 9, 1, seed=1)
    return trial


@every_radius
@every_sharing
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_steps_are_those_of_autograd(radius, sharing, optimizer, model):
    given = model | {"sharing": sharing, "optimizer": optimizer, "lr": 0.05, "clip": 2}
    fused, autograd = far_trial("fused", radius, **given), far_trial("torch", radius, **given)
    plan, space = fused.random_plan(), fused.shard.blocks[0].manifold
    start = fused.tables["embedding"][:, :10].clone()
    slack = 1e4 * exact.resolution(radius)
    assert fused.train(plan)[0] == pytest.approx(autograd.train(plan)[0], rel=slack)
    assert space.dist(start, fused.tables["embedding"][:, :10]).median() > 0.03
    for name in {"embedding", "point"} & set(fused.tables):
        assert space.dist(fused.tables[name][:, :10], autograd.tables[name][:, :10]).max() < slack


@every_backend
@every_radius
@every_sharing
def test_a_step_of_the_margin_loss_is_that_of_arbitrary_precision(backend, radius, sharing):
    """The tail walks towards the head, and the negative away from it, each as far as the learning rate."""
    given = {"loss": "margin", "margin": 50, "negatives": 1, "sharing": sharing, "lr": 0.25}
    trial = far_trial(backend, radius, model="unstructured", **given)
    head, tail, negative = map(exact.point, trial.tables["embedding"][:3])
    triples, negatives = np.array([[0, 0, 1]], np.int32), np.array([2], np.int32)
    loss, _ = trial.train(plan_by_hand(triples, [[0, 1, 0]], negatives, 1, sharing == "chunk"))

    def towards(x, y):
        return 0.25 * exact.logmap(x, y) / exact.dist(x, y)

    slack = 100 * exact.resolution(radius)
    assert abs(loss - (50 + exact.dist(head, tail) - exact.dist(head, negative))) < slack
    expected = [
        exact.expmap(head, towards(head, tail) - towards(head, negative)),
        exact.expmap(tail, towards(tail, head)),
        exact.expmap(negative, -towards(negative, head)),
    ]
    assert max(map(exact.dist, map(exact.point, trial.tables["embedding"][:3]), expected)) < slack


def test_threads_never_mix_two_versions_of_a_row():
    """A mixture would lie in another direction, dozens from the cluster."""
    trial = far_trial("fused", 20, model="rte", init_length=0.1, threads=4, lr=1e-4, clip=1, chunk_size=2)
    trial.tables["point"][:] = exact.cluster(20, 9, 2, seed=1)
    start, space = trial.tables["embedding"].clone(), trial.shard.blocks[0].manifold
    trial.train(trial.random_plan(100_000))
    assert 0.01 < space.dist(start, trial.tables["embedding"]).max() < 5


@every_radius
@pytest.mark.parametrize("queries", [1, 20], ids=["one by one", "in tiles"])
@pytest.mark.parametrize("biases", [False, True], ids=["by chords", "by distances"])
def test_ranking_compares_by_the_exact_distances(radius, queries, biases):
    trial = far_trial("fused", radius, model="unstructured", biases=biases)
    scorer = scorer_for(build_model(trial.settings), trial.tables)
    assert isinstance(scorer, FusedScorer)
    prepared = scorer.prepare(np.ones(queries, np.int64), trial.shard.look_up(np.arange(queries)))
    values = torch.from_numpy(prepared.values(trial.tables, np.arange(30))).double()
    distances = values if biases else 2 * (values.sqrt() / 2).asinh()
    expected = exact.distances(trial.tables["embedding"][:queries], trial.tables["embedding"])
    torch.testing.assert_close(distances, expected, atol=30 * exact.resolution(radius), rtol=2e-7)


def test_queries_near_the_origin_order_far_candidates_exactly():
    trial = far_trial("fused", 28, model="unstructured")
    trial.tables["embedding"][:10] = exact.cluster(7, 9, 10, seed=1)
    scorer = scorer_for(build_model(trial.settings), trial.tables)
    values = scorer.prepare(np.ones(10, np.int64), trial.shard.look_up(np.arange(10))).values
    expected = exact.distances(trial.tables["embedding"][:10], trial.tables["embedding"])
    np.testing.assert_allclose(values(trial.tables, np.arange(30)), 2 * expected.cosh(), rtol=2e-7)
