"""Positives a second against DGL-KE and PyTorch-BigGraph, side by side, and the loss on each of our paths.

    python -m benchmarks.peers  # once
    python -m benchmarks.training_speed GRAPH_FOLDER

Use an idle machine: under load the peers slow down far more than we do.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cyclopts

from benchmarks.common import print_table, train_command
from benchmarks.peers import time_dglke, time_pbg


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    dim: int
    negatives: int
    peer_batches: tuple[int, ...]


@dataclass(frozen=True)
class Measurement:
    positives_per_second: float
    loss_by_epoch: list[float] = field(default_factory=list)


Trainer = Callable[[], Measurement]

WORKLOADS = (
    Workload(name="light", dim=32, negatives=1, peer_batches=(4096, 8192, 16384, 34015, 68028)),
    Workload(name="heavy", dim=128, negatives=64, peer_batches=(1024, 2048, 4096, 8192, 16384)),
)
PEERS = {"DGL-KE": time_dglke, "PyTorch-BigGraph": time_pbg}
THREADS = 2
HYPERBOLIC = ("--model=rte", "--manifold=hyperbolic")
SAME_TRAINING = {
    "hyperbolic": (*HYPERBOLIC, f"--threads={THREADS}"),
    "hyperbolic, 1 thread": (*HYPERBOLIC, "--threads=1"),
    "hyperbolic, torch": (*HYPERBOLIC, f"--threads={THREADS}", "--backend=torch"),
}
OURS = SAME_TRAINING | {
    "spherical": ("--model=rte", "--manifold=spherical", f"--threads={THREADS}"),
    "TransE": ("--model=transe", f"--threads={THREADS}"),
}


def train_ours(graph: Path, workload: Workload, epochs: int, options: Iterable[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        summary, metrics = train_command(
            Path(scratch) / "run",
            *(
                f"--data={graph}",
                f"--dim={workload.dim}",
                f"--negatives={workload.negatives}",
                "--loss=logistic",
            ),
            *(f"--epochs={epochs}", "--validate-every=0", "--test-triples=1", *options),
        )
    return Measurement(summary["triples_per_second"], [epoch["loss"] for epoch in metrics])


def peer_at_its_best(name: str, graph: Path, workload: Workload, epochs: int) -> tuple[str, Trainer]:
    time_batch = partial(PEERS[name], graph, workload.dim, workload.negatives, epochs, THREADS)
    rates = {batch: round(time_batch(batch)) for batch in workload.peer_batches}
    print(f"{name}, positives a second by batch size: {rates}", file=sys.stderr)
    best = max(rates, key=rates.__getitem__)
    return f"{name} TransE, batch {best}", lambda: Measurement(time_batch(best))


def measure_in_turn(trainers: dict[str, Trainer], repeats: int) -> dict[str, list[Measurement]]:
    """Taking turns spreads any drift in the machine's speed over all of the trainers."""
    measurements: dict[str, list[Measurement]] = {name: [] for name in trainers}
    for _ in range(repeats):
        for name, train in trainers.items():
            measurements[name].append(measurement := train())
            print(f"{name}: {measurement.positives_per_second:,.0f}", file=sys.stderr)
    return measurements


def print_speeds(measurements: dict[str, list[Measurement]], peers: Iterable[str]) -> None:
    millions = {name: [run.positives_per_second / 1e6 for run in runs] for name, runs in measurements.items()}
    medians = {name: statistics.median(rates) for name, rates in millions.items()}
    rows = (
        [name, f"{medians[name]:.2f}", f"{min(rates):.2f} to {max(rates):.2f}"]
        + [f"{medians[name] / medians[peer]:.2f}" for peer in peers]
        for name, rates in millions.items()
    )
    print_table(["trainer", "M positives/s", "range", *(f"× {peer}" for peer in PEERS)], rows)


def print_losses(measurements: dict[str, list[Measurement]]) -> None:
    by_epoch = zip(*(measurements[name][0].loss_by_epoch for name in SAME_TRAINING), strict=True)
    rows = ([str(epoch), *(f"{loss:.4f}" for loss in losses)] for epoch, losses in enumerate(by_epoch, 1))
    print_table(["loss at epoch", *SAME_TRAINING], rows)


def main(graph: Path, *, epochs: int = 10, repeats: int = 3) -> None:
    """Print Markdown tables of training speed and loss.

    Parameters
    ----------
    graph
        A folder of train, valid and test TSV files, plain or gzipped.
    epochs
        Epochs in each run. The first is not timed.
    repeats
        Runs of each trainer. The table gives their median and range.
    """
    for workload in WORKLOADS:
        peers = dict(peer_at_its_best(name, graph, workload, epochs) for name in PEERS)
        ours = {name: partial(train_ours, graph, workload, epochs, options) for name, options in OURS.items()}
        measurements = measure_in_turn({**peers, **ours}, repeats)
        print(
            f"### {workload.name}: D = {workload.dim}, negatives = {workload.negatives}, {THREADS} threads\n"
        )
        print_speeds(measurements, peers)
        print_losses(measurements)


if __name__ == "__main__":
    cyclopts.run(main)
