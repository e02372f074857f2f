"""Triples a second at which `prepare` reads TSV, against DGL-KE's import of the same files.

    python -m benchmarks.peers  # once
    python -m benchmarks.prepare_speed

DGL-KE only turns names into ids, in memory and on one core. `prepare` also drops repeats, buckets the
triples and writes them to disk, on every core, so its rate per CPU second is shown too. Use an idle machine.
"""

import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import cyclopts
from pyarrow import csv

from benchmarks.peers import time_dglke_import
from dist_rte.data.generate import write_power_law
from dist_rte.data.prepare import prepare, prepare_family
from dist_rte.data.reading import read_triples
from dist_rte.executor import LocalExecutor
from dist_rte.storage import Location

HELD_OUT_TRIPLES = 5_000
PLAIN_TSV = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def write_tsv_graph(folder: Path, entities: int, triples: int) -> int:
    sizes = {"train": triples, "valid": HELD_OUT_TRIPLES, "test": HELD_OUT_TRIPLES}
    for seed, (split, size) in enumerate(sizes.items()):
        parts = Location.of(folder / "parts")
        write_power_law(parts, entities=entities, triples=size, seed=seed)
        with (folder / f"{split}.tsv").open("wb") as file:
            for table in read_triples(parts):
                csv.write_csv(table, file, PLAIN_TSV)
        parts.remove()
    return sum(sizes.values())


def time_prepare(folder: Path, memory_mb: int) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        out, executor = Location.of(scratch), LocalExecutor()
        prepare_family(out / "kernels-compiled", executor)
        started, cpu_started = time.perf_counter(), time.process_time()
        prepare(Location.of(folder), out / "timed", executor, memory_mb=memory_mb)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return Measurement(seconds, cpu_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(
    *, triples: int = 10_000_000, entities: int = 2_000_000, memory_mb: int = 2048, repeats: int = 3
) -> None:
    """Print the medians of `repeats` alternating runs, each in a fresh process."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_process,
    ):
        folder = Path(scratch)
        rows = fresh_process.submit(write_tsv_graph, folder, entities, triples).result()
        runs, peer_rates = [], []
        for _ in range(repeats):
            runs.append(fresh_process.submit(time_prepare, folder, memory_mb).result())
            peer_rates.append(time_dglke_import(folder))
    ours = Measurement(*map(statistics.median, zip(*runs, strict=True)))
    peer_rate = statistics.median(peer_rates)
    rates = {
        "DGL-KE's import": peer_rate,
        f"prepare, {LocalExecutor().slots} threads": rows / ours.seconds,
        "prepare, per CPU second": rows / ours.cpu_seconds,
    }
    print(f"{rows:,} triples among {entities:,} entities. prepare peaked at {ours.peak_mb:,.0f} MB.\n")
    print("| | triples a second | against DGL-KE |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / peer_rate:.1f}× |")


if __name__ == "__main__":
    cyclopts.run(main)
