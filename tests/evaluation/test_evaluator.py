import numpy as np
import pytest
import torch

from dist_rte.data.structure import mapping_classes
from dist_rte.errors import DivergedError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.geometry import parse_manifold
from dist_rte.settings import EvaluationSettings
from tests.data.graphs import prepared
from tests.evaluation.oracle import Bench, best_accuracy, figures
from tests.fixtures.graphs import METRICS, seeded, write_splits

EVERYTHING = {"details": True, "type_constrained": True, "drawn_negatives": True}
MIXED = "H3xS2xE2"

every_scorer = pytest.mark.parametrize("backend", ["fused", "torch"])


def report_of(bench, workers=1, **options):
    def job(evaluator):
        report = evaluator.report(bench.splits["test"], EvaluationSettings(**options))
        assert report.pop("queries_per_second") > 0
        return report

    return bench.on_evaluators(workers, job)


def assert_summarises(report, ranks):
    assert {name: report[name] for name in METRICS} == pytest.approx(figures(ranks), rel=2e-4)


@every_scorer
@pytest.mark.parametrize(
    "model",
    [{"manifold": MIXED}, {"manifold": "H17"}, {"model": "transe", "norm": "l1"}, {"model": "transe"}],
    ids=["mixed", "hyperbolic", "transe-l1", "transe-l2"],
)
def test_every_figure_agrees_with_brute_force(graph, backend, model):
    bench = Bench(graph, backend=backend, **model)
    report, triples = report_of(bench, **EVERYTHING), bench.true["test"]
    ranks = bench.ranks(triples)
    assert_summarises(report, ranks)
    assert_summarises(report["raw"], bench.ranks(triples, filtered=False))
    assert_summarises(report["type_constrained"], bench.ranks(triples, constrained=True))
    assert_summarises(report["by_side"]["head"], ranks[0])
    assert_summarises(report["by_side"]["tail"], ranks[1])
    assert_summarises(report["by_mapping"]["N-N"], ranks)
    for relation, name in enumerate(graph.relation_names):
        assert_summarises(report["by_relation"][name], ranks[:, triples[:, 1] == relation])


@pytest.mark.slow
@every_scorer
@pytest.mark.parametrize("workers", [2, 3, 5])
def test_the_report_is_identical_for_any_number_of_workers(graph, backend, workers):
    bench = Bench(graph, backend=backend, manifold=MIXED)
    assert report_of(bench, workers, **EVERYTHING) == report_of(bench, **EVERYTHING)


def test_workers_that_own_nothing_change_nothing(tmp_path):
    rows = [("a", "r", "b"), ("b", "r", "c"), ("a", "r", "c"), ("c", "r", "a")]
    data = write_splits(tmp_path / "data", {"train": rows[:2], "valid": rows[2:3], "test": rows[3:]})
    bench = Bench(prepared(data, tmp_path / "graph"), manifold=MIXED)
    assert report_of(bench, 5, **EVERYTHING) == report_of(bench, **EVERYTHING)


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [{"manifold": MIXED}, {"manifold": MIXED, "backend": "torch"}, {"model": "transh", "reciprocal": True}],
    ids=["fused", "torch", "half-fused"],
)
def test_the_report_does_not_depend_on_batches_or_threads(graph, monkeypatch, given):
    expected = report_of(Bench(graph, **given), **EVERYTHING)
    for name, size in {
        "evaluation.ranking._QUERIES_PER_LOOK_UP": 37,
        "evaluation.ranking._FEWEST_PAIRS_TO_SHARE": 200,
        "scoring.known._TRIPLES_AT_ONCE": 100,
        "scoring.scorers.by_kernel._NUMBERS_TO_TRANSFORM": 300,
        "scoring.scorers.by_torch._QUERIES_AT_ONCE": 5,
        "scoring.scorers.by_torch.numbers_at_once": lambda device: 70,
    }.items():
        monkeypatch.setattr(f"dist_rte.{name}", size)
    assert report_of(Bench(graph, threads=3, **given), 2, **EVERYTHING) == expected


@every_scorer
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("signature", [MIXED, "H40"])
@pytest.mark.parametrize("places", [1, 7])
def test_entities_in_one_place_tie_and_get_the_mean_rank(graph, backend, workers, signature, places):
    points = parse_manifold(signature).random(places, 1, seeded())

    def collapse(tables, ids):
        tables["embedding"][:, : points.shape[1]] = points[ids % places]

    bench = Bench(graph, collapse, backend=backend, manifold=signature)
    assert_summarises(report_of(bench, workers), bench.ranks(bench.true["test"]))


@every_scorer
@pytest.mark.parametrize("manifold", ["H4", "S4", "E4"])
@pytest.mark.parametrize("block", ["embedding", "point", "length"])
def test_a_nan_parameter_is_an_error(graph, backend, manifold, block):
    def spoil(tables, ids):
        tables[block][0] = torch.nan

    bench = Bench(graph, spoil, backend=backend, manifold=manifold, select_by="mrr")
    with pytest.raises(DivergedError, match="not numbers"):
        bench.on_evaluators(1, Evaluator.validate)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(("candidates", "step", "name"), [(90, 1, "valid_mrr"), (25, 4, "valid_sampled_mrr")])
def test_validation_against_a_sample_says_so(graph, workers, candidates, step, name):
    bench = Bench(graph, manifold=MIXED, select_by="mrr", valid_candidates=candidates)
    expected = figures(bench.ranks(bench.true["valid"], step=step))["mrr"]
    assert bench.on_evaluators(workers, Evaluator.validate) == (name, pytest.approx(expected, rel=2e-4))


def test_a_sample_of_the_test_triples_says_so(graph):
    bench = Bench(graph, manifold=MIXED)
    assert report_of(bench, test_triples=7)["sampled_triples"] == 7
    assert "sampled_triples" not in report_of(bench, test_triples=80)


def test_accuracy_uses_thresholds_that_were_fitted_on_validation(graph):
    bench = Bench(graph, manifold=MIXED)
    thresholds = np.array(bench.on_evaluators(1, Evaluator.thresholds))

    def verdicts(split):
        triples, labels = bench.splits[split]
        return (bench.scores(triples) >= thresholds[triples[:, 1]]) == labels

    triples, labels = bench.splits["valid"]
    for own in (triples[:, 1] == relation for relation in range(graph.relations)):
        assert verdicts("valid")[own].mean() == best_accuracy(bench.scores(triples[own]), labels[own])
    assert report_of(bench)["accuracy"] == verdicts("test").mean()


def test_relations_are_classed_by_their_mapping(tmp_path):
    ends = {"1-1": (6, 6), "1-N": (2, 6), "N-1": (6, 2), "N-N": (2, 3)}
    rows = [
        (f"h{n % heads}", name, f"t{n % tails}") for name, (heads, tails) in ends.items() for n in range(6)
    ]
    graph = prepared(write_splits(tmp_path / "data", {"train": rows, "test": rows[:1]}), tmp_path / "graph")
    assert mapping_classes(graph).tolist() == graph.relation_names
