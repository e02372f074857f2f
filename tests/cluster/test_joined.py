import os
import sys
from pathlib import Path

import pytest

from dist_rte.storage import Location
from harness.digest import parameters_digest
from harness.driver import DriverProcess
from harness.processes import run, wait_until
from tests.checkpoint.runs import TINY, run_at, trained
from tests.data.graphs import contents

ROOM_FOR_ONE_ON_A_NODE = """
import ray
from dist_rte.cluster.selection import open_cluster
from dist_rte.jobs.supervision import Supervisor
from dist_rte.settings import ResourceSettings
from dist_rte.system import InsufficientMemoryError

def job(group, channel):
    nodes = set(group.all_gather(ray.get_runtime_context().get_node_id()))
    if len(nodes) < group.size:
        raise InsufficientMemoryError("the job cannot fit")
    return len(nodes)

settings = ResourceSettings(workers=2)
with open_cluster(settings) as cluster:
    nodes = cluster.run(job, int, settings, Supervisor(retries=0).channel)
print(nodes)
"""

ALL_CPUS_TAKEN = """
import ray, threading, time
from dist_rte.cluster.joined import JoinedCluster
from dist_rte.errors import InputError
from dist_rte.settings import ResourceSettings

ray.init()
taken = ray.util.placement_group([{"CPU": 1}] * 2)
while not taken.wait(1) or ray.available_resources().get("CPU"):
    time.sleep(0.1)
try:
    JoinedCluster(ResourceSettings(stall_seconds=1)).on_each_machine(int)
except InputError as error:
    print(error)
threading.Timer(1, ray.util.remove_placement_group, [taken]).start()
JoinedCluster(ResourceSettings()).on_each_machine(int)
print("checked")
"""


def test_a_graph_goes_from_minio_to_minio_on_several_nodes(cluster, minio, s3_url, data, out):
    (Location.of(s3_url) / "graph.tsv").write(data.read_bytes())
    job, logs = cluster.job_environment, []

    def finish(driver):
        summary = driver.summary()
        logs.append(driver.log)
        assert sorted(path.name for path in driver.folder.iterdir()) == ["log", "out"]
        return summary

    with DriverProcess(
        "prepare", data=f"{s3_url}/graph.tsv", out=f"{s3_url}/ready", environment=job
    ) as driver:
        counts = finish(driver)
    with DriverProcess(
        "train", data=f"{s3_url}/ready", out=f"{s3_url}/run", environment=job, **TINY
    ) as driver:
        wait_until(lambda: len(cluster.busy_nodes()) == 2 or driver.process.poll() is not None, "workers")
        assert len(cluster.busy_nodes()) == 2
        summary = finish(driver)
    with DriverProcess("evaluate", f"{s3_url}/run", environment=job) as driver:
        assert finish(driver)["mean_rank"] == summary["test"]["mean_rank"]

    assert trained(data, out, workers=2)["triples"] == summary["triples"] == counts["triples"]
    assert parameters_digest(run_at(f"{s3_url}/run")) == parameters_digest(run_at(out))
    on_nodes = contents(Path(cluster.scratch))
    assert not {".parquet", ".safetensors"} & {path.suffix for path in on_nodes}
    stored = [
        file.read() for file, it in Location.of(f"{s3_url}/**").matches().items() if it["type"] == "file"
    ]
    secret = minio.environment["AWS_SECRET_ACCESS_KEY"].encode()
    assert len(stored) > 20
    assert not [name for name, content in on_nodes.items() if secret in content]
    assert not any(secret in content for content in [*stored, *map(str.encode, logs)])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"workers": 3}, "3 workers need 1 CPU each, and it has 2 CPU"),
        ({"workers": 1, "threads": 2}, "need 2 CPU each"),
        ({"device": "cuda"}, "and 0 GPU"),
    ],
)
def test_a_cluster_that_is_too_small_says_what_is_missing(cluster, data, out, asked, message):
    trained(data, out)  # so that no time goes on preparing
    settings = TINY | asked | {"stall_seconds": 2}
    with DriverProcess(
        "train", data=data, out=out, environment=cluster.job_environment, **settings
    ) as driver:
        assert driver.exit_status() == 2
        assert message in driver.log.splitlines()[-1]
        assert "Traceback" not in driver.log


def test_output_that_workers_cannot_see_is_refused_before_training(cluster, data):
    with DriverProcess("train", data=data, out="memory://run", environment=cluster.job_environment) as driver:
        assert driver.exit_status() == 2
        assert "does not see memory://run" in driver.log
        assert "epoch" not in driver.log


def test_a_job_waits_for_a_cpu_of_a_busy_cluster_but_not_for_ever(cluster):
    job = run(sys.executable, "-c", ALL_CPUS_TAKEN, environment=os.environ | cluster.job_environment)
    assert job.stdout.splitlines()[-2:] == ["the cluster has had no free CPU for 1 seconds", "checked"]


def test_workers_that_do_not_fit_on_one_node_are_spread(cluster):
    cluster.resize(0)
    cluster.resize(2, cpus=2)
    try:
        job = run(
            sys.executable, "-c", ROOM_FOR_ONE_ON_A_NODE, environment=os.environ | cluster.job_environment
        )
    finally:
        cluster.resize(0)
    assert job.stdout == "2\n"
    assert "spread over more" in job.stderr
