"""The host and a device draw by the same laws, so most of these tests run on both."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.kernels.sampling.sampler import HostSampler, with_inverses
from dist_rte.parameter_server.device import Device
from dist_rte.plan import SAMPLERS, NegativePool, Plan, Sampling
from dist_rte.training.autograd import sampler as device_sampler
from dist_rte.training.autograd.sampler import DeviceSampler
from dist_rte.triples import TRIPLE, as_records, as_rows

POOL = NegativePool(np.array([1, 4]), partition_size=5, size=8)
# Heads and tails overlap, and degrees differ.
TRIPLES = np.array([[0, 0, 1], [0, 0, 2], [0, 0, 3], [1, 0, 3], [4, 1, 0], [5, 1, 0]] * 50, np.int32)


def on_the_host(sampling, rows, *arguments):
    """A plan whose triples are plain rows, like those that it is given."""
    plan = HostSampler(sampling).plan(as_records(rows), *arguments)
    return plan._replace(triples=as_rows(plan.triples))


def on_a_device(sampling, rows, *arguments):
    plan = DeviceSampler(sampling, Device("cpu", is_gpu=True)).plan(as_records(rows), *arguments)
    plan = plan._replace(triples=torch.stack([plan.triples[name] for name in TRIPLE.names], 1))
    return Plan._make(field.numpy() if hasattr(field, "numpy") else field for field in plan)


@pytest.fixture(scope="module", params=[on_the_host, on_a_device], ids=["host", "device"])
def plan_of(request):
    def plan(
        triples,
        sampler="uniform",
        negatives=200,
        shared=False,
        chunk_size=7,
        chances=(0.5, 0.5),
        seed=0,
        pool=POOL,
    ):
        chosen = Sampling(SAMPLERS[sampler], negatives, shared, chunk_size, np.array(chances), 0.25)
        return request.param(chosen, triples, pool, np.random.default_rng(seed))

    return plan


def assert_drawn_evenly_from(drawn, population):
    shares, expected = (np.bincount(ids, minlength=30) / len(ids) for ids in (drawn, np.ravel(population)))
    assert (np.abs(shares - expected) <= 5 * np.sqrt(expected / len(drawn))).all()


@given(st.integers(0, 200), st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_chunks_hold_each_triple_once_and_one_relation_each(plan_of, count, chunk_size, shared, seed):
    triples = np.random.default_rng(seed).integers([9, 3, 9], size=(count, 3), dtype=np.int32)
    plan = plan_of(triples, negatives=3, shared=shared, chunk_size=chunk_size, chances=[0.5] * 4, seed=seed)
    chunks = [plan.triples[start:stop] for start, stop, _ in plan.chunks]
    assert sorted(row for chunk in chunks for row in chunk.tolist()) == sorted(triples.tolist())
    assert all(len(chunk) <= chunk_size and len(set(chunk[:, 1])) == 1 for chunk in chunks)
    assert len(plan.negatives) == 3 * (len(chunks) if shared else count)


def test_every_order_of_triples_is_as_likely(plan_of):
    triples = np.array([[n, 0, n] for n in range(3)], np.int32)
    orders = np.array([plan_of(triples, negatives=1, seed=seed).triples[:, 0] for seed in range(1200)])
    assert_drawn_evenly_from(orders @ [3, 1, 0], [1, 2, 3, 5, 6, 7])


@pytest.mark.parametrize("shared", [True, False])
def test_uniform_negatives_cover_the_pool_and_its_short_last_partition(plan_of, shared):
    assert_drawn_evenly_from(plan_of(TRIPLES, shared=shared).negatives, [5, 6, 7, 8, 9, 20, 21, 22])


def test_degree_negatives_follow_the_degrees(plan_of):
    assert_drawn_evenly_from(plan_of(TRIPLES, "degree").negatives, TRIPLES[:, ::2])


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("relation", [0, 1])
def test_relation_negatives_come_from_that_side_of_that_relation(plan_of, shared, relation):
    plan, heads, tails = plan_of(TRIPLES, "relation", shared=shared, chances=[0.3, 0.8]), [], []
    for index, (start, stop, for_head) in enumerate(plan.chunks):
        first, last = (index, index + 1) if shared else (start, stop)
        if plan.triples[start, 1] == relation:
            drawn = plan.negatives[200 * first : 200 * last].reshape(200, -1)
            heads.extend(drawn[:for_head].ravel())
            tails.extend(drawn[for_head:].ravel())
    own = TRIPLES[TRIPLES[:, 1] == relation]
    assert_drawn_evenly_from(np.array(heads), own[:, 0])
    assert_drawn_evenly_from(np.array(tails), own[:, 2])


@pytest.mark.parametrize("negatives", [1, 5])
def test_the_share_of_head_negatives_is_each_relations_chance(plan_of, negatives):
    plan = plan_of(np.tile(TRIPLES, (30, 1)), negatives=negatives, chunk_size=1, chances=[0.1, 0.75])
    relations = plan.triples[plan.chunks["start"], 1]
    shares = [plan.chunks["head_negatives"][relations == relation].mean() / negatives for relation in (0, 1)]
    assert shares == pytest.approx([0.1, 0.75], abs=0.03)


@given(st.integers(200, 3000), st.integers(1, 100), st.integers(1, 64), st.integers(1, 500), st.booleans())
def test_the_largest_round_fits_its_rows_even_if_none_repeats(
    plan_of, rows, negatives, chunk_size, relations, shared
):
    chances = np.full(relations, 0.5)
    count = Sampling(SAMPLERS["uniform"], negatives, shared, chunk_size, chances).most_triples(rows)
    triples = np.zeros((count, 3), np.int32)
    triples[:, 1] = np.minimum(np.arange(count), relations - 1)
    pool = NegativePool(np.array([0]), 10**9, 10**9, most_draws=rows - 2 * count)
    plan = plan_of(triples, "uniform", negatives, shared, chunk_size, chances, pool=pool)
    assert 2 * count + len(np.unique(plan.negatives)) <= rows


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("side", [0, 1])
def test_mixed_negatives_are_drawn_as_often_as_their_log_q_says(plan_of, shared, side):
    plan = plan_of(
        TRIPLES, "mixed", shared=shared, pool=NegativePool(np.array([0, 1]), partition_size=5, size=8)
    )
    for relation in (0, 1):
        answers = TRIPLES[TRIPLES[:, 1] == relation, 2 * side]
        chances = 0.75 / 8 + 0.25 * np.bincount(answers, minlength=8) / len(answers)
        slots = []
        for index, (start, stop, _) in enumerate(plan.chunks):
            first, last = (index, index + 1) if shared else (start, stop)
            if plan.triples[start, 1] == relation:
                slots.extend(np.arange(200 * first, 200 * last).reshape(2, -1)[side])
        drawn, own = plan.negatives[slots], plan.triples[:, 1] == relation
        assert np.bincount(drawn) / len(drawn) == pytest.approx(chances, abs=0.03)
        assert plan.negative_log_q[slots] == pytest.approx(np.log(8 * chances[drawn]), abs=1e-6)
        expected = np.log(8 * chances[plan.triples[own, 2 * side]])
        assert plan.positive_log_q[side, own] == pytest.approx(expected, abs=1e-6)


def test_a_single_mixed_negative_comes_from_the_relation_as_often_as_its_share(plan_of):
    plan = plan_of(
        np.tile(TRIPLES, (30, 1)),
        "mixed",
        1,
        shared=True,
        chunk_size=1,
        pool=POOL._replace(partitions=np.array([3, 4])),
    )
    assert (plan.negatives < 15).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_plan_repeats_with_its_seed_and_may_be_empty(plan_of, sampler):
    first, again, other = (plan_of(TRIPLES, sampler, seed=seed).negatives for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len(plan_of(TRIPLES[:0], sampler, pool=NegativePool(POOL.partitions[:0], 5, 0)).negatives) == 0


def test_a_device_that_draws_in_pieces_draws_the_same(monkeypatch):
    sampler = Sampling(SAMPLERS["mixed"], 5, False, 7, np.full(2, 0.5), 0.25)
    whole = on_a_device(sampler, TRIPLES, POOL, np.random.default_rng(0))
    monkeypatch.setattr(device_sampler, "numbers_at_once", lambda device: 1000)
    np.testing.assert_equal(on_a_device(sampler, TRIPLES, POOL, np.random.default_rng(0)), whole)


@pytest.mark.parametrize("draw", [on_the_host, on_a_device])
def test_an_unknown_sampler_is_refused(draw):
    sampling = Sampling(len(SAMPLERS), 5, False, 7, np.full(2, 0.5))
    with pytest.raises(NotImplementedError, match="no sampler"):
        draw(sampling, TRIPLES, POOL, np.random.default_rng(0))


def test_an_inverse_has_the_next_relation_row_and_its_ends_swapped():
    assert with_inverses(as_records(np.array([[5, 3, 7]]))).tolist() == [(5, 6, 7), (7, 7, 5)]
