"""Measure the time and memory of one Ray job on a large graph, with its data and its run on MinIO.

    python -m benchmarks.large_graph

The job prepares the graph, trains one epoch, saves, and ranks 1,000 test triples among all entities.
It runs at a tenth of the size first. It needs Linux, MinIO (`make setup`), 16 GB of memory and 15 GB of disk.
"""

import re
import tempfile
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import cyclopts
import psutil

from benchmarks.common import print_table, resident_bytes
from dist_rte.checkpoint.run import Run
from dist_rte.data.generate import write_power_law
from dist_rte.storage import Location, in_background
from dist_rte.training.loop.rounds import PHASES
from harness.driver import SAVED
from harness.local_cluster import TRAIN, last_json, local_cluster
from harness.minio import BUCKET, MinioServer, running_minio

WORKERS, TEST_TRIPLES = 4, 1000
_ONE_EPOCH = "--model=rte", "--manifold=hyperbolic", "--epochs=1", "--validate-every=0"


def watch_memory(cluster: psutil.Process, job: "Future[Any]") -> tuple[dict[str, float], float]:
    """Sample memory until the job ends. Return the peak bytes by role, and the seconds spent preparing.

    The roles are worker, driver and prepare. The peak of prepare is that of the sum over its tasks.
    """
    peaks: dict[str, float] = defaultdict(float)
    preparing = []
    while not job.done():
        tasks, sightings = 0, len(preparing)
        for process in cluster.children(recursive=True):
            with suppress(psutil.Error, OSError):
                title, peak = " ".join(process.cmdline()), resident_bytes(process.pid, "VmHWM")
                if title.startswith("ray::Worker"):
                    peaks["worker"] = max(peaks["worker"], peak)
                elif "dist_rte.train" in title:
                    peaks["driver"] = max(peaks["driver"], peak)
                elif title.startswith(("ray::_run_task", "ray::IDLE")):
                    tasks += process.memory_info().rss
                    preparing += [time.monotonic()] * ("_run_task" in title)
        if len(preparing) > sightings:
            peaks["prepare"] = max(peaks["prepare"], tasks)
        time.sleep(0.3)
    return peaks, preparing[-1] - preparing[0]


def measure(home: Path, minio: MinioServer, entities: int, triples: int) -> dict[str, str]:
    """Run the job on a generated graph of this size, and return its figures by row title."""
    data, out = f"s3://{BUCKET}/{entities}/data", f"s3://{BUCKET}/{entities}/run"
    write_power_law(Location.of(data), entities=entities, triples=triples)
    options = f"--data={data}", f"--out={out}", f"--workers={WORKERS}", f"--test-triples={TEST_TRIPLES}"
    with local_cluster(home, WORKERS, minio.environment) as cluster:
        started = time.monotonic()
        job = in_background(lambda: cluster.submit(*TRAIN, *options, *_ONE_EPOCH, "--json"))
        peaks, prepare_seconds = watch_memory(cluster.process, job)
        log, seconds = job.result().stdout, time.monotonic() - started

    summary, checkpoint = last_json(log), Run(Location.of(out)).latest_checkpoint()
    epoch, own_bytes = checkpoint.progress.history[0], sum(file.bytes for file in checkpoint.shards) / WORKERS
    return {
        "entities": f"{summary['entities']:,}",
        "triples": f"{summary['triples']:,}",
        "whole job, s": f"{seconds:.0f}",
        "prepare, s": f"{prepare_seconds:.0f}",
        "epoch, s": f"{epoch['seconds']:.1f}",
        f"of which {', '.join(PHASES)}": ", ".join(f"{epoch[f'{phase}_seconds']:.1f}" for phase in PHASES),
        "epoch, ns a triple": f"{1e9 / summary['triples_per_second']:.0f}",
        "bytes moved a triple": f"{epoch['bytes_moved'] / epoch['triples']:.0f}",
        "checkpoint, s": re.search(SAVED, log)[2],
        "ranking, s": f"{2 * TEST_TRIPLES / summary['test']['queries_per_second']:.0f}",
        "MRR": f"{summary['test']['mrr']:.5f}",
        "a worker's rows and state, GB": f"{own_bytes / 1e9:.2f}",
        **{f"peak of {role}, GB": f"{peaks[role] / 1e9:.2f}" for role in ("worker", "driver", "prepare")},
    }


def main(
    *, entities: int = 20_000_000, triples: int = 100_000_000, divisors: tuple[int, ...] = (10, 1)
) -> None:
    """Print a column for each size."""
    with tempfile.TemporaryDirectory() as scratch, running_minio(Path(scratch)) as minio:
        columns = [measure(Path(scratch), minio, entities // each, triples // each) for each in divisors]
    header = ["", *(f"size ÷ {each}" for each in divisors)]
    print_table(header, ([name, *(column[name] for column in columns)] for name in columns[0]))


if __name__ == "__main__":
    cyclopts.run(main)
