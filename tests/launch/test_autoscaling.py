"""The head of launch/cluster.yaml, on a host of its own, with Ray's autoscaler and its fake node provider."""

import json

import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider

from harness.hosts import network
from harness.local_cluster import TRAIN, last_json
from harness.processes import CHECKOUT

SMALL_STORE = 80 << 20
SCALES_FROM_ZERO = {
    "cluster_name": "test",
    "provider": {
        # The type fake_multinode needs a file of defaults that Ray's wheel lacks.
        "type": "external",
        "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "object_store_memory": SMALL_STORE},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "max_workers": 2,
    "idle_timeout_minutes": 10,
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{
        f"{step}_commands": []
        for step in (
            "initialization",
            "setup",
            "head_setup",
            "worker_setup",
            "head_start_ray",
            "worker_start_ray",
        )
    },
}
FAKE_AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
}


@pytest.fixture(scope="module")
def head(namespaces):
    """The host, and what the start commands of `ray up` printed the second time."""
    (start,) = yaml.safe_load((CHECKOUT / "launch/cluster.yaml").read_text())["head_start_ray_commands"]
    with network(FAKE_AUTOSCALER) as net:
        host = net.add_host("head")
        host.run("ln", "-s", CHECKOUT, net.home / "dist-rte")
        host.run("sh", "-c", 'echo "$0" >~/ray_bootstrap_config.yaml', json.dumps(SCALES_FROM_ZERO))
        for _ in range(2):
            started = host.run("bash", "-c", f"{start} --num-cpus=0 --object-store-memory={SMALL_STORE}")
        yield host, started.stderr


def test_starting_the_head_again_replaces_the_first(head):
    host, printed = head
    assert "Stopping the Ray node" in printed
    programs = host.run("ps", "-e", "-o", "comm=").stdout.split()
    assert (programs.count("gcs_server"), programs.count("raylet")) == (1, 1)


def test_a_job_gets_as_many_nodes_as_the_autoscaler_may_add(head):
    host, _ = head
    flags = "--workers=3", "--min-workers=1", "--stall-seconds=15", "--epochs=2", "--json"
    # Fake nodes share one disk, on which each would replace the others' copy of a working folder.
    log = host.run("ray", "job", "submit", "--", *TRAIN, *flags).stdout
    assert "The cluster has no CPUs yet" in log
    assert "Going on with 2 of 3 workers" in log
    assert last_json(log)["epochs"] == 2
