"""Run experiments side by side, one thread each, and remember their results."""

import hashlib
import json
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dist_rte.api.model import Embedding
from dist_rte.jobs.training import train
from dist_rte.recipes import layered
from dist_rte.training.events import Event, TrainingBegan, TrainingEnded

Report = dict[str, Any]
Table = tuple[list[str], Iterator[list[str]]]  # a header, and rows that wait for their experiments


@dataclass(frozen=True)
class Experiments:
    """A pool of training runs on the graphs in `graphs`, whose runs and reports are cached in `out`."""

    graphs: Path
    out: Path
    pool: Executor
    _started: "dict[str, Future[Report]]" = field(default_factory=dict)

    def run(
        self, graph: str, settings: dict[str, Any], recipe: str | None = None, **evaluation: Any
    ) -> "Future[Report]":
        """Start training and evaluating, unless that has begun already, and return the future report.

        `graph` names a subfolder, or is `family` for the generated graph. `evaluation` has the options of
        `dist-rte evaluate`.
        """
        settings = layered(recipe, None, settings).settings
        run = self.out / f"{graph}-{_digest(settings)}"
        key, data = f"{run.name}-{_digest(evaluation)}", None if graph == "family" else self.graphs / graph
        if key not in self._started:
            self._started[key] = self.pool.submit(
                _report, data, run, settings, evaluation, self.out / f"{key}.json"
            )
        return self._started[key]


def _digest(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]


def _report(
    data: Path | None, run: Path, settings: dict[str, Any], evaluation: dict[str, Any], report_file: Path
) -> Report:
    """Return the metrics, size and CPU time in `report_file`, training and evaluating first if needed."""
    if not report_file.exists():
        moments = [time.process_time()]

        def watch(event: Event) -> None:
            if isinstance(event, TrainingBegan | TrainingEnded):
                moments.append(time.process_time())

        model = Embedding(train(data, run, settings | {"threads": 1, "test_triples": 1}, watch)[0])
        rows = {
            "entity": model.graph.entities,
            "relation": model.graph.relations * model.model.directions,
            "global": 1,
        }
        report = model.evaluate(threads=1, **evaluation) | {
            "parameters": sum(rows[block.scope] * block.manifold.dim for block in model.model.blocks()),
            "cpu_seconds_before": moments[1] - moments[0],
            "cpu_seconds": moments[2] - moments[1],  # with validation and checkpoints
            "manifold": model.settings.manifold,
        }
        draft = report_file.with_suffix(".draft")
        draft.write_text(json.dumps(report))
        draft.replace(report_file)
    return json.loads(report_file.read_text())
