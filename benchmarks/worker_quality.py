"""Full filtered MRR with several workers, as a share of one worker's after the same epochs.

    python -m benchmarks.worker_quality FOLDER_OF_GRAPHS

Workers are threads here, which gives the same bits as Ray actors do.
"""

import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cyclopts

from benchmarks.common import print_table
from dist_rte.api.model import Embedding
from dist_rte.executor import usable_cores
from dist_rte.jobs.training import train
from harness.threads import Threads

MODELS = {
    "the default": {},
    "the default, hyperbolic": {"manifold": "hyperbolic"},
    "TransE": {"model": "transe", "epochs": 20},
    "rte on (H⁴)⁸": {"model": "rte", "manifold": "product-hyperbolic", "epochs": 20},
}
WORKERS = (1, 2, 4, 8)


def mrr(graph: Path, split: str, settings: dict[str, Any]) -> float:
    """Train with these settings, and return the filtered MRR on all of `split`."""
    with tempfile.TemporaryDirectory() as out:
        run, _ = train(
            graph, out, {"threads": 1, "validate_every": 0, "test_triples": 1, **settings}, cluster=Threads()
        )
        return Embedding(run).evaluate(split=split, threads=1)["mrr"]


def main(
    folder: Path,
    *,
    graphs: tuple[str, ...] = ("fb15k-237", "wn18rr"),
    partitioning: str = "stratified",
    split: str = "test",
    models: tuple[str, ...] = tuple(MODELS),
    seeds: int = 3,
) -> None:
    """Print the mean over the seeds. To choose between schedules, compare them on `--split valid`."""

    def rows(pool: ProcessPoolExecutor) -> Iterator[list[str]]:
        common = {"partitioning": partitioning}
        runs = {
            (graph, model, workers): [
                pool.submit(
                    mrr, folder / graph, split, {**MODELS[model], **common, "workers": workers, "seed": seed}
                )
                for seed in range(seeds)
            ]
            for graph, model, workers in product(graphs, models, WORKERS)
        }
        for graph, model in product(graphs, models):
            one, *several = (
                statistics.mean(run.result() for run in runs[graph, model, count]) for count in WORKERS
            )
            yield [graph, model, f"{one:.4f}", *(f"{value:.4f} ({value / one:.1%})" for value in several)]

    with ProcessPoolExecutor(usable_cores(), mp_context=get_context("spawn")) as pool:
        print_table(
            ["graph", "model", "1 worker", *(f"{count} workers" for count in WORKERS[1:])], rows(pool)
        )


if __name__ == "__main__":
    cyclopts.run(main)
