"""The time that each model takes to rank and to search among many entities.

    python -m benchmarks.ranking_speed [--entities 1000000] [--models transh se] [--folder KEPT]

The graph is generated, and each model is trained for one cheap epoch.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import cyclopts

import dist_rte
from benchmarks.common import print_table
from dist_rte.api.model import Embedding
from dist_rte.data.generate import write_power_law
from dist_rte.jobs.preparation import prepare_data
from dist_rte.models import MODELS
from dist_rte.settings import Settings
from dist_rte.storage import Location

_ONE_CHEAP_EPOCH = {"epochs": 1, "negatives": 2, "validate_every": 0, "test_triples": 1}


def trained(folder: Path, entities: int, model: str) -> Embedding:
    """Return the model trained for one epoch on a generated graph, reusing a run that `folder` has."""
    raw, prepared, run = (folder / name for name in ("raw", "prepared", model))
    if not raw.exists():
        write_power_law(Location.of(raw), entities=entities, triples=entities)
        prepare_data(raw, prepared, Settings())
    return (
        dist_rte.load(run) if run.exists() else dist_rte.fit(prepared, run, model=model, **_ONE_CHEAP_EPOCH)
    )


def timed(action: Callable[[], Any]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return f"{time.perf_counter() - wall:.3g} ({time.process_time() - cpu:.3g})"


def time_each(model: Embedding, triples: int) -> list[str]:
    """Return table cells with the time of `evaluate`, and of `predict` and `neighbors` singly and batched.

    Untimed calls come first, to load the kernels and check the run's files.
    """
    heads, relations, tails = model.graph.held_out("test").triples[:triples].T
    heads, tails, relations = *map(model.graph.entity_names, (heads, tails)), model.relations.take(relations)
    model.evaluate(test_triples=1)
    model.predict(tail=tails[:1], relation=relations[:1])
    calls = [
        partial(model.evaluate, test_triples=triples),
        partial(model.predict, tail=tails[:1], relation=relations[:1]),
        partial(model.predict, tail=tails, relation=relations),
        partial(model.neighbors, heads[:1]),
        partial(model.neighbors, heads),
    ]
    return list(map(timed, calls))


def main(
    *,
    entities: int = 1_000_000,
    triples: int = 200,
    models: Annotated[tuple[str, ...], cyclopts.Parameter(consume_multiple=True)] = tuple(MODELS),
    folder: Path | None = None,
) -> None:
    """Print a Markdown table of wall seconds, with CPU seconds in brackets.

    Args:
        triples: How many to evaluate, and the number of queries in a batch.
        folder: Where to keep the graph and the runs, or to find them again. By default a temporary folder.
    """
    with tempfile.TemporaryDirectory() as scratch:
        find = partial(trained, folder or Path(scratch), entities)
        print_table(
            ["model", "evaluate", "predict a head", "a batch", "neighbors", "a batch"],
            ([name, *time_each(find(name), triples)] for name in models),
        )


if __name__ == "__main__":
    cyclopts.run(main)
