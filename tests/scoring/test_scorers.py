"""Every model through every scorer that serves it, against its own `score` of each triple in float64."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dist_rte.formulas.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.models import MODELS
from dist_rte.resolution import resolve
from dist_rte.scoring.scorers import scorer_for
from dist_rte.scoring.scorers.by_torch import TorchScorer
from dist_rte.scoring.scorers.queries import Targets
from dist_rte.triples import HEAD, TAIL
from tests.fixtures.graphs import random_shard, seeded

# More than a block. Each of the first PLACES has copies all over the table, which must tie.
ENTITIES, PLACES, RELATIONS = 1100, 300, 5
# By role: enough for tiles, and few enough to go one by one.
ROLES = np.random.default_rng(0).permutation(
    np.repeat(np.arange(2 * RELATIONS), [1, 2, 35, 17, 3, 1, 6, 2, 1, 9])
)

ONE_WAY = {"model": "rte-rot", "reciprocal": False}
VARIANTS = [
    *({"model": name} for name in MODELS if "transa" not in name),
    *(ONE_WAY | {"manifold": name} for name in ("E9", "H9", "S9", "H4xS3xE2")),
    *(ONE_WAY | {"manifold": name, "biases": False} for name in ("H17", "S2")),
    ONE_WAY | {"stretch_rate": 1},
    ONE_WAY | {"squared": False},
    {"model": "rte-rot", "dim": 130},
    {"model": "transe", "norm": "l1", "dim": 33},
    {"model": "toruse", "norm": "l1", "biases": True},
    *({"model": name, "biases": True} for name in ("complex", "sme", "transd", "rotate", "unstructured")),
    {"model": "unstructured", "manifold": "H4xS3xE2"},
    ONE_WAY | {"manifold": "H4xS3xE2", "max_radius": 16},
    ONE_WAY | {"manifold": "H9", "max_radius": 16, "biases": False},
    {"model": "se", "norm": "l2", "reciprocal": True, "dim": 17},
    {"model": "transr", "dim": 21},
    {"model": "transh", "norm": "l1", "biases": True, "dim": 19},
]


class Case:
    def __init__(self, variant):
        sizes = {} if "manifold" in variant else {"dim": 8}
        self.model, self.shard = random_shard(resolve(sizes | variant), ENTITIES, RELATIONS)
        generator, random = seeded(), np.random.default_rng(1)
        for block in self.shard.trained_blocks:
            values = self.shard.values(block)
            values[:] = block.manifold.random(len(values), 0.8, generator)
            if block.scope == "entity":
                values[:] = values[np.arange(ENTITIES) % PLACES]
        self.anchors, self.answers = random.integers(ENTITIES, size=(2, len(ROLES)))
        self.is_known = random.random((len(ROLES), ENTITIES)) < 0.1

    def exact(self):
        """[queries, entities]"""

        def doubled(rows):
            return {name: values.double() for name, values in rows.items()}

        everyone, rows = doubled(self.shard.look_up(np.arange(PLACES))), []
        for role, anchor in zip(ROLES.tolist(), self.anchors, strict=True):
            row, side = divmod(role, 2)
            row, side = (2 * row + (side == HEAD), TAIL) if self.model.directions == 2 else (row, side)
            ends = doubled(self.shard.look_up(np.array([anchor]))), everyone
            head, tail = ends if side == TAIL else ends[::-1]
            rows.append(-self.model.score(head, doubled(self.shard.relation_values(np.array([row]))), tail))
        return torch.stack(rows).numpy()[:, np.arange(ENTITIES) % PLACES]

    def prepared(self, scorer):
        return scorer.prepare(ROLES, self.shard.look_up(self.anchors))

    def counts(self, scorer, ids):
        queries, known = np.nonzero(self.is_known)
        bounds = np.searchsorted(queries, np.arange(len(ROLES))[:, None] + [0, 1])
        targets = Targets(self.shard.look_up(self.answers), self.answers, known.copy(), bounds)
        return self.prepared(scorer).counter(targets)(self.shard.tables, ids)

    def scorers(self):
        return scorer_for(self.model, self.shard.tables), TorchScorer(self.model, self.shard.tables, "cpu")


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: " ".join(map(str, variant.values())))
def test_counts_and_order_are_those_of_the_exact_scores(variant):
    case = Case(variant)
    exact, queries = case.exact(), np.arange(len(ROLES))
    gaps = exact - exact[queries, case.answers][:, None]
    # Copies must tie. Other pairs that float32 cannot tell apart may fall either way.
    is_copy = np.arange(ENTITIES) % PLACES == case.answers[:, None] % PLACES
    is_close = (np.abs(gaps) < 2e-5) & ~is_copy
    is_other = np.arange(ENTITIES) != case.answers[:, None]
    assert np.median(is_close.sum(1)) == 0
    for scorer in case.scorers():
        for ids in (np.arange(ENTITIES), np.arange(5, ENTITIES, 2)):
            counts = case.counts(scorer, ids).numpy()
            assert not counts[:, NOT_A_NUMBER].any()
            for kind, is_rival in ((RAW, is_other), (FILTERED, is_other & ~case.is_known)):
                least = ((1 - np.sign(gaps)) * (is_rival & ~is_close))[:, ids].sum(1)
                most = least + 2 * (is_rival & is_close)[:, ids].sum(1)
                assert ((least <= counts[:, kind]) & (counts[:, kind] <= most)).all()
            order = case.prepared(scorer).values(case.shard.tables, ids).argsort(1)
            assert np.diff(np.take_along_axis(exact[:, ids], order, 1)).min() > -2e-5


@pytest.mark.parametrize(("length", "spread"), [(7, 1e-7), (13, 10)], ids=["close together", "far apart"])
def test_points_at_the_rim_of_the_ball_keep_their_order(length, spread):
    """In float32 the first would be one point, and the second would overflow."""
    case = Case({"model": "roth", "biases": False})
    for block in case.shard.replicated_blocks:
        case.shard.values(block)[:] = 0.5 * (block.name == "curvature")
    entities = case.shard.values(case.model.block("embedding"))
    entities[:] = length * torch.nn.functional.normalize(entities[0] + spread * entities)
    exact, ids = case.exact(), np.arange(ENTITIES)
    values = case.prepared(case.scorers()[0]).values(case.shard.tables, ids)
    np.testing.assert_allclose(values, exact, rtol=1e-4, atol=1e-5)


def assert_in_exact_order(case, values):
    assert np.diff(np.take_along_axis(case.exact(), values.argsort(1), 1)).min() > -2e-5


def test_a_transform_that_is_not_declared_rigid_leaves_the_other_side_as_stored(monkeypatch):
    declared = MODELS["transe"].kernel_spec
    monkeypatch.setattr(MODELS["transe"], "kernel_spec", lambda model: replace(declared(model), rigid=False))
    case = Case({"model": "transe"})
    assert_in_exact_order(
        case, case.prepared(case.scorers()[0]).values(case.shard.tables, np.arange(ENTITIES))
    )


def test_a_shift_to_the_far_side_of_a_sphere_keeps_the_order():
    """It is no isometry there, so the query cannot move in the candidates' stead."""
    case = Case(ONE_WAY | {"manifold": "E2xS2"})
    case.shard.tables["length"][:, 0] = -0.1
    case.shard.tables["shift"][:, 2:5] = torch.tensor([-np.cos(0.03), np.sin(0.03), 0])
    for scorer in case.scorers():
        assert_in_exact_order(case, case.prepared(scorer).values(case.shard.tables, np.arange(ENTITIES)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_queries_move_even_if_the_user_has_turned_gradients_off(mode):
    case = Case({"model": "rotate"})
    with mode():
        values = case.prepared(case.scorers()[0]).values(case.shard.tables, np.arange(ENTITIES))
    assert_in_exact_order(case, values)


@pytest.mark.parametrize("model", ["rte-rot", "rte", "distmult", "transr", "toruse", "roth"])
@pytest.mark.parametrize("block", ["embedding", "bias"])
def test_a_candidate_that_is_not_a_number_is_noticed(model, block):
    case = Case({"model": model, "biases": True})
    assert ENTITIES - 1 not in {*case.anchors, *case.answers}
    case.shard.tables[block][-1] = torch.nan
    for scorer in case.scorers():
        assert case.counts(scorer, np.arange(ENTITIES))[:, NOT_A_NUMBER].all()


@pytest.mark.parametrize("model", MODELS)
def test_counting_on_a_device_never_reads_from_it(model):
    """The meta device has no values, so it fails on `.item()` and on any shape that depends on them."""
    case = Case({"model": model})
    assert case.counts(TorchScorer(case.model, case.shard.tables, "meta"), np.arange(ENTITIES)).is_meta
