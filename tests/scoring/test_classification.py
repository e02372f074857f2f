import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.scoring.classification import best_threshold, fit_thresholds, with_drawn_negatives
from dist_rte.scoring.known import KnownTriples
from tests.data.graphs import prepared
from tests.evaluation.oracle import Bench, best_accuracy
from tests.fixtures.graphs import write_splits


@given(st.lists(st.tuples(st.integers(-6, 0) | st.floats(-50, 0, width=32), st.booleans()), min_size=1))
def test_no_threshold_is_more_accurate_than_the_best(examples):
    scores, labels = (np.array(column) for column in zip(*examples, strict=True))
    assert np.mean((scores >= best_threshold(scores, labels)) == labels) == best_accuracy(scores, labels)


def test_a_relation_without_examples_gets_the_global_threshold():
    scores, labels = np.array([-1.0, -3, -5, -9, -7]), np.array([True, False, True, False, True])
    assert fit_thresholds(scores, labels, np.array([2, 2, 0, 0, 0]), 3).tolist() == [-8, -8, -2]


@pytest.fixture(scope="module")
def graph(labelled_folder, tmp_path_factory):
    return prepared(labelled_folder, tmp_path_factory.mktemp("graph"))


def drawn_for(bench, workers):
    def job(model, shard):
        known = KnownTriples(bench.graph, shard.group)
        triples, labels = with_drawn_negatives(bench.true["test"], known)
        assert triples[labels].tolist() == bench.true["test"].tolist()
        return triples[~labels].tolist()

    return bench.on_shards(workers, job)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_drawn_negative_is_unknown_and_has_one_of_the_relations_own_tails(graph, workers):
    bench = Bench(graph)
    negatives, tails = drawn_for(bench, workers), {row[1:] for row in bench.known}
    assert [row[:2] for row in negatives] == bench.true["test"][:, :2].tolist()
    assert all(tuple(row) not in bench.known and tuple(row[1:]) in tails for row in negatives)
    assert len({row[2] for row in negatives}) > 20


def test_a_relation_with_one_tail_still_gets_false_negatives(tmp_path):
    rows = [(f"e{n}", "is", "thing") for n in range(20)]
    rows += [(f"e{n}", "follows", f"e{n + 1}") for n in range(19)]
    data = write_splits(tmp_path / "data", {"train": rows, "test": rows[:5]})
    bench = Bench(prepared(data, tmp_path / "graph"))
    assert not {tuple(row) for row in drawn_for(bench, 1)} & bench.known
