"""Adaptive margins against a fixed one, each tuned for mean rank on the validation split.

    python -m benchmarks.margin_quality WN18
    python -m benchmarks.margin_quality GO --dim 32

Each trial's validation figure goes to standard error.
"""

import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple
from unittest.mock import patch

import cyclopts
import numpy as np

from benchmarks.common import print_table
from dist_rte.checkpoint.manifest import Progress
from dist_rte.data.given import source_of
from dist_rte.data.prepare import prepare
from dist_rte.data.prepared import PreparedGraph
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.executor import LocalExecutor
from dist_rte.models import build_model
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.plan import Plan
from dist_rte.recipes import layered
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.settings import EvaluationSettings
from dist_rte.storage import Location
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.loop import stepper
from dist_rte.training.loop.progress import continued
from dist_rte.training.loop.trainer import Trainer
from dist_rte.training.margins.adaptive import AdaptiveMargins
from dist_rte.training.margins.neighbourhoods import hierarchical_relations
from dist_rte.training.runtime import using_device

SEEDS = range(3)
# For each setting, the values to try. A search begins with the first of each.
Axes = dict[str, tuple[Any, ...]]
MARGINS = (0.95, 0.85, 1.0)
ANGLES: Axes = {"angle_weight": (0.2, 0.5)}
EVERY_POLICY: Axes = {"lr": (4.0, 2.0, 8.0), "hard_share": (0.1, 0.0), "start": ("structure", "random")}
POLICIES: dict[str, Axes] = {
    "a fixed margin": {"model": ("transe",), "margin": MARGINS},
    "TransA": {"model": ("transa",), "margin_floor": MARGINS},
    "hTransA": {"margin_floor": MARGINS, **ANGLES},
    "hTransA, rescaled": {"margin_floor": (0.0,), "adaptive_share": (0.1, 0.03, 1.0), "margin": MARGINS},
    "hTransA, with no floor": {"margin_floor": (0.0,), "unit_entities": (True, False), **ANGLES},
}


class RescaledMargins(AdaptiveMargins):
    """Margins whose mean in each round is `margin`: a `share` of it is adaptive, and the rest is fixed."""

    def __init__(self, margin: float, share: float, *run: Any) -> None:
        super().__init__(*run)
        self._margin, self._share = margin, share

    def of(self, plan: Plan) -> np.ndarray:
        margins = super().of(plan)
        return np.asarray(self._margin * (1 - self._share + self._share * margins / margins.mean()))


class Comparison(NamedTuple):
    """Trains the recipe `htransa-wn18` on a graph, in memory, with some settings changed."""

    graph: PreparedGraph
    common: dict[str, Any]

    def report(self, changes: dict[str, Any], split: str) -> dict[str, Any]:
        """Train, and return the detailed metrics of a split."""
        graph, given = self.graph, self.common | changes
        share = given.pop("adaptive_share", None)
        settings = resolve_for_data(resolve(layered("htransa-wn18", None, given).settings), graph)
        rescaling = patch.object(stepper, "AdaptiveMargins", partial(RescaledMargins, settings.margin, share))
        with using_device(settings), rescaling if share else nullcontext():
            model = build_model(settings)
            shard = allocate(model, graph, settings, SoloGroup())
            initialise(shard, model, graph, settings)
            evaluator = Evaluator(model, shard, graph, settings)
            trainer = Trainer(model, shard, graph, settings, evaluator)
            deque(trainer.train(continued(Progress(), settings)), maxlen=0)
            report = evaluator.report(graph.held_out(split), EvaluationSettings(details=True))
        assert report is not None
        print(split, changes, f"mean rank {report['mean_rank']:.1f}", file=sys.stderr, flush=True)
        return report

    def tuned(self, axes: Axes) -> tuple[dict[str, Any], float]:
        """Return the best settings and their validation mean rank, after trying each axis in turn."""
        best = {name: values[0] for name, values in axes.items()}
        lowest = self.report(best, "valid")["mean_rank"]
        for name, values in axes.items():
            for value in values[1:]:
                if (rank := self.report(best | {name: value}, "valid")["mean_rank"]) < lowest:
                    best, lowest = best | {name: value}, rank
        return best, lowest

    def rows(self) -> Iterator[list[str]]:
        """Tune each policy, and yield its row."""
        for policy, axes in POLICIES.items():
            best, on_validation = self.tuned(axes | EVERY_POLICY)
            yield [policy, f"{on_validation:.0f}", *self.test_figures(best), str(best)]
            if "adaptive_share" in best:
                yield self.control(best)

    def control(self, rescaled: dict[str, Any]) -> list[str]:
        """Return the row of rescaled margins less their adaptive part, to show what that part adds."""
        fixed = {name: rescaled[name] for name in EVERY_POLICY}
        fixed |= {"model": "transe", "margin": rescaled["margin"] * (1 - rescaled["adaptive_share"])}
        on_validation = self.report(fixed, "valid")["mean_rank"]
        return ["its fixed part alone", f"{on_validation:.0f}", *self.test_figures(fixed), str(fixed)]

    def test_figures(self, best: dict[str, Any]) -> list[str]:
        """Return the mean rank, that on hierarchical relations, and the MRR, as means over the seeds."""
        reports = [self.report(best | {"seed": seed}, "test") for seed in SEEDS]
        ranks = [report["mean_rank"] for report in reports]
        hierarchical = np.array(self.graph.relation_names)[hierarchical_relations(self.graph, SoloGroup())]
        parts = [
            each for report in reports for name, each in report["by_relation"].items() if name in hierarchical
        ]
        on_hierarchies = np.average(
            [part["mean_rank"] for part in parts], weights=[part["triples"] for part in parts]
        )
        return [
            f"{mean(ranks):.0f} ({min(ranks):.0f} to {max(ranks):.0f})",
            f"{on_hierarchies:.0f}",
            f"{mean(report['mrr'] for report in reports):.3f}",
        ]


def main(data: Path, *, dim: int = 100, epochs: int = 50) -> None:
    """Print a Markdown table of each margin policy's filtered mean ranks and MRR on a graph."""
    with tempfile.TemporaryDirectory() as folder:
        graph = prepare(source_of(data), Location.of(folder), LocalExecutor(1))
        comparison = Comparison(graph, {"dim": dim, "epochs": epochs, "threads": 1})
        header = ["policy", "validation", "test", "hierarchical relations", "MRR", "chosen"]
        print_table(header, comparison.rows())


if __name__ == "__main__":
    cyclopts.run(main)
