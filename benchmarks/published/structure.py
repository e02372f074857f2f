"""Measure what hard negatives, and a start from the graph's structure, add to link prediction."""

from itertools import product
from typing import Any

from benchmarks.published.experiments import Experiments, Report, Table

GRAPHS = ("wn18rr", "fb15k-237")
RUNS: dict[str, dict[str, Any]] = {
    "the default, 40 epochs": {"epochs": 40},
    "the default, 5 epochs": {"epochs": 5},
    "the same with 4 negatives": {"epochs": 5, "negatives": 4},
    "`transe`, 40 epochs": {"model": "transe", "epochs": 40},
    "`transe`, 5 epochs": {"model": "transe", "epochs": 5},
}
CHANGES: dict[str, dict[str, Any]] = {
    "neither": {},
    "`--hard-share 0.25`": {"hard_share": 0.25},
    "`--start structure`": {"start": "structure"},
}


def structure(experiments: Experiments) -> Table:
    """Return the validation MRR, mean rank and CPU seconds of each run with each change."""
    runs = {
        (graph, name): [
            experiments.run(graph, RUNS[name] | change | {"validate_every": 0}, split="valid")
            for change in CHANGES.values()
        ]
        for graph, name in product(GRAPHS, RUNS)
    }

    def cell(report: Report) -> str:
        seconds = f"{report['cpu_seconds_before']:.1f} + {report['cpu_seconds']:.1f} s"
        return f"{report['mrr']:.3f} / {report['mean_rank']:,.0f} in {seconds}"

    return ["graph", "run", *CHANGES], ([*key, *(cell(run.result()) for run in runs[key])] for key in runs)


TABLES = {"structure": structure}
