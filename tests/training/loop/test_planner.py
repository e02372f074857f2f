import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from dist_rte.checkpoint.manifest import SCHEDULE_VERSION, Position
from dist_rte.resolution import resolve
from dist_rte.training.loop.planner import Planner
from dist_rte.triples import as_rows
from partitioning import SCHEDULES
from tests.data.graphs import prepared
from tests.fixtures.graphs import write_splits


def plans_of(graph, rank=0, size=1, **given):
    planner = Planner(graph, resolve({"model": "rte"} | given), SimpleNamespace(rank=rank, size=size))
    return list(planner.rounds(Position()))


@pytest.mark.parametrize("partitioning", SCHEDULES)
@pytest.mark.parametrize("workers", [1, 3, 40])
def test_the_workers_plans_hold_each_triple_once_an_epoch(data_folder, tmp_path, partitioning, workers):
    graph = prepared(data_folder, tmp_path)
    given = {"epochs": 2, "partitioning": partitioning, "round_triples": 300}
    rounds = [planned for rank in range(workers) for planned in plans_of(graph, rank, workers, **given)]
    for epoch in range(2):
        trained = [
            row for one in rounds if int(one.start) == epoch for row in as_rows(one.plan.triples).tolist()
        ]
        assert sorted(trained) == sorted(graph.read_train([[0, graph.triples]]).tolist())
    assert max(len(one.plan.triples) for one in rounds) <= 300
    assert set(np.concatenate([one.plan.negatives for one in rounds])) == set(range(graph.entities))


@pytest.mark.parametrize(("side_choice", "for_head"), [("even", 5), ("bernoulli", 9)])
def test_bernoulli_corrupts_the_head_of_a_one_to_many_relation(tmp_path, side_choice, for_head):
    rows = [(f"parent {n // 9}", "child", f"child {n}") for n in range(90)]
    data = write_splits(tmp_path / "data", {"train": rows, "test": rows[:1]})
    rounds = plans_of(prepared(data, tmp_path / "graph"), epochs=5, negatives=10, side_choice=side_choice)
    assert {count for one in rounds for count in one.plan.chunks["head_negatives"]} == {for_head}


@pytest.fixture(scope="module")
def graph_of(tmp_path_factory):
    """30,000 triples among 60,000 entities, so that no entity comes twice."""

    def graph(relations):
        folder = tmp_path_factory.mktemp("graph")
        rows = [(f"head {n}", f"relation {n % relations}", f"tail {n}") for n in range(30_000)]
        return prepared(write_splits(folder / "data", {"train": rows, "test": rows[:1]}), folder / "graph")

    return cache(graph)


@pytest.mark.parametrize("model", ["rte", "rte-rot"])
@pytest.mark.parametrize(("workers", "partitioning"), [(1, "stratified"), (2, "stratified"), (2, "random")])
def test_many_relations_neither_shorten_rounds_nor_exceed_their_rows(graph_of, model, workers, partitioning):
    given = {"model": model, "epochs": 1, "round_rows": 8192, "partitioning": partitioning}
    few, many = (plans_of(graph_of(relations), 0, workers, **given) for relations in (2, 1000))
    assert len(many) == pytest.approx(len(few), rel=0.1)
    for plan in (one.plan for one in many):
        assert len({*plan.triples["head"], *plan.triples["tail"], *plan.negatives}) <= 8192


def test_the_schedule_is_that_of_its_version(graph_of):
    rounds = plans_of(graph_of(1000), epochs=1, round_rows=8192)
    # A round has room for 8192 / (2 + 64 / 64) triples.
    assert (SCHEDULE_VERSION, len(rounds)) == (2, math.ceil(graph_of(1000).triples / 2730))
