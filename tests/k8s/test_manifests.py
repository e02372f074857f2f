"""Values in the manifests that must agree with each other, which no API server checks."""

import pytest

from harness.processes import CHECKOUT
from tests.k8s.manifests import OVERLAYS, container, pod_templates, rendered, variables


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_network_policy_covers_every_pod_of_its_job_and_no_other(overlay):
    selector = rendered(overlay)["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]

    for other in OVERLAYS:
        same_job = rendered(other).keys() == rendered(overlay).keys()
        for template in pod_templates(other).values():
            assert (selector.items() <= template["metadata"]["labels"].items()) == same_job


@pytest.mark.parametrize("node", ["head", "worker"])
def test_a_ray_pod_outlives_its_drain(node):
    drain_seconds = int(variables(container("rayjob/cpu", node))["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"])

    assert pod_templates("rayjob/cpu")[node]["spec"]["terminationGracePeriodSeconds"] > drain_seconds


@pytest.mark.parametrize(("overlay", "trainer"), [("job/gpu", "trainer"), ("rayjob/gpu", "worker")])
def test_gpu_overlays_give_every_pod_the_cuda_image_and_the_trainer_a_gpu(overlay, trainer):
    assert {container(overlay, name)["image"] for name in pod_templates(overlay)} == {"dist-rte:cuda"}
    assert container(overlay, trainer)["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_the_rayjob_names_the_ray_that_the_image_installs():
    ray_version = rendered("rayjob/cpu")["RayJob"]["spec"]["rayClusterSpec"]["rayVersion"]

    assert f"ray=={ray_version}" in (CHECKOUT / "constraints.txt").read_text().splitlines()
