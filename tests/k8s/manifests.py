"""The overlays under k8s/, as kustomize renders them."""

from functools import cache

import pytest
import yaml

from harness.processes import CHECKOUT, find_program, run

OVERLAYS = ["job/cpu", "job/gpu", "rayjob/cpu", "rayjob/gpu"]


def program(name):
    path = find_program(name)
    if path is None:
        pytest.skip(f"{name} is missing: `make setup` installs it if micromamba is on PATH")
    return path


@cache
def rendered(overlay):
    """The overlay's objects, by kind."""
    text = run(program("kubectl"), "kustomize", CHECKOUT / "k8s" / overlay).stdout
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def pod_templates(overlay):
    """The overlay's pod templates, by the name of their one container."""
    objects = rendered(overlay)
    if "Job" in objects:
        templates = [objects["Job"]["spec"]["template"]]
    else:
        job = objects["RayJob"]["spec"]
        groups = [job["rayClusterSpec"]["headGroupSpec"], *job["rayClusterSpec"]["workerGroupSpecs"]]
        templates = [job["submitterPodTemplate"], *(group["template"] for group in groups)]
    return {template["spec"]["containers"][0]["name"]: template for template in templates}


def container(overlay, name):
    return pod_templates(overlay)[name]["spec"]["containers"][0]


def variables(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}
