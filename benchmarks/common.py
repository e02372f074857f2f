"""Helpers for all benchmarks: running and measuring commands, writing graphs, and printing tables."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow import csv

from dist_rte.data.generate import write_power_law
from dist_rte.data.reading import read_triples
from dist_rte.storage import Location
from harness import DIST_RTE

_PLAIN_TSV = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


class Cost(NamedTuple):
    """The time and peak resident memory of a command. Unmapped memory leaves out memory-mapped files."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    peak_unmapped_bytes: int


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def resident_bytes(pid: int, field: str) -> int:
    """Return a memory figure from /proc/PID/status, such as VmHWM, or 0 if the process has ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def cost_of_command(*arguments: object, may_refuse_with: str | None = None) -> Cost:
    """Run `dist-rte` with these arguments, and return its time and peak memory.

    A failure ends the benchmark, unless its message contains `may_refuse_with`. Memory is sampled, because a
    child's `ru_maxrss` starts from its parent's peak.
    """
    command, peaks = [*DIST_RTE, *map(str, arguments)], dict.fromkeys(("VmHWM", "RssAnon"), 0)
    started, cpu_before = time.perf_counter(), children_cpu_seconds()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peaks = {field: max(peak, resident_bytes(process.pid, field)) for field, peak in peaks.items()}
            time.sleep(0.01)
        cost = Cost(time.perf_counter() - started, children_cpu_seconds() - cpu_before, *peaks.values())
        log.seek(0)
        messages = log.read()
    if process.returncode and not (may_refuse_with and may_refuse_with in messages):
        sys.exit(messages)
    return cost


def train_command(run: Path, *options: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Run the train command in a new process, and return its JSON summary and each epoch's metrics."""
    command = [sys.executable, "-m", "dist_rte.train", f"--out={run}", "--json", *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(finished.stderr)
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return json.loads(finished.stdout), epochs


def write_tsv_graph(
    folder: Path, entities: int, triples: int, relations: int = 50, held_out: int = 5_000
) -> int:
    """Write a power-law graph as the train, valid and test TSV files that peers read. Return its rows."""
    sizes = {"train": triples, "valid": held_out, "test": held_out}
    for seed, (split, size) in enumerate(sizes.items()):
        parts = Location.of(folder / "parts")
        write_power_law(parts, entities=entities, triples=size, relations=relations, seed=seed)
        with (folder / f"{split}.tsv").open("wb") as file:
            for table in read_triples(parts):
                csv.write_csv(table, file, _PLAIN_TSV)
        parts.remove()
    return sum(sizes.values())


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Print a Markdown table, flushing each row as soon as it is computed."""
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for cells in rows:
        print("|", " | ".join(cells), "|", flush=True)
    print()


@contextmanager
def on_one_core() -> Iterator[None]:
    """Restrict this process and its children to one core.

    A single worker or thread otherwise reads and plans on an idle core, which flatters it beside two.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
