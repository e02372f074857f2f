"""A run whose points lie far from the origin answers and exports as arbitrary precision would."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import dist_rte
from dist_rte.errors import InputError
from dist_rte.models import MODELS
from tests.fixtures.graphs import clustered_splits, train_quickly
from tests.geometry import exact

RADIUS = 22
SLACK = 30 * exact.resolution(RADIUS)
FAR = {"model": "unstructured", "dim": 3, "max_radius": 24, "temperature": 1, "validate_every": 0}


def train_far_out(data, out, **settings):
    """Return the model and the summary of a run that starts in a cluster at `RADIUS`."""
    with pytest.MonkeyPatch.context() as patch:
        start = lambda self, block, count, generator: exact.cluster(RADIUS, 3, count, 0.5)  # noqa: E731
        patch.setattr(MODELS["unstructured"], "initial_rows", start)
        _, summary = train_quickly(data, out, **FAR | settings)
    return dist_rte.load(out), summary


@pytest.fixture(scope="module")
def far(data_folder, tmp_path_factory):
    return train_far_out(data_folder, tmp_path_factory.mktemp("far"), workers=2, optimizer="adam", epochs=30)[
        0
    ]


@pytest.fixture(scope="module")
def names(far):
    return list(far.entities)


@pytest.fixture(scope="module")
def distances(far):
    points = far.embeddings()
    assert points[:, 0].acosh().min() > RADIUS - 4
    return exact.distances(points, points).numpy()


def test_training_brings_linked_entities_together(names, distances):
    linked = [distances[names.index(head), names.index(tail)] for head, _, tail in clustered_splits()["test"]]
    assert np.mean(linked) < 0.8 * distances.mean()


def test_neighbors_are_the_nearest_entities(far, names, distances):
    found = far.neighbors(names, top=5)
    nearest = distances.argsort(1)[:, 1:6]
    assert found["name"].to_pylist() == [names[index] for index in nearest.ravel()]
    expected = np.take_along_axis(distances, nearest, 1).ravel()
    np.testing.assert_allclose(found["distance"], expected, atol=SLACK, rtol=0)


def test_predictions_are_the_nearest_entities(far, names, distances):
    found = far.predict(head=names, relation="shift 0", top=5, known=True)
    np.testing.assert_allclose(found["score"], -np.sort(distances)[:, :5].ravel(), atol=SLACK, rtol=0)


def test_ranks_follow_the_exact_distances(far, names, distances):
    pairs = [(names.index(head), names.index(tail)) for head, _, tail in clustered_splits()["test"]]
    ranks = [1 + (distances[a] < distances[a, b]).sum() for pair in pairs for a, b in (pair, pair[::-1])]
    assert far.evaluate(details=True, threads=1)["raw"]["mean_rank"] == pytest.approx(
        np.mean(ranks), abs=0.02
    )


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("parquet", lambda out: pq.read_table(out / "entities.parquet")["embedding"].to_pylist()),
        ("numpy", lambda out: np.load(out / "entities.npy")),
        ("projector", lambda out: np.loadtxt(out / "vectors.tsv")),
    ],
)
def test_an_export_keeps_every_digit(far, tmp_path, format, read):
    far.export(tmp_path, format)
    assert np.array_equal(read(tmp_path), far.embeddings())


def test_poincare_coordinates_keep_the_distances(far, distances):
    ball = far.embeddings(coordinates="poincare")
    room = 1 - ball.square().sum(1)
    gaps = (ball[:, None] - ball).square().sum(-1)
    np.testing.assert_allclose((1 + 2 * gaps / (room[:, None] * room)).acosh(), distances, atol=SLACK, rtol=0)


def test_inner_products_are_refused_where_they_would_be_noise(far, tmp_path):
    with pytest.raises(InputError, match="beyond radius 16"):
        far.export(tmp_path, "numpy", "inner-product")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["rte", "rte-rot"])
def test_a_run_with_relations_keeps_its_radius_and_precision_when_it_resumes(data_folder, tmp_path, model):
    train_quickly(data_folder, tmp_path, model=model, manifold="H4xS2xE2", max_radius=16, biases=True)
    _, summary = train_quickly(data_folder, tmp_path, epochs=4)
    assert summary["resumed_from_epoch"] == 3
    assert dist_rte.load(tmp_path).embeddings().dtype == torch.float64
