"""Measure the default model, `rte-rot`: its tuned quality, its ablations, and `--manifold auto`."""

from collections.abc import Iterator
from statistics import mean
from typing import Any

from benchmarks.published.experiments import Experiments, Report, Table
from benchmarks.published.plots import plot_curves

SEEDS = range(3)
MEASURES = {"wn18rr": "mrr", "fb15k-237": "mrr", "wn11": "accuracy", "fb13": "accuracy", "codex-s": "mrr"}
RANKED = ("wn18rr", "fb15k-237")
MANIFOLDS = ("euclidean", "hyperbolic", "spherical", "product-hyperbolic", "product-spherical")
# Each is the default with one thing changed, and nothing tuned again.
ABLATIONS: dict[str, dict[str, Any]] = {
    "the default": {},
    "no rotation": {"init_angle": 0, "angle_rate": 0},
    "no shift or move": {"init_length": 0, "relation_rate": 0},
    "no biases": {"biases": False},
    "no reciprocal relations": {"reciprocal": False},
    "distance not squared": {"squared": False, "curvature": 0.02, "margin": 3},
    "uniform negatives": {"sampler": "uniform"},
    "no self-negative": {"own_weight": 0},
    "16 negatives, not 128": {"negatives": 16},
    "no regularisation": {"regularisation": 0},
    "softmax loss": {"loss": "softmax"},
    "Adagrad": {"optimizer": "adagrad"},
    "with a stretch": {"stretch_rate": 1},
}
CURVES: dict[str, dict[str, Any]] = {
    "rte-rot, flat": {},
    "rte-rot, hyperbolic": {"manifold": "hyperbolic"},
    "rte, hyperbolic": {"model": "rte", "manifold": "hyperbolic"},
}
AXES = {"dim": (4, 8, 16, 32, 64), "epochs": (3, 10, 20, 40)}


def _run(
    experiments: Experiments,
    graph: str,
    settings: dict[str, Any],
    recipe: str | None = None,
    **evaluation: Any,
) -> Any:
    return experiments.run(
        graph, settings, recipe, test_triples=1 if MEASURES[graph] == "accuracy" else None, **evaluation
    )


def _figure(graph: str, value: float) -> str:
    return f"{value:.4f}" if MEASURES[graph] == "mrr" else f"{100 * value:.1f}"


def small_embeddings(experiments: Experiments) -> Table:
    """Return the quality, time and size of each graph's tuned recipe, over several seeds."""
    recipes = {graph: None if graph == "codex-s" else f"best-{graph}" for graph in MEASURES}
    runs = {
        graph: [_run(experiments, graph, {"seed": seed}, recipes[graph]) for seed in SEEDS]
        for graph in MEASURES
    }

    def cells(graph: str, reports: list[Report]) -> list[str]:
        values = [report[MEASURES[graph]] for report in reports]
        middle, low, high = (_figure(graph, summary(values)) for summary in (mean, min, max))
        seconds = mean(report["cpu_seconds"] for report in reports)
        return [
            graph,
            MEASURES[graph],
            middle,
            f"{low} to {high}",
            f"{seconds:.0f}",
            f"{reports[0]['parameters']:,}",
        ]

    header = ["graph", "measure", "mean", "range", "CPU seconds", "parameters"]
    return header, (cells(graph, [run.result() for run in runs[graph]]) for graph in runs)


def ablations(experiments: Experiments) -> Table:
    """Return the MRR of each ablation. It is on the validation splits, since it guided the defaults."""
    graphs = (*RANKED, "codex-s")
    runs = {
        name: [_run(experiments, graph, change | {"validate_every": 0}, split="valid") for graph in graphs]
        for name, change in ABLATIONS.items()
    }
    return ["", *graphs], ([name, *(f"{run.result()['mrr']:.3f}" for run in runs[name])] for name in runs)


def auto(experiments: Experiments) -> Table:
    """Return the quality on each manifold and with `--manifold auto`, and the cost of its trials."""
    graphs = (*RANKED, "wn11", "fb13")
    runs = {
        graph: [_run(experiments, graph, {"manifold": name}) for name in (*MANIFOLDS, "auto")]
        for graph in graphs
    }

    def cells(graph: str) -> list[str]:
        *fixed, chosen = (run.result() for run in runs[graph])
        # Both runs prepare the graph before they train, and only one makes trials.
        trials = chosen["cpu_seconds_before"] - min(report["cpu_seconds_before"] for report in fixed)
        figures = (_figure(graph, report[MEASURES[graph]]) for report in (*fixed, chosen))
        return [graph, *figures, chosen["manifold"], f"{trials / chosen['cpu_seconds']:.0%}"]

    return ["graph", *MANIFOLDS, "auto", "its choice", "trials, as a share of the run"], map(cells, graphs)


def curves(experiments: Experiments) -> Table:
    """Return MRR by dimension and by epochs, and plot it as quality.svg in the experiments' folder."""
    base = {"dim": 32, "epochs": 40, "validate_every": 0}
    runs = {
        (graph, axis, name): [_run(experiments, graph, base | model | {axis: value}) for value in AXES[axis]]
        for graph in RANKED
        for axis in AXES
        for name, model in CURVES.items()
    }

    def rows() -> Iterator[list[str]]:
        reports = {key: [run.result() for run in curve] for key, curve in runs.items()}
        plot_curves(reports, experiments.out / "quality.svg")
        for (graph, axis, name), curve in reports.items():
            points = (
                f"{r['mrr']:.3f} at {at} in {r['cpu_seconds']:.1f} s"
                for r, at in zip(curve, AXES[axis], strict=True)
            )
            yield [graph, name, axis, ", ".join(points)]

    return ["graph", "model", "by", "MRR"], rows()


TABLES = {table.__name__: table for table in (small_embeddings, ablations, auto, curves)}
