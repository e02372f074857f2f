"""The search by itself, on points of a line and with a quick pass that errs as much as we like."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dist_rte.errors import DivergedError
from dist_rte.executor import LocalExecutor
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.measures import Distance
from dist_rte.inference.search import TopEntitySearch, _least
from dist_rte.models import build_model
from dist_rte.resolution import resolve
from dist_rte.scoring.known import IdSets
from tests.fixtures.graphs import seeded

POINTS = torch.tensor(np.random.default_rng(0).random((9000, 1)))
PARAMETERS = SimpleNamespace(
    pieces=lambda: [range(5000), range(5000, 9000)],
    piece=lambda ids: {"embedding": POINTS[ids.start : ids.stop]},
)


class Gaps:
    def __init__(self, noise):
        self.noise, self.exact_pairs = noise, 0

    def quick(self, roles, anchors):
        def values(table, ids):
            gaps = (anchors["embedding"] - table["embedding"][ids].T).abs().numpy()
            noise = self.noise * np.random.default_rng(1).uniform(-1, 1, gaps.shape)
            return (roles[:, None] + 3 * (gaps + noise)).astype(np.float32)

        return values

    def exact(self, roles, anchors, candidates):
        self.exact_pairs += candidates["embedding"].numel()
        return (anchors["embedding"] - candidates["embedding"]).abs()[..., 0].numpy()


def nearest(measure, queries, top):
    ids = np.arange(queries)
    search = TopEntitySearch(
        measure,
        ids % 3,
        {"embedding": POINTS[ids]},
        IdSets.matching(ids, ids, ids),
        ids[:0],
        lambda _: None,
        top,
    )
    return search.over(PARAMETERS, LocalExecutor(3)).ids.reshape(queries, top)


def best_for_each(measure, table, queries, top):
    ids = np.array(queries) % len(table)
    whole = SimpleNamespace(pieces=lambda: [range(len(table))], piece=lambda _: {"embedding": table})
    search = TopEntitySearch(
        measure,
        0 * ids,
        {"embedding": table[ids]},
        IdSets.matching(ids, ids, ids),
        ids[:0],
        lambda _: None,
        top,
    )
    return search.over(whole, LocalExecutor(1))


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-3, 3e-3, 0.01, 1])
@pytest.mark.parametrize(("queries", "top"), [(200, 1), (200, 5), (10, 3000)])
def test_the_result_is_exact_however_rough_the_quick_pass(noise, queries, top):
    expected = (POINTS[:queries] - POINTS.T).abs().argsort()[:, 1 : top + 1]
    assert nearest(Gaps(noise), queries, top).tolist() == expected.tolist()


@pytest.mark.parametrize("blur", [0, 1e-9], ids=["exactly", "nearly"])
@pytest.mark.parametrize("ahead", [0, 1], ids=["first", "after another"])
def test_a_crowd_that_ties_does_not_hide_a_better_answer(blur, ahead):
    """rte gathers entities at one point. They are all in order, however wrong the quick pass is."""
    exact = np.concatenate([[0.999], [0.9995] * ahead, 1 + blur * np.arange(300), np.linspace(2, 3, 700)])
    quick = exact.astype(np.float32)
    quick[0] = 1.001
    measure = SimpleNamespace(
        quick=lambda roles, anchors: lambda table, ids: quick[None, ids],
        exact=lambda roles, anchors, candidates: candidates["embedding"][..., 0].numpy(),
    )
    assert best_for_each(measure, torch.tensor(exact)[:, None], queries=[-1], top=1).ids.tolist() == [0]


@pytest.mark.parametrize("length", [1, 10, 15])
def test_neighbours_far_out_in_the_ball_are_found_among_central_ones(length):
    """Along a ray from the origin, distances are plain differences."""
    rays = torch.nn.functional.normalize(torch.randn(40, 4, generator=seeded(), dtype=torch.float64))
    central = 0.1 * torch.randn(500, 4, generator=seeded(), dtype=torch.float64)
    table = torch.cat([length * rays, (length + 0.01) * rays, central])
    space = EntitySpace(build_model(resolve({"model": "roth", "dim": 4})))
    best = best_for_each(Distance(space), table, queries=range(40), top=1)
    assert best.ids.tolist() == list(range(40, 80))
    np.testing.assert_allclose(best.values, 0.02, rtol=0.01)


def test_neighbours_too_far_for_float32_are_still_given():
    table = torch.linspace(0, 1, 100, dtype=torch.float64)[:, None] * torch.tensor([1, 0])
    table[0, 0] = -50
    space = EntitySpace(build_model(resolve({"model": "roth", "dim": 2})))
    assert best_for_each(Distance(space), table, queries=[0], top=3).ids.tolist() == [1, 2, 3]


def test_a_good_quick_pass_spares_nearly_all_exact_work():
    nearest(measure := Gaps(1e-6), queries=20, top=5)
    assert measure.exact_pairs < 20 * len(POINTS) / 100


@pytest.mark.parametrize(("width", "size"), [(5, 9), (100, 7), (3001, 1), (3001, 9), (70_001, 3)])
@pytest.mark.parametrize("distinct", [4, 10**6])
def test_a_shortlist_is_the_start_of_a_sort(width, size, distinct):
    values = np.random.default_rng(0).integers(distinct, size=(6, width)).astype(np.float32)
    values[0, -1] = -1
    listed = _least(values, size)
    assert np.take_along_axis(values, listed, 1).tolist() == np.sort(values)[:, :size].tolist()
    assert all(len(set(row)) == len(row) for row in listed.tolist())


def test_a_value_that_is_not_a_number_is_an_error():
    with pytest.raises(DivergedError):
        nearest(Gaps(np.nan), queries=1, top=1)
