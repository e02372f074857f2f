import os
import sys
from random import Random

import psutil
import pytest

from dist_rte.inference.status import status
from harness.driver import SAVED, DriverProcess
from harness.faults import campaign
from harness.faults.kinds import ON_MINIO
from harness.faults.trial import FaultSetup
from harness.processes import run, wait_until
from tests.checkpoint.runs import TINY, run_at

ENDLESS = TINY | {"workers": 2, "epochs": 10**6, "checkpoint_every_epochs": 2, "stall_seconds": 5}

SLOW_ROUND = """
import time
from dist_rte.jobs.supervision import Supervisor
from dist_rte.cluster.selection import open_cluster
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import Advanced

def job(group, channel):
    channel.emit(Advanced(1))  # which ends the allowance for starting
    deadline = time.monotonic() + 12 * group.rank
    while time.monotonic() < deadline:
        pass
    return group.all_gather(group.rank)

settings = ResourceSettings(workers=2, stall_seconds=5)
with open_cluster(settings) as cluster:
    ranks = cluster.run(job, int, settings, Supervisor(retries=0).channel)
print(ranks)
"""

LISTENER_THAT_RAISES = """
import threading
from contextlib import suppress
from dist_rte.cluster.selection import open_cluster
from dist_rte.errors import StoppedError
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import DriverChannel

def job(group, channel):
    channel.log("saved")
    channel.log("ended")
    threading.Event().wait()

def listen(note):
    heard.append(note.text)
    if note.text == "ended":
        raise StoppedError

heard, settings = [], ResourceSettings(workers=1)
with open_cluster(settings) as cluster, suppress(StoppedError):
    cluster.run(job, int, settings, DriverChannel(listen, threading.Event()))
print(heard)
"""

IMPATIENT = """
import os, signal, sys, threading, time
from pathlib import Path
from dist_rte.cluster import activity
from dist_rte.cluster.selection import open_cluster
from dist_rte.errors import TransientError
from dist_rte.jobs.supervision import Supervisor
from dist_rte.settings import ResourceSettings

activity._LEAST_IDLE_SECONDS = 0
settings = ResourceSettings(workers=2, stall_seconds=5)

def barely_compute(seconds):
    '''As on a machine so busy that a process gets a twentieth of a core.'''
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass
        time.sleep(0.1)
"""

STUCK_ROUND = """
def job(group, channel):
    if group.rank:
        barely_compute(14)
    channel.log(str(group.all_gather("slow")))
    if group.rank:
        threading.Event().wait()
    group.all_gather("stuck")

heard = []
with open_cluster(settings) as cluster:
    try:
        cluster.run(job, int, settings, Supervisor(0, lambda note: heard.append(note.text)).channel)
    except TransientError as error:
        heard.append(error)
print(*heard, sep="; ")
"""

TROUBLED_TASKS = """
def task(file):
    is_first_try = not file.exists()
    with file.open("a") as tries:
        print(os.getpid(), file=tries)
    if file.name == "slow":
        barely_compute(14)
    elif is_first_try and file.name == "stuck":
        threading.Event().wait()
    elif is_first_try:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGSTOP if file.name == "frozen" else signal.SIGKILL)
    return file.name

with open_cluster(settings) as cluster:
    names = list(cluster.executor.map(task, sorted(Path(sys.argv[1]) / name for name in sys.argv[2:])))
print(*names)
"""


@pytest.fixture
def start(cluster, data, out):
    return lambda **changes: DriverProcess(
        "train", data=data, out=out, environment=cluster.job_environment, **ENDLESS | changes
    )


def test_a_short_campaign_ends_with_the_undisturbed_parameters(cluster, minio, s3_url, data):
    cluster.resize(campaign.NODES)
    stage = FaultSetup(
        cluster, minio, data, TINY | campaign.settings_for(stall_seconds=5) | {"model": "rte-rot"}
    )
    recoveries = campaign.under_faults(stage, s3_url, list(ON_MINIO), Random(0))
    assert [each.kind for each in recoveries] == list(ON_MINIO)
    assert campaign.equals_an_undisturbed_run(stage, s3_url)


def printed_by(program, cluster, *arguments):
    return run(
        sys.executable, "-c", program, *arguments, environment=os.environ | cluster.job_environment
    ).stdout


def test_a_worker_that_answers_but_never_ends_its_round_is_noticed_and_a_starved_one_is_not(cluster):
    printed = printed_by(IMPATIENT + STUCK_ROUND, cluster)
    assert printed == "['slow', 'slow']; worker 1 has done nothing for 10 seconds\n"


def test_a_frozen_stuck_or_killed_task_runs_again_and_a_starved_one_does_not(cluster, tmp_path):
    tries = {"frozen": 2, "killed": 2, "slow": 1, "stuck": 2}
    assert printed_by(IMPATIENT + TROUBLED_TASKS, cluster, tmp_path, *tries).split() == list(tries)
    assert {name: len((tmp_path / name).read_text().split()) for name in tries} == tries
    frozen = int((tmp_path / "frozen").read_text().split()[0])
    wait_until(lambda: not psutil.pid_exists(frozen), "the frozen task's process to be ended")


def test_a_slow_round_is_not_taken_for_a_frozen_worker(cluster):
    assert printed_by(SLOW_ROUND, cluster) == "[0, 1]\n"


def test_no_event_is_heard_twice_when_a_listener_ends_the_job(cluster):
    assert printed_by(LISTENER_THAT_RAISES, cluster) == "['saved', 'ended']\n"


def test_a_job_goes_on_with_fewer_workers_and_saves_when_a_node_drains(cluster, start, out):
    with start(min_workers=1) as driver:
        driver.wait_for(SAVED)
        cluster.remove(cluster.nodes[0])
        driver.wait_for("Going on with 1 of 2 workers")
        driver.wait_for("Loaded checkpoint")
        driver.wait_for(SAVED)
        cluster.drain(cluster.nodes[0])
        assert driver.exit_status() == 130, driver.log
        driver.wait_for("A node is shutting down")
        stopped_at = float(driver.wait_for(r"stopped at epoch (\S+) and saved")[1])
    cluster.resize(0)
    assert status(run_at(out))["epochs_done"] == int(stopped_at)


def test_a_job_that_needs_all_its_workers_ends_when_no_node_replaces_a_dead_one(cluster, start, out):
    with start() as driver:
        driver.wait_for(SAVED)
        cluster.remove(cluster.nodes[0])
        assert driver.exit_status() != 0
        assert "the cluster is too small" in driver.log
    assert all(each["verified"] for each in status(run_at(out))["checkpoints"])


def test_a_job_gives_up_on_a_frozen_worker_after_its_retries_and_leaves_no_worker(cluster, start):
    with start(retries=0) as driver:
        driver.wait_for(SAVED)
        cluster.workers()[0].suspend()
        assert driver.exit_status() == 1
        assert "has not answered for 5 seconds. Gave up after 0 retries" in driver.log
    wait_until(lambda: not cluster.workers(), "the workers to end")
