"""Adaptive margins against a brute-force reading of their formulas."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch

from dist_rte.checkpoint.manifest import Position
from dist_rte.data.structure import grid_of
from dist_rte.formulas.optimizers import Optimizer
from dist_rte.kernels.training.margins import LEAST_COSINE, MOST_NEIGHBOURS
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.resolution import resolve
from dist_rte.training.loop.planner import Planner
from dist_rte.training.loop.rounds import train_rounds
from dist_rte.training.margins import adaptive as margins_module
from dist_rte.training.margins.adaptive import SUMMARIES, AdaptiveMargins
from dist_rte.training.margins.neighbourhoods import hierarchical_relations, sampled_edges
from tests.data.graphs import prepared
from tests.fixtures.graphs import on_workers, plan_by_hand, random_shard, seeded, write_splits
from tests.kernels.test_step import Trial

MODELS = {
    "l1": {"model": "transe", "norm": "l1", "dim": 7},
    "unit": {"model": "transe", "unit_entities": True, "dim": 19},
    **{name: {"model": "rte", "manifold": name} for name in ("E3", "S3", "H3", "H2xS2xE1")},
    "float64": {"model": "rte", "manifold": "H2xS2xE1", "max_radius": 16},
}
POLICIES = {
    "transa": {"margin_policy": "transa"},
    "log-cos": {"margin_policy": "htransa"},
    "one-minus-cos": {"margin_policy": "htransa", "angle_penalty": "one-minus-cos"},
}
HIERARCHICAL = {"child of", "tagged"}


def graph_of(folder, children):
    """Entity 0 has `children` children. `likes` is balanced, and `near` is lopsided but symmetric."""
    random = np.random.default_rng(0)
    rows = [(n, "child of", 0 if n <= children else n // 3) for n in range(1, 90)]
    rows += [(n, "likes", m) for n, m in enumerate(random.permutation(70))]
    rows += [(n, "tagged", m) for n in range(0, 90, 9) for m in random.integers(90, size=5)]
    rows += [row for n in range(1, 30) for row in ((n, "near", n // 5 + 40), (n // 5 + 40, "near", n))]
    rows = [(f"e{h}", r, f"e{t}") for h, r, t in [*rows, (7, "likes", 7)]]
    return prepared(write_splits(folder / "data", {"train": rows, "test": rows[:1]}), folder / "prepared")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("graph"), children=25)


def shard_for(graph, settings, group=None):
    group = group or SoloGroup()
    borders = grid_of(graph).owned_rows(group.size)
    model, shard = random_shard(settings, graph.entities, graph.relations, group, borders, 2 * graph.entities)
    if "length" in shard.tables:
        shard.tables["length"][:, 0] = torch.randn(graph.relations, generator=seeded())
    return model, shard


def brute_force(graph, settings, model, shard):
    points = shard.values(shard.blocks[0]).double()
    norms = shard.values(shard.blocks[1]).norm(int(settings.norm[1]), dim=1).tolist()
    triples, space = graph.read_train([[0, graph.triples]]).tolist(), model.manifold
    neighbours = defaultdict(list)
    for h, r, t in triples:
        neighbours["head", h].append((r, t))
        neighbours["tail", t].append((r, h))

    def gap(entity, relation, near, far):
        distances = [model.dissimilarity(points[entity], points[other]).item() for other in (near, far)]
        if settings.margin_policy == "transa" or graph.relation_names[relation] not in HIERARCHICAL:
            return abs(distances[0] - distances[1])
        u, v = (space.logmap(points[entity], points[other]) for other in (near, far))
        square = partial(space.norm_squared, points[entity])
        sizes = (square(u) * square(v)).sqrt().item()
        cosine = (square(u + v) - square(u - v)).item() / 4 / sizes if sizes else 0
        penalty = (
            -0.2 * np.log(max(cosine, LEAST_COSINE))
            if settings.angle_penalty == "log-cos"
            else 0.5 * (1 - cosine)
        )
        return abs(distances[0] - distances[1]) + penalty

    def entity_margin(entity, edges):
        least = [
            min((gap(entity, r, t, u) for q, t in edges if q == r for s, u in edges if s != r), default=0)
            for r in {r for r, _ in edges}
        ]
        return np.mean(least)

    by_entity = {key: entity_margin(key[1], edges) for key, edges in neighbours.items()}

    def margin(key, r):
        longer = [norms[s] - norms[r] for s, _ in neighbours[key] if s != r and norms[s] >= norms[r]]
        return max(settings.margin_floor, 0.7 * by_entity[key] + 0.3 * min(longer, default=0))

    return np.array([[margin(("tail", t), r), margin(("head", h), r)] for h, r, t in triples]).T


def measured(graph, settings, model, shard):
    margins, triples = AdaptiveMargins(model, shard, graph, settings), graph.read_train([[0, graph.triples]])
    margins.refresh_if_due(Position())
    chunks = np.array([[n, n + 1, 1] for n in range(len(triples))])
    return margins.of(plan_by_hand(triples, chunks, np.zeros(2 * len(triples), np.int32), 2, False))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
def test_margins_are_those_of_the_formulas(graph, model, policy, monkeypatch):
    monkeypatch.setattr(margins_module, "_EDGES_AT_ONCE", 100)
    settings = resolve(
        model | policy | {"init_spread": 1, "margin_mix": 0.7, "margin_floor": 0.05, "threads": 3}
    )
    held = shard_for(graph, settings)
    expected = brute_force(graph, settings, *held)
    assert 0.05 == expected.min() < 0.2 < expected.max()
    np.testing.assert_allclose(measured(graph, settings, *held), expected, atol=2e-4)


def test_hierarchy_needs_an_unbalanced_mapping_and_few_reversed_twins(graph):
    assert set(np.array(graph.relation_names)[hierarchical_relations(graph, SoloGroup())]) == HIERARCHICAL


def test_fourteen_of_wn18s_relations_are_hierarchical(real_graphs, tmp_path):
    wn18 = prepared(real_graphs / "wn18", tmp_path)
    others = set(np.array(wn18.relation_names)[~hierarchical_relations(wn18, SoloGroup())])
    assert others == {"_also_see", "_similar_to", "_verb_group", "_derivationally_related_form"}


def test_hubs_are_sampled_alike_on_any_number_of_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(margins_module, "_EDGES_AT_ONCE", 40)
    graph, settings = graph_of(tmp_path, children=70), resolve(MODELS["H3"] | POLICIES["log-cos"])
    assert (
        max(np.bincount(edges.entities).max(initial=0) for edges in sampled_edges(graph, SoloGroup()))
        == MOST_NEIGHBOURS
    )

    def summaries(group):
        model, shard = shard_for(graph, settings, group)
        AdaptiveMargins(model, shard, graph, settings).refresh_if_due(Position())
        return shard.rows(SUMMARIES)

    assert torch.equal(torch.cat(on_workers(3, summaries)), on_workers(1, summaries)[0])


def test_remote_rows_bring_their_owners_latest_margins(graph):
    """Even those whose rows were fetched before the margins changed."""
    given = {"epochs": 2, "round_triples": 10, "negatives": 2, "margin_mix": 1}
    settings = resolve(MODELS["E3"] | POLICIES["transa"] | given | {"margin_floor": 0})

    def seen(group):
        model, shard = shard_for(graph, settings, group)
        margins, values = AdaptiveMargins(model, shard, graph, settings), defaultdict(set)

        def train(plan, epochs_done):
            values[int(epochs_done)] |= set(margins.of(plan).ravel().tolist())
            return 0

        for planned, _ in train_rounds(Planner(graph, settings, group).rounds(Position()), shard, train):
            shard.rows(SUMMARIES)[:, ::16] = planned.position.epoch
        return values

    assert on_workers(2, seen) == [{0: {0}, 1: {1}}] * 2


@pytest.mark.parametrize("sharing", ["chunk", "none"])
def test_both_backends_give_each_pair_its_own_margin(sharing):
    trials = [
        Trial(backend, model="transe", dim=5, unit_entities=True, loss="margin", sharing=sharing)
        for backend in ("fused", "torch")
    ]
    plan, optimizer = trials[0].random_plan(), Optimizer(0, 0.01, 1e6)
    margins = np.random.default_rng(0).uniform(0, 3, (2, len(plan.triples))).astype(np.float32)
    fused, autograd = (trial._step(plan, optimizer, True, margins) for trial in trials)
    assert fused == pytest.approx(autograd, rel=1e-4)
    assert fused > 1.2 * trials[0]._step(plan, optimizer._replace(rate=0.0), True)
    torch.testing.assert_close(trials[0].tables, trials[1].tables, rtol=1e-3, atol=1e-5)


def test_an_inverse_has_the_margin_of_the_tail_that_it_starts_from(graph):
    given = MODELS["H3"] | POLICIES["log-cos"] | {"margin_floor": 0}
    model, shard = shard_for(graph, resolve(given))
    expected = measured(graph, resolve(given), model, shard)
    settings = resolve(given | {"reciprocal": True, "negatives": 2})
    model, both_ways = random_shard(settings, graph.entities, graph.relations)
    both_ways.tables["embedding"][:] = shard.rows(shard.blocks[0])
    both_ways.tables["length"][:] = shard.tables["length"].repeat_interleave(2, 0)
    margins = AdaptiveMargins(model, both_ways, graph, settings)
    margins.refresh_if_due(Position())
    forward = graph.read_train([[0, graph.triples]]) * np.int32([1, 2, 1])
    triples = np.concatenate([forward[:, ::-1] + np.int32([0, 1, 0]), forward])
    chunks = np.array([[n, n + 1, 0] for n in range(len(triples))])
    found = margins.of(plan_by_hand(triples, chunks, np.zeros(len(triples), np.int32), 1, False))
    assert found[1].tolist() == expected.ravel().tolist()
