"""Seeded faults at random moments, against real Ray nodes and a real MinIO server.

    python -m benchmarks.fault_campaign

It fails unless every run finishes, loses no committed checkpoint, and ends with the embeddings of an
undisturbed run. The seed fixes the order of the faults, their victims and their delays.
"""

import statistics
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random

import cyclopts

from benchmarks.common import print_table
from harness import DIST_RTE
from harness.faults.campaign import NODES, Recovery, equals_an_undisturbed_run, settings_for, under_faults
from harness.faults.kinds import ON_DISK, ON_MINIO
from harness.faults.trial import FaultSetup
from harness.minio import BUCKET, running_minio
from harness.processes import run
from harness.ray_nodes import ray_nodes

MRR_TOLERANCE = 0.02


def shuffled_faults(kinds: list[str], count: int, random: Random) -> list[str]:
    """Return `count` kinds of fault in random order, with each kind about equally often."""
    return random.sample(list(islice(cycle(kinds), count)), count)


def rows_by_kind(recoveries: list[Recovery]) -> Iterator[list[str]]:
    """Yield a table row for each kind of fault, with its counts and recovery times."""
    for kind in ON_MINIO:
        if some := [each for each in recoveries if each.kind == kind]:
            on_minio, seconds = sum("://" in each.run for each in some), [each.seconds for each in some]
            counts = len(some) - on_minio, on_minio, sum(each.during_a_write for each in some)
            yield [kind, *map(str, counts), f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"]


def mrr_after(stage: FaultSetup, out: str, worker_counts: list[int], epochs: int) -> float:
    """Return the test MRR of a run that trains an equal share of its epochs on each number of workers."""
    for share, workers in enumerate(worker_counts, 1):
        with stage.train(out, workers=workers, epochs=epochs * share // len(worker_counts)) as driver:
            summary = driver.summary()
    return summary["test"]["mrr"]


def main(*, faults: int = 100, epochs: int = 300, stall_seconds: float = 3, seed: int = 0) -> None:
    """Run the campaign, and print the time from each kind of fault to the next checkpoint.

    Args:
        epochs: The length of the run that changes its number of workers.
    """
    random, on_disk = Random(seed), faults * 2 // 5
    plans = (
        shuffled_faults(list(ON_DISK), on_disk, random),
        shuffled_faults(list(ON_MINIO), faults - on_disk, random),
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        running_minio(Path(folder, "minio")) as minio,
        ray_nodes(NODES) as cluster,
    ):
        run(*DIST_RTE, "generate", "--out", data := Path(folder, "family"))
        stage = FaultSetup(cluster, minio, data, settings_for(stall_seconds))
        recoveries = []
        for out, kinds in zip((f"{folder}/run", f"s3://{BUCKET}/run"), plans, strict=True):
            recoveries += under_faults(stage, out, kinds, random)
            assert equals_an_undisturbed_run(stage, out), f"{out} differs from an undisturbed run"
        print(f"{faults} faults in two runs, which both ended with an undisturbed run's parameters.\n")
        header = ["fault", "on disk", "on MinIO", "during a write", "median seconds to recover", "longest"]
        print_table(header, rows_by_kind(recoveries))
        mrr = mrr_after(stage, f"{folder}/steady", [2], epochs)
        resharded = mrr_after(stage, f"{folder}/resharded", [2, 3, 1], epochs)
    print(f"MRR: {mrr:.4f} on 2 workers, and {resharded:.4f} on 2, then 3, then 1.")
    assert resharded >= (1 - MRR_TOLERANCE) * mrr


if __name__ == "__main__":
    cyclopts.run(main)
