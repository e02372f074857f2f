import pytest

from dist_rte.evaluation import ranking, torch_ranking
from tests.evaluation.oracle import Bench
from tests.evaluation.test_evaluator import EVERYTHING, report_of


@pytest.mark.parametrize("reciprocal", [False, True])
def test_ranks_in_small_pieces_are_those_of_the_kernels(graph, monkeypatch, reciprocal):
    given = {"model": "transe", "dim": 6, "reciprocal": reciprocal}
    expected = report_of(Bench(graph, backend="fused", **given), **EVERYTHING)
    monkeypatch.setattr(ranking, "_QUERIES_PER_LOOK_UP", 37)
    monkeypatch.setattr(ranking, "_QUERIES_AT_ONCE", 5)
    monkeypatch.setattr(torch_ranking, "numbers_at_once", lambda device: 70)
    assert report_of(Bench(graph, backend="torch", **given), 2, **EVERYTHING) == expected
