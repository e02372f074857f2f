"""Each manifest's own command and environment, on this machine, with MinIO as the object store."""

import json
import shlex

import pytest

from harness.local_cluster import local_cluster
from harness.processes import run, user_environment
from tests.k8s.manifests import container, rendered, variables
from tests.launch.shards import entity_shares

DEVICES = ["cpu", "gpu"]


@pytest.fixture(scope="module", autouse=True)
def graph_in_bucket(minio, tmp_path_factory):
    environment = user_environment(tmp_path_factory.mktemp("home")) | minio.environment
    run("dist-rte", "generate", "--out", "s3://dist-rte/graph", environment=environment)


@pytest.fixture(scope="module")
def environment_of(minio, tmp_path_factory):
    """What a kubelet would give a container. Its scratch volume starts empty, so kernels must compile."""
    secrets = {"dist-rte-storage": minio.environment}
    scratch = tmp_path_factory.mktemp("scratch")

    def resolve(container):
        environment = {}
        for source in container["envFrom"]:
            environment |= secrets[source["secretRef"]["name"]]
        own = {name: value.replace("/tmp/", f"{scratch}/") for name, value in variables(container).items()}
        return environment | own

    return resolve


def without_gpu(command):
    return [word.replace("--device=cuda", "--device=cpu") for word in command]


def out_of(command):
    return next(word.removeprefix("--out=") for word in command if word.startswith("--out="))


@pytest.mark.parametrize("device", DEVICES)
def test_the_job_trains_into_the_bucket_and_a_retry_does_not_train_again(device, environment_of, tmp_path):
    trainer = container(f"job/{device}", "trainer")
    command = without_gpu([*trainer["command"], *trainer["args"], "--json"])
    environment = user_environment(tmp_path) | environment_of(trainer)

    first, retry = (json.loads(run(*command, environment=environment, cwd=tmp_path).stdout) for _ in range(2))

    assert first["test"]["mrr"] > 0.3
    assert retry["resumed_from_epoch"] == first["epochs"]
    assert retry["test"] == first["test"]
    assert entity_shares(out_of(command)) == [1]
    # In a pod, the home and working folder is read-only.
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("device", DEVICES)
def test_the_rayjob_trains_into_the_bucket_with_a_shard_for_each_pod(device, environment_of, tmp_path):
    overlay = f"rayjob/{device}"
    job = rendered(overlay)["RayJob"]["spec"]
    command = without_gpu(shlex.split(job["entrypoint"]))
    pods, worker = job["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"], container(overlay, "worker")
    # One node stands in for all of the pods.
    assert environment_of(worker) == environment_of(container(overlay, "head"))

    with local_cluster(tmp_path, pods * worker["resources"]["limits"]["cpu"], environment_of(worker)) as ray:
        ray.submit(*command, options=())

    assert len(entity_shares(out_of(command))) == pods
