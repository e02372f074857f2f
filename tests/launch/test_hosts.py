"""`ray job submit` across hosts that share no folder, with the data and the run in MinIO."""

import re
import sys

import pytest

from harness.digest import parameters_digest
from harness.local_cluster import last_json
from harness.minio import BUCKET
from harness.processes import find_program, wait_until
from harness.ray_hosts import ray_hosts
from tests.checkpoint.runs import TINY, run_at, trained, write_graph

DATA, RUN = f"s3://{BUCKET}/graph.tsv", f"s3://{BUCKET}/run"
SETTINGS = TINY | {"workers": 2, "epochs": 30, "checkpoint_every_epochs": 2, "stall_seconds": 15}
UPLOAD = f"""
import sys
from dist_rte.storage import Location
Location({DATA!r}).write(Location(sys.argv[1]).read())
"""
DIGEST = f"""
from dist_rte.checkpoint.run import Run
from dist_rte.storage import Location
from harness.digest import parameters_digest
print(parameters_digest(Run(Location({RUN!r}))))
"""


@pytest.fixture(scope="module")
def hosts(namespaces):
    if not find_program("minio"):
        pytest.skip("MinIO is not installed: run `make setup`")
    with ray_hosts(workers=2) as cluster:
        yield cluster


def wait_for(pattern, log):
    def look():
        found = re.search(pattern, text := log.read_text())
        assert found or not re.search(r"Job '\S+' (failed|succeeded)", text), text
        return found

    return wait_until(look, pattern)


def test_a_job_outlasts_a_cut_link_and_ends_with_the_undisturbed_parameters(hosts, tmp_path):
    data = write_graph(tmp_path)
    hosts.store.run(sys.executable, "-c", UPLOAD, data)
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items())
    log = hosts.submit("--data", DATA, "--out", RUN, "--json", *flags)

    wait_for("Saved checkpoint", log)
    hosts.network.cut_between(*hosts.workers)
    wait_for("Trying again .* link between two of them may be cut", log)
    hosts.network.mend()
    wait_for("succeeded", log)

    assert "Loaded checkpoint" in log.read_text()
    assert last_json(log.read_text())["epochs"] == SETTINGS["epochs"]
    trained(data, tmp_path / "run", **SETTINGS | {"checkpoint_every_epochs": None})
    digest = hosts.store.run(sys.executable, "-c", DIGEST).stdout
    assert digest.strip() == parameters_digest(run_at(tmp_path / "run"))


def test_a_folder_of_the_head_is_refused_as_output(hosts):
    refused = hosts.store.run(*hosts.submission("--out", hosts.network.home / "run"), check=False).stdout
    assert re.search(r"machine worker-\d does not see", refused)
    assert "exit code 2" in refused
