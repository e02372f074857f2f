"""Training through `ray job submit`, on the cluster that launch/local-cluster.sh starts."""

import uuid

import psutil
import pytest

from harness.local_cluster import TRAIN, last_json, local_cluster
from harness.processes import CHECKOUT, wait_until
from tests.launch.shards import entity_shares, last_checkpoint

HALVES = pytest.approx([0.5, 0.5], abs=0.05)
ENDLESS = ("--epochs", 1_000_000, "--validate-every", 0)


def epochs_logged(run):
    metrics = run / "metrics.jsonl"
    return metrics.read_text().count("\n") if metrics.exists() else 0


def start_endless_job(cluster, run):
    """Return its id once it has trained some epochs. A checkpoint by the clock is still minutes away."""
    job, epochs_before = uuid.uuid4().hex, epochs_logged(run)
    options = ("--working-dir", ".", "--no-wait", "--submission-id", job)
    cluster.submit(*TRAIN, "--workers", 2, "--out", run, *ENDLESS, options=options)
    wait_until(lambda: epochs_logged(run) >= epochs_before + 2, "training to start")
    return job


def mrr_by_workers(cluster, folder, *options):
    """Train on one worker here and on two in a job, and evaluate both runs the same way."""
    cluster.run(*TRAIN, *options, "--workers", 1, "--threads", 1, "--out", folder / "one")
    cluster.submit(*TRAIN, *options, "--workers", 2, "--out", folder / "two")
    assert entity_shares(folder / "two") == HALVES
    return [
        last_json(cluster.run("dist-rte", "evaluate", folder / name, "--json").stdout)["mrr"]
        for name in ("one", "two")
    ]


def test_the_bare_command_fills_the_cluster_and_prints_a_lasting_run(cluster):
    log = cluster.submit(*TRAIN, options=()).stdout

    (run,) = (cluster.home / "dist-rte/runs").iterdir()
    assert str(run) in log
    assert entity_shares(run) == HALVES


def test_two_workers_learn_a_small_graph_about_as_well_as_one(cluster, tmp_path):
    cluster.run("dist-rte", "generate", "--out", tmp_path / "graph")

    one, two = mrr_by_workers(cluster, tmp_path, "--data", tmp_path / "graph")

    assert one > 0.3
    assert two == pytest.approx(one, rel=0.1)


@pytest.mark.quality
def test_two_workers_learn_fb15k_237_within_3_percent_of_one(cluster, real_graphs, tmp_path):
    one, two = mrr_by_workers(cluster, tmp_path, "--data", real_graphs / "fb15k-237")

    assert one > 0.2
    assert two == pytest.approx(one, rel=0.03)


def test_a_stopped_job_leaves_a_checkpoint_that_the_same_command_resumes(cluster, tmp_path):
    def history_after_a_stop():
        cluster.run("ray", "job", "stop", start_endless_job(cluster, tmp_path))
        return last_checkpoint(tmp_path)["progress"]["history"]

    first, second = history_after_a_stop(), history_after_a_stop()

    assert 0 < len(first) < len(second)
    # The history holds each epoch's duration, which training afresh would not repeat.
    assert second[: len(first)] == first


def test_a_terminated_cluster_lets_its_job_checkpoint_and_leaves_no_process(tmp_path):
    run = tmp_path / "drained"
    with local_cluster(tmp_path, cpus=2) as cluster:
        start_endless_job(cluster, run)
        processes = [cluster.process, *cluster.process.children(recursive=True)]

        cluster.process.terminate()

        _, alive = psutil.wait_procs(processes, timeout=150)
    assert last_checkpoint(run)["progress"]["position"]["epoch"] >= 2
    assert alive == []


def test_submit_script_passes_on_a_relative_out_which_is_refused(cluster):
    refused = cluster.run(CHECKOUT / "launch/submit.sh", "--out", "runs/lost", check=False)

    assert refused.returncode != 0
    assert "exit code 2" in refused.stdout
    assert "relative" in refused.stdout
    assert "Traceback" not in refused.stdout
