"""The speed of adaptive margins, as a share of a fixed margin's, refreshes included.

    python -m benchmarks.margin_speed GRAPH_FOLDER...

It trains with one negative, where the step is cheapest and the margins' share of the time is largest.
Use an idle machine.
"""

import tempfile
from pathlib import Path

import cyclopts

from benchmarks.common import print_table
from dist_rte.jobs.training import train

MODELS = {
    "TransE, L1, D = 100": {"model": "transe", "norm": "l1", "dim": 100},
    "rte, hyperbolic, D = 32": {"model": "rte", "manifold": "hyperbolic", "dim": 32},
}
# After the first epoch, which is not timed, come five whole periods between refreshes.
COMMON = {"loss": "margin", "negatives": 1, "epochs": 51, "validate_every": 0, "test_triples": 1}


def speed(graph: Path, model: str, policy: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        return train(graph, out, COMMON | MODELS[model] | {"margin_policy": policy})[1]["triples_per_second"]


def main(*graphs: Path) -> None:
    """Print a row for each graph and model."""

    def row(graph: Path, model: str) -> list[str]:
        fixed, *adaptive = (speed(graph, model, policy) for policy in ("fixed", "transa", "htransa"))
        return [graph.name, model, f"{fixed / 1e6:.1f}", *(f"{rate / fixed:.0%}" for rate in adaptive)]

    header = ["graph", "model", "fixed, M positives/s", "transa", "htransa"]
    print_table(header, (row(graph, model) for graph in graphs for model in MODELS))


if __name__ == "__main__":
    cyclopts.run(main)
