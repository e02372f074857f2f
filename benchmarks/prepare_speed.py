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

from benchmarks.common import print_table, write_tsv_graph
from benchmarks.peers import time_dglke_import
from dist_rte.data.prepare import DEFAULT_MEMORY_MB, prepare
from dist_rte.executor import LocalExecutor
from dist_rte.storage import Location


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def time_prepare(folder: Path, memory_mb: int) -> Measurement:
    """Return the time and peak memory of preparing the graph in `folder`, with kernels already compiled."""
    with tempfile.TemporaryDirectory() as scratch:
        out, executor = Location.of(scratch), LocalExecutor()
        prepare(None, out / "kernels-compiled", executor)
        started, cpu_started = time.perf_counter(), time.process_time()
        prepare(Location.of(folder), out / "timed", executor, memory_mb=memory_mb)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return Measurement(seconds, cpu_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(
    *,
    triples: int = 10_000_000,
    entities: int = 2_000_000,
    memory_mb: int = DEFAULT_MEMORY_MB,
    repeats: int = 3,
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
    table = ([name, f"{rate:,.0f}", f"{rate / peer_rate:.1f}×"] for name, rate in rates.items())
    print_table(["", "triples a second", "against DGL-KE"], table)


if __name__ == "__main__":
    cyclopts.run(main)
