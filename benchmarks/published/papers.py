"""Reproduce the papers' tables. Each function starts its runs, and returns a header and lazy rows."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from benchmarks.published.experiments import Experiments, Table
from dist_rte.models import MODELS

# Accuracy in the Riemannian TransE paper: WN11 at D = 8 and 32, then FB13.
ACCURACY = {
    "hyperbolic": (64.7, 67.8, 80.1, 77.5),
    "product-hyperbolic": (68.5, 74.7, 78.4, 77.4),
    "spherical": (82.1, 83.0, 64.5, 64.7),
    "product-spherical": (80.7, 77.1, 71.3, 71.2),
    "euclidean": (72.7, 75.3, 81.8, 75.4),
    "TransE": (60.9, 63.2, 67.6, 68.9),
    "TransE, unconstrained": (67.6, 64.1, 76.4, 77.2),
}
# Its type-constrained Hits@10 at D = 32: WN18, then FB15k.
HITS = {"product-hyperbolic": (85.2, 61.4), "product-spherical": (85.8, 59.5)}
SHORT_BUDGET = {"dim": 32, "epochs": 10, "validate_every": 0}


def _model(name: str) -> dict[str, Any]:
    if name.startswith("TransE"):
        return {"model": "transe", "manifold": "euclidean", "unit_entities": name == "TransE"}
    return {"manifold": name}


def classification(experiments: Experiments) -> Table:
    """Return triple classification accuracy, beside the Riemannian TransE paper's."""
    columns = list(product(("wn11", "fb13"), (8, 32)))
    runs = {
        name: [
            experiments.run(
                graph, _model(name) | {"dim": dim}, f"paper-{graph}", drawn_negatives=True, test_triples=1
            )
            for graph, dim in columns
        ]
        for name in ACCURACY
    }

    def cells(name: str) -> Iterator[str]:
        for run, published in zip(runs[name], ACCURACY[name], strict=True):
            labelled, drawn = (100 * run.result()[key] for key in ("accuracy", "accuracy_on_drawn_negatives"))
            yield f"{labelled:.1f} / {drawn:.1f} ({published})"

    return ["model", *(f"{graph.upper()}, D = {dim}" for graph, dim in columns)], (
        [name, *cells(name)] for name in runs
    )


def link_prediction(experiments: Experiments) -> Table:
    """Return type-constrained Hits@10, beside the Riemannian TransE paper's."""
    graphs = ("wn18", "fb15k")
    runs = {
        name: [
            experiments.run(graph, _model(name), f"paper-{graph}", type_constrained=True) for graph in graphs
        ]
        for name in HITS
    }

    def cells(name: str) -> Iterator[str]:
        for run, published in zip(runs[name], HITS[name], strict=True):
            yield f"{100 * run.result()['type_constrained']['hits_at_10']:.1f} ({published})"

    return ["manifold", "WN18", "FB15k"], ([name, *cells(name)] for name in runs)


def all_models(experiments: Experiments) -> Table:
    """Return every model's quality after the same short training."""
    runs = {
        name: (
            experiments.run("wn11", SHORT_BUDGET | {"model": name}, test_triples=1),
            experiments.run("fb15k-237", SHORT_BUDGET | {"model": name}),
        )
        for name in MODELS
    }

    def cells(name: str) -> list[str]:
        wn11, fb = (run.result() for run in runs[name])
        return [
            f"{100 * wn11['accuracy']:.1f}",
            f"{fb['mrr']:.3f}",
            f"{fb['hits_at_10']:.3f}",
            f"{fb['parameters']:,}",
        ]

    return ["model", "WN11 accuracy", "FB15k-237 MRR", "Hits@10", "parameters"], (
        [f"`{name}`", *cells(name)] for name in runs
    )


def roth(experiments: Experiments) -> Table:
    """Return our RotH's figures on WN18RR, beside its paper's MRR."""
    run = experiments.run("wn18rr", {}, "roth-wn18rr")

    def rows() -> Iterator[list[str]]:
        yield ["`roth-wn18rr`", f"{run.result()['mrr']:.3f} (0.473)", f"{run.result()['hits_at_10']:.3f}"]

    return ["recipe", "MRR", "Hits@10"], rows()


TABLES = {table.__name__: table for table in (roth, classification, link_prediction, all_models)}
