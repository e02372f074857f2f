"""The start from the graph's structure."""

import numpy as np
import pytest
import torch

from dist_rte.models import MODELS, build_model
from dist_rte.resolution import resolve
from dist_rte.training import smoothing
from dist_rte.training.allocation import allocate, initialise
from tests.data.graphs import prepared
from tests.fixtures.graphs import MANIFOLDS, on_workers, write_splits


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """A binary tree, and an entity that train lacks."""
    folder = tmp_path_factory.mktemp("tree")
    splits = {"train": [(f"e{n}", f"r{n % 3}", f"e{n // 2}") for n in range(2, 200)]}
    return prepared(
        write_splits(folder / "data", splits | {"test": [("e1", "r0", "alone")]}), folder / "ready"
    )


def starting_points(graph, workers=1, **given):
    settings = resolve({"start": "structure"} | given)
    model = build_model(settings)

    def own_points(group):
        shard = allocate(model, graph, settings, group)
        initialise(shard, model, graph, settings)
        return shard.values(model.block("embedding"))

    return model, torch.cat(on_workers(workers, own_points))


def test_a_flat_start_is_ten_steps_of_a_lazy_random_walk(graph):
    heads, _, tails = graph.read_train([[0, graph.triples]]).T
    links = np.zeros((graph.entities, graph.entities))
    links[heads, tails] = links[tails, heads] = 1
    links += np.diag(links.sum(1) == 0)
    step = (np.eye(graph.entities) + links / links.sum(1, keepdims=True)) / 2
    before, after = (starting_points(graph, start=start)[1].numpy() for start in ("random", "structure"))
    np.testing.assert_allclose(after, np.linalg.matrix_power(step, 10) @ before, atol=1e-8)


@pytest.mark.parametrize(
    "given",
    [
        *({"model": name, "dim": 8} for name in MODELS),
        *({"model": "rte", "manifold": name} for name in MANIFOLDS),
        {"model": "transe", "unit_entities": True},
    ],
    ids=str,
)
def test_linked_entities_start_near_each_other_and_on_the_manifold(graph, given):
    model, points = starting_points(graph, **given)
    heads, _, tails = graph.read_train([[0, graph.triples]]).T
    distance = model.entity_geometry().dist
    linked, unrelated = (
        distance(points[heads], points[others]).mean()
        for others in (tails.copy(), np.random.default_rng(0).permutation(tails))
    )
    assert 0 < linked < 0.4 * unrelated
    torch.testing.assert_close(model.block("embedding").manifold.projx(points), points)


def test_the_start_is_the_same_on_any_number_of_workers(graph, monkeypatch):
    expected = starting_points(graph, manifold="H3xS2xE1")[1]
    monkeypatch.setattr(smoothing, "_EDGES_AT_ONCE", 50)
    assert torch.equal(starting_points(graph, workers=3, manifold="H3xS2xE1")[1], expected)
