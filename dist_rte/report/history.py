"""The parts of a report that need no parameters: a run's settings, training curves and times."""

import json
from contextlib import suppress
from typing import Any

from dist_rte.checkpoint.manifest import Progress
from dist_rte.checkpoint.run import Run
from dist_rte.data.prepared import PreparedGraph
from dist_rte.storage import without_secrets
from dist_rte.training.loop.progress import triples_per_second
from dist_rte.training.loop.rounds import PHASES

_MOST_POINTS = 1000


def describe(run: Run, progress: Progress | None) -> dict[str, Any]:
    """Return a run's settings, counts, times and curves, as JSON values for the report's page.

    `progress` is that of the latest checkpoint, or None if there is none yet.
    """
    settings, history = run.settings(), _history(run, progress)
    graph = run.graph() if run.manifest().data_fingerprint else None
    phases = {phase: sum(metrics[f"{phase}_seconds"] for metrics in history) for phase in PHASES}
    moved = sum(metrics["bytes_moved"] for metrics in history)
    if not moved:
        phases["pulling"] = 0  # one worker only passes through that phase
    seconds = sum(metrics["seconds"] for metrics in history)
    return {
        "path": str(run.location),
        "settings": {
            name: without_secrets(value) if isinstance(value, str) else value
            for name, value in settings.model_dump(mode="json").items()
        },
        "graph": graph and _sizes(graph),
        "finished": run.has_finished(progress),
        "epochs": history[-1]["epoch"] if history else 0,
        "model_epoch": progress and (progress.chosen_model or progress.position).epoch,
        "triples_per_second": triples_per_second(history) if history else None,
        "seconds": phases | {"other": max(0, seconds - sum(phases.values()))},
        "bytes_moved": moved,
        "curves": _curves(history),
    }


def curve_values(metrics: dict[str, Any]) -> dict[str, float]:
    """Return the metrics of one epoch that are plotted: the loss, any validation metric, and the speed."""
    validation = {name: value for name, value in metrics.items() if name.startswith("valid_")}
    return {"loss": metrics["loss"], **validation, "triples_per_second": triples_per_second([metrics])}


def _sizes(graph: PreparedGraph) -> dict[str, int]:
    """Return the counts that describe a graph, by the words that the page puts after them."""
    if not (hierarchy := graph.manifest.hierarchy):
        return graph.counts
    return {
        "entities": graph.entities,
        "direct edges": graph.triples,
        "pairs of entity and ancestor": hierarchy.pairs,
        "levels": hierarchy.depth + 1,
    }


def _history(run: Run, progress: Progress | None) -> list[dict[str, Any]]:
    """Return each epoch's metrics, from metrics.jsonl or from the checkpoint, whichever has more.

    The file is usually ahead of the checkpoints, but a power cut may have emptied it.
    """
    published = []
    with suppress(FileNotFoundError, ValueError):
        published = [json.loads(line) for line in (run.location / "metrics.jsonl").read().splitlines()]
    return max(progress.history if progress else [], published, key=len)


def _curves(history: list[dict[str, Any]]) -> dict[str, list[tuple[int, float]]]:
    """Return the (epoch, value) points of each plotted metric, thinned to at most `_MOST_POINTS`."""
    curves: dict[str, list[tuple[int, float]]] = {}
    for metrics in history:
        for name, value in curve_values(metrics).items():
            curves.setdefault(name, []).append((metrics["epoch"], float(f"{value:.6g}")))
    # Thinned from the end, so that the last epoch stays.
    return {name: points[:: -len(points) // _MOST_POINTS][::-1] for name, points in curves.items()}
