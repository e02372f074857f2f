from types import SimpleNamespace

import numpy as np
import pytest

from dist_rte.checkpoint.manifest import Position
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
