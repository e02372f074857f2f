"""What a real API server and Job controller make of the manifests."""

import json
import os
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from harness.processes import wait_until
from tests.k8s.control_plane import control_plane
from tests.k8s.manifests import OVERLAYS, pod_templates

EVICTED = [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        yield kubectl


@pytest.fixture
def kubectl(admin):
    """In a new namespace that admits only pods of the strictest security standard."""
    namespace = uuid.uuid4().hex
    admin("create", "namespace", namespace)
    admin("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    return replace(admin, namespace=namespace)


@pytest.fixture(scope="module")
def rayjob_crd(admin):
    if not os.environ.get("DIST_RTE_RAYJOB_CRD"):
        pytest.skip("set DIST_RTE_RAYJOB_CRD to KubeRay's ray.io_rayjobs.yaml")
    admin("apply", "--server-side", "--filename", Path(os.environ["DIST_RTE_RAYJOB_CRD"]).resolve())
    wait_until(lambda: admin("get", "rayjobs", check=False).returncode == 0, "the RayJob CRD")


def pending_pods(kubectl):
    return kubectl.get("pods", "--field-selector=status.phase=Pending")["items"]


def fail_first_pod(kubectl, exit_status, conditions=()):
    """Apply the Job, and report its pod's end as a kubelet would."""
    kubectl("apply", "--kustomize", "k8s/job/cpu")
    (pod,) = wait_until(lambda: pending_pods(kubectl), "the first pod")
    trainer = {"name": "trainer", "state": {"terminated": {"exitCode": exit_status}}}
    status = {"phase": "Failed", "containerStatuses": [trainer], "conditions": conditions}
    patch = json.dumps({"status": status})
    kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "--type=merge", "--patch", patch)
    return pod


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_rayjob_fits_kuberays_schema(kubectl, rayjob_crd, device):
    kubectl("apply", "--validate=strict", "--kustomize", f"k8s/rayjob/{device}")

    stored = kubectl.get("rayjob", "dist-rte-ray")["spec"]
    assert stored["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert stored["backoffLimit"] > 0
    assert stored["shutdownAfterJobFinishes"]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_job_is_accepted_and_gets_one_pod(kubectl, device):
    kubectl("apply", "--validate=strict", "--kustomize", f"k8s/job/{device}")

    assert len(wait_until(lambda: pending_pods(kubectl), "a pod")) == 1


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_template_is_a_valid_restricted_pod_with_guaranteed_resources(kubectl, overlay, tmp_path):
    # The CRD checks a template's types only, and would pass a bad name or a missing volume.
    for name, template in pod_templates(overlay).items():
        pod = template | {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": template["metadata"] | {"name": name},
        }
        file = tmp_path / f"{name}.json"
        file.write_text(json.dumps(pod))

        admitted = kubectl("create", "--dry-run=server", "--validate=strict", "--output=json", "-f", file)

        assert json.loads(admitted.stdout)["status"]["qosClass"] == "Guaranteed"


def test_bad_input_fails_the_job_without_a_retry(kubectl):
    fail_first_pod(kubectl, exit_status=2)

    conditions = wait_until(lambda: kubectl.get("job", "dist-rte")["status"].get("conditions"), "a verdict")
    assert {condition["reason"] for condition in conditions} == {"PodFailurePolicy"}
    assert pending_pods(kubectl) == []


@pytest.mark.parametrize(
    ("exit_status", "conditions", "retries_used"),
    [(1, [], 1), (130, EVICTED, 0)],
    ids=["failure", "eviction"],
)
def test_other_ends_are_retried_with_the_same_command(kubectl, exit_status, conditions, retries_used):
    first = fail_first_pod(kubectl, exit_status, conditions)

    (second,) = wait_until(lambda: pending_pods(kubectl), "a second pod")
    assert second["spec"]["containers"] == first["spec"]["containers"]
    assert kubectl.get("job", "dist-rte")["status"].get("failed", 0) == retries_used
