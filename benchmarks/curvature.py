"""Where curvature pays: models of a few dimensions in hyperbolic and in flat space, tuned alike.

    python -m benchmarks.curvature FOLDER_OF_GRAPHS --out runs/curvature

The folder has `wn18rr/`, `go/direct.tsv.gz` and `human-genes/all.tsv.gz`. Results are kept in `--out`, so an
interrupted benchmark continues.

A search tries a list of changes in turn, and keeps each one that raises the validation MRR. It runs at D = 8,
and a shorter one continues from there at the other dimensions. human-genes is 30 times as large as the
others, so it starts from GO's settings, and trains for 6 epochs, always with the mixed sampler. Only the
winner of a search is tested.
"""

import argparse
import json
from collections import deque
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.common import print_table
from dist_rte.checkpoint.manifest import Progress
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.jobs.preparation import prepare_data
from dist_rte.models import build_model
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.settings import EvaluationSettings, Settings
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.loop.progress import continued
from dist_rte.training.loop.trainer import Trainer

Values = dict[str, Any]

GRAPHS = {"WN18RR": "wn18rr", "GO": "go/direct.tsv.gz", "human-genes": "human-genes/all.tsv.gz"}
DIMS = (4, 8, 16)
SPACES = {
    "rte-rot": ("hyperbolic", "euclidean"),
    "rte": ("hyperbolic", "euclidean"),
    "complex": ("euclidean",),
}
COMMON = {"negatives": 32, "threads": 1, "validate_every": 0, "valid_triples": 1000}
LARGE = {"epochs": 6, "frozen_epochs": 0, "sampler": "mixed", "valid_triples": 500}


class Times(float):
    """In a change, a factor on a setting's current value, where a plain number would replace it."""


CHANGES: dict[str, list[Values]] = {
    "rte-rot": [
        {"lr": Times(0.4)},
        {"squared": False, "lr": Times(3)},
        {"angle_rate": Times(0.3)},
        {"clip": Times(0.5)},
        {"curvature": Times(0.4), "lr": Times(0.5)},
        {"temperature": Times(2)},
        {"regularisation": 0.0},
        {"bias_rate": Times(0.3)},
        {"lr": Times(1.8)},
    ],
    "rte": [
        {"temperature": 0.3},
        {"optimizer": "sgd", "lr": 0.2, "clip": 2.0},
        {"init_length": 0.02, "frozen_epochs": 30},
        {"lr": Times(0.4)},
        {"temperature": Times(2)},
        {"loss": "logistic", "margin": 2.0},
        {"biases": True, "bias_rate": 0.1},
        {"sampler": "mixed"},
        {"lr": Times(1.8)},
    ],
    "complex": [
        {"negatives": 64},
        {"lr": Times(0.4)},
        {"regularisation": Times(3)},
        {"regularisation": Times(0.3)},
        {"temperature": Times(0.4)},
        {"sampler": "mixed"},
        {"reciprocal": True},
        {"init_spread": Times(0.3)},
        {"lr": Times(1.8)},
    ],
}
RATES: list[Values] = [{"lr": Times(0.5)}, {"lr": Times(2)}]


def own_change(model: str, space: str, dim: int) -> Values:
    """Return the last change of a search, which is one that only this model or space can make."""
    if space == "hyperbolic":
        return {"manifold": "product-hyperbolic"} if dim == 16 else {"max_radius": 16.0}
    return {
        "rte-rot": {"stretch_rate": 2.0},
        "rte": {"init_distance": 10.0},
        "complex": {"regulariser": "l2"},
    }[model]


class Trial(NamedTuple):
    """A trained model, with its validation MRR and the radius within which 99% of its points lie."""

    given: Values
    settings: Settings
    evaluator: Evaluator
    mrr: float
    radius: float


def run(graph: PreparedGraph, given: Values) -> Trial:
    """Train in memory, and return the trial. One that diverges has an MRR of zero."""
    settings = resolve_for_data(resolve(given), graph)
    model = build_model(settings)
    shard = allocate(model, graph, settings, SoloGroup())
    initialise(shard, model, graph, settings)
    evaluator = Evaluator(model, shard, graph, settings)
    try:
        deque(Trainer(model, shard, graph, settings, evaluator).train(continued(Progress(), settings)), 0)
        _, mrr = evaluator.validate() or ("", 0.0)
    except DivergedError:
        mrr = 0.0
    is_curved = model.manifold.width > model.manifold.dim
    radius = shard.tables["embedding"][:, 0].quantile(0.99).acosh().item() if is_curved else 0.0
    return Trial(given, settings, evaluator, mrr, radius)


def search(graph: PreparedGraph, start: Values, changes: Sequence[Values], test_triples: int) -> Values:
    """Return the best settings that the changes lead to from `start`, their test MRR, and every trial."""
    best = run(graph, start)
    trials = [({}, best.mrr, best.radius)]
    for change in changes:
        values = {
            name: float(f"{value * getattr(best.settings, name):.3g}") if isinstance(value, Times) else value
            for name, value in change.items()
        }
        trial = run(graph, best.given | values)
        trials.append((values, trial.mrr, trial.radius))
        best = trial if trial.mrr > best.mrr else best
    test = best.evaluator.report(graph.held_out("test"), EvaluationSettings(test_triples=test_triples)) or {}
    return {
        "given": best.given,
        "valid": best.mrr,
        "test": test["mrr"],
        "radius": best.radius,
        "trials": trials,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)

    @cache
    def prepared(name: str) -> PreparedGraph:
        return prepare_data(options.graphs / GRAPHS[name], options.out / name, Settings(threads=1))

    def result(name: str, model: str, space: str, dim: int) -> Values:
        file, last = options.out / f"{name}-{model}-{space}-{dim}.json", own_change(model, space, dim)
        if not file.exists():
            if name == "human-genes":
                start = result("GO", model, space, dim)["given"] | LARGE
                found = search(prepared(name), start, RATES[:1], 1000)
            elif dim == 8:
                usual_rate = resolve_for_data(resolve({"model": model}), prepared(name)).lr  # at D = 32
                start = COMMON | {"model": model, "manifold": space, "dim": dim, "lr": usual_rate}
                found = search(prepared(name), start, [*CHANGES[model], last], 5000)
            else:
                before, tried_again = result(name, model, space, 8)["given"], own_change(model, space, 8)
                start = {key: value for key, value in before.items() if key not in tried_again} | {"dim": dim}
                found = search(prepared(name), start, [*RATES, last], 5000)
            file.write_text(json.dumps(found))
        return json.loads(file.read_text())

    def row(name: str, model: str, space: str) -> list[str]:
        results = [result(name, model, space, dim) for dim in DIMS]
        radius = max(found["radius"] for found in results)
        scores = [f"{found['test']:.3f}".lstrip("0") for found in results]
        return [name, f"`{model}`", space, *scores, f"{radius:.1f}" if radius else ""]

    print_table(
        ["graph", "model", "space", *(f"D = {dim}" for dim in DIMS), "radius"],
        (row(name, model, space) for name in GRAPHS for model in SPACES for space in SPACES[model]),
    )


if __name__ == "__main__":
    main()
