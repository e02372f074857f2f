import os
import statistics
import tempfile
from pathlib import Path
from random import Random

import cyclopts

from benchmarks.fault_campaign import campaign
from benchmarks.fault_campaign.faults import ON_DISK, ON_MINIO
from benchmarks.fault_campaign.trial import Stage
from tests.fixtures.minio import BUCKET, MinioServer
from tests.fixtures.ray_nodes import ray_nodes

MRR_TOLERANCE = 0.02


def print_recoveries(recoveries: list[campaign.Recovery]) -> None:
    runs = len({each.run for each in recoveries})
    print(
        f"{len(recoveries)} faults in {runs} runs, which all ended with the undisturbed run's parameters.\n"
    )
    print("| fault | on disk | on MinIO | during a write | median seconds to recover | longest |")
    print("|---|---|---|---|---|---|")
    for kind in ON_MINIO:
        if some := [each for each in recoveries if each.kind == kind]:
            on_minio, seconds = sum("://" in each.run for each in some), [each.seconds for each in some]
            counts = f"{len(some) - on_minio} | {on_minio} | {sum(each.during_a_write for each in some)}"
            print(f"| {kind} | {counts} | {statistics.median(seconds):.1f} | {max(seconds):.1f} |")


def main(*, faults: int = 100, epochs: int = 300, stall_seconds: float = 3, seed: int = 0) -> None:
    """Run the campaign, and print the time from each kind of fault to the next checkpoint."""
    random, on_disk = Random(seed), faults * 2 // 5
    with tempfile.TemporaryDirectory() as folder:
        minio = MinioServer(Path(folder, "minio"))
        os.environ.update(minio.environment)
        minio.start()
        try:
            with ray_nodes(campaign.NODES) as cluster:
                stage = Stage(cluster, minio, campaign.settings_for(epochs, stall_seconds))
                digest, mrr = campaign.undisturbed(stage, folder)
                plans = {
                    folder: campaign.dealt(list(ON_DISK), on_disk, random),
                    f"s3://{BUCKET}": campaign.dealt(list(ON_MINIO), faults - on_disk, random),
                }
                recoveries = [
                    recovery
                    for place, kinds in plans.items()
                    for recovery in campaign.under_faults(stage, place, kinds, digest, random)
                ]
                print_recoveries(recoveries)
                resharded = campaign.mrr_across_worker_counts(stage, folder)
        finally:
            minio.stop()
    print(f"\nMRR: {mrr:.4f} undisturbed, and {resharded:.4f} on 2, then 3, then 1 workers.")
    assert resharded >= (1 - MRR_TOLERANCE) * mrr


cyclopts.run(main)
