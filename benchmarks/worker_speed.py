"""The heavy workload on a large graph: two Ray workers against one, and against PyTorch-BigGraph.

    python -m benchmarks.peers  # once
    python -m benchmarks.worker_speed

Every worker has one thread. Use an idle machine.
"""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import cyclopts

from benchmarks.common import on_one_core, print_table, train_command, write_tsv_graph
from benchmarks.peers import time_pbg
from benchmarks.workloads import HEAVY
from dist_rte.jobs.preparation import prepare_data
from dist_rte.settings import Settings
from dist_rte.training.loop.rounds import PHASES

PBG_BATCH = 4096
_OPTIONS = (
    *("--model=rte", "--manifold=hyperbolic", f"--dim={HEAVY.dim}", f"--negatives={HEAVY.negatives}"),
    *("--loss=logistic", "--validate-every=0", "--test-triples=1", "--threads=1"),
)


def timed_epochs(data: Path, workers: int, epochs: int) -> list[dict[str, Any]]:
    """Train on this many workers, and return the metrics of every epoch but the first."""
    with tempfile.TemporaryDirectory() as scratch:
        options = f"--data={data}", f"--epochs={epochs}", f"--workers={workers}"
        return train_command(Path(scratch) / "run", *options, *_OPTIONS)[1][1:]


def print_speeds(runs: dict[str, list[dict[str, Any]]]) -> float:
    """Print each run's speed and time by phase, and return the positives a second of two workers."""

    def mean(workers: str, name: str) -> float:
        return statistics.mean(epoch[name] for epoch in runs[workers])

    rates = {workers: mean(workers, "triples") / mean(workers, "seconds") for workers in runs}
    rows = [
        [workers, f"{rate / 1e6:.2f}", f"{rate / rates['1']:.2f}"]
        + [f"{mean(workers, f'{phase}_seconds'):.2f}" for phase in PHASES]
        + [f"{mean(workers, 'bytes_moved') / 1e6:,.0f}"]
        for workers, rate in rates.items()
    ]
    print_table(["workers", "M positives/s", "× one worker", *PHASES, "MB moved"], rows)
    return rates["2"]


def main(*, entities: int = 1_000_000, triples: int = 10_000_000, epochs: int = 8, peer: bool = True) -> None:
    """Print positives a second, and the mean seconds of an epoch by phase. The first epoch is not timed."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tsv_graph(folder / "tsv", entities, triples)
        graph = prepare_data(folder / "tsv", folder / "prepared", Settings())
        runs = {"1": timed_epochs(folder / "prepared", 1, epochs)}
        with on_one_core():
            runs["1, on one core"] = timed_epochs(folder / "prepared", 1, epochs)
        runs["2"] = timed_epochs(folder / "prepared", 2, epochs)
        print(f"{graph.entities:,} entities, {graph.triples:,} triples\n")
        rate = print_speeds(runs)
        if peer:
            peer_rate = time_pbg(folder / "tsv", HEAVY.dim, HEAVY.negatives, 2, 2, PBG_BATCH)
            print(f"PyTorch-BigGraph on 2 workers: {peer_rate / 1e6:.2f} M/s; ours {rate / peer_rate:.1f}×")


if __name__ == "__main__":
    cyclopts.run(main)
