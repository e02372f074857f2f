from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioning import SCHEDULES, Grid, Limits, regroup

LOOSE = Limits(10**9, 10**9, 10**9)

every_schedule = pytest.mark.parametrize("name", SCHEDULES)
seeds, worker_counts = st.integers(0, 999), st.integers(1, 12)
some_limits = st.just(LOOSE) | st.builds(
    Limits, st.integers(20, 500), st.integers(5, 200), st.integers(20, 99)
)


@st.composite
def grids(draw):
    partitions, random = draw(st.integers(1, 24)), np.random.default_rng(draw(seeds))
    shape = partitions, partitions
    sizes = random.zipf(1.7, shape).clip(max=500) * (
        random.random(shape) < draw(st.sampled_from([0, 0.1, 1]))
    )
    sizes[tuple(random.integers(partitions, size=2))] += draw(st.sampled_from([1, 700]))
    return Grid(sizes, 10, 10 * partitions - draw(st.integers(0, 9)))


def schedule(name, grid, workers, limits=LOOSE, seed=0):
    return SCHEDULES[name](grid, workers, limits, np.random.default_rng(seed))


def triples_of(assignment):
    return [triple for start, stop in assignment.spans.tolist() for triple in range(start, stop)]


def partitions_touched(grid, assignment):
    buckets = np.repeat(np.arange(grid.bucket_sizes.size), grid.bucket_sizes.ravel())[triples_of(assignment)]
    return {*(buckets // grid.partitions), *(buckets % grid.partitions), *assignment.partitions}


@every_schedule
@given(grids(), worker_counts, some_limits, seeds)
def test_each_triple_is_trained_exactly_once_an_epoch(name, grid, workers, limits, seed):
    rounds = schedule(name, grid, workers, limits, seed)
    assert {len(assignments) for assignments in rounds} == {workers}
    trained = [triple for assignments in rounds for one in assignments for triple in triples_of(one)]
    assert sorted(trained) == list(range(grid.bucket_sizes.sum()))


@every_schedule
@given(grids(), worker_counts, some_limits, seeds)
def test_assignments_keep_their_limits_and_have_negatives_to_draw(name, grid, workers, limits, seed):
    for assignments in schedule(name, grid, workers, limits, seed):
        assert any(one.triples for one in assignments)
        for one in (one for one in assignments if one.triples):
            rows = np.isin(np.arange(grid.entities) // 10, list(partitions_touched(grid, one))).sum()
            assert one.triples <= limits.triples
            assert rows <= limits.rows or one.triples <= limits.triples_within_rows
            assert len(one.partitions)
            assert (np.diff(one.partitions) > 0).all()


@given(grids(), worker_counts, some_limits, seeds)
def test_workers_of_a_stratified_round_share_no_partition(grid, workers, limits, seed):
    for assignments in schedule("stratified", grid, workers, limits, seed):
        touched = [partitions_touched(grid, one) for one in assignments]
        assert not any(a & b for a, b in combinations(touched, 2))


@every_schedule
@pytest.mark.parametrize(("partitions", "workers"), [(1, 3), (5, 2), (8, 2), (13, 3), (8, 9)])
@pytest.mark.parametrize("shape", ["even", "hubs", "one bucket"])
def test_any_entity_can_become_any_triples_negative(name, partitions, workers, shape):
    sizes = np.full((partitions, partitions), int(shape != "one bucket"))
    sizes[: 2 if shape == "hubs" else 1, -1] += 40 * (shape != "even")
    grid = Grid(sizes, 10, 10 * partitions)
    has_met = np.zeros((sizes.sum(), partitions), bool)
    for epoch in range(400):
        for one in (one for assignments in schedule(name, grid, workers, seed=epoch) for one in assignments):
            has_met[np.ix_(np.array(triples_of(one), int), one.partitions)] = True
        if has_met.all():
            break
    assert has_met.all()


@pytest.mark.parametrize(("name", "least_busy"), [("stratified", 0.65), ("random", 0.99)])
@pytest.mark.parametrize("workers", [2, 3, 4])
def test_workers_stay_busy_when_a_partition_holds_a_hub(name, least_busy, workers):
    weights = np.array([4] + [1] * 31)
    grid = Grid(100 * np.outer(weights, weights), 10, 320)
    loads = np.array([[one.triples for one in assignments] for assignments in schedule(name, grid, workers)])
    assert loads.mean(1).sum() / loads.max(1).sum() >= least_busy


@every_schedule
def test_a_schedule_depends_on_its_generator_alone(name):
    grid = Grid(np.full((16, 16), 3), 10, 160)
    first, again, other = (
        [[triples_of(one) for one in assignments] for assignments in schedule(name, grid, 3, seed=seed)]
        for seed in (1, 1, 2)
    )
    assert first == again != other


@given(grids(), worker_counts, worker_counts, st.floats(0, 1))
def test_regrouping_gives_what_is_left_without_mixing_rounds(grid, before, after, share_done):
    rounds = schedule("stratified", grid, before)
    flat = [one for assignments in rounds for one in assignments]
    skipped = int(share_done * len(flat))
    regrouped = list(regroup(rounds, skipped, after))
    assert [place for places, _ in regrouped for place in places] == list(range(skipped, len(flat)))
    for places, assignments in regrouped:
        assert places[0] // before == places[-1] // before
        expected = [triples_of(flat[place]) for place in places] + [[]] * (after - len(places))
        assert [triples_of(one) for one in assignments] == expected


@given(grids(), st.integers(1, 40))
def test_workers_own_all_rows_in_shares_within_a_partition_of_even(grid, workers):
    borders = grid.owned_rows(workers)
    assert (borders[0], borders[-1]) == (0, grid.entities)
    assert all(0 <= share <= grid.entities / workers + grid.partition_size for share in np.diff(borders))
