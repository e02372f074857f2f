"""Compare the memory that a job's plan expects with the measured peak of each of its workers.

python -m benchmarks.memory
"""

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import print_table, resident_bytes
from dist_rte.checkpoint.run import Run
from dist_rte.data.generate import write_power_law
from dist_rte.jobs.preparation import prepare_data
from dist_rte.settings import Settings
from dist_rte.storage import Location
from dist_rte.training.memory import WorkerMemory
from harness.driver import DriverProcess
from harness.ray_nodes import workers_under

_ENTITIES = _TRIPLES = 2_000_000
_JOBS: list[dict[str, Any]] = [
    {"dim": 8, "workers": 1},
    {"dim": 256, "workers": 1},
    {"dim": 128, "workers": 1, "model": "rte", "optimizer": "adam"},
    {"dim": 256, "workers": 2},
]


def peak_of_a_worker(data: Path, out: Path, settings: dict[str, Any]) -> int:
    """Train for one epoch, and return the most memory that any worker held beyond mapped files."""
    peak, briefly = 0, {"epochs": 1, "threads": 1, "test_triples": 20, "validate_every": 0}
    with DriverProcess("train", data=data, out=out, **briefly, **settings) as driver:
        while driver.process.poll() is None:
            with suppress(OSError, psutil.NoSuchProcess):
                workers = workers_under(driver.process) if settings["workers"] > 1 else [driver.process]
                peak = max([peak, *(resident_bytes(worker.pid, "RssAnon") for worker in workers)])
            time.sleep(0.05)
        driver.summary()
    return peak


def compare(data: Path, settings: dict[str, Any]) -> list[str]:
    """Return a job's row of the table: its flags, and the least, expected and measured memory."""
    with tempfile.TemporaryDirectory() as scratch:
        measured = peak_of_a_worker(data, Path(scratch), settings)
        run = Run(Location.of(scratch))
        planned = WorkerMemory(run.graph(), run.settings(), settings["workers"]).of(0)
    flags = " ".join(f"--{name} {value}" for name, value in settings.items())
    return [f"`{flags}`", *(f"{count / 1e9:.2f}" for count in (*planned, measured))]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        triples, data = Path(scratch, "triples"), Path(scratch, "prepared")
        write_power_law(Location.of(triples), entities=_ENTITIES, triples=_TRIPLES, relations=50, seed=0)
        prepare_data(triples, data, Settings())
        print_table(
            ["job", "least, GB", "expected, GB", "measured, GB"], (compare(data, job) for job in _JOBS)
        )


if __name__ == "__main__":
    main()
