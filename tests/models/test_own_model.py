"""The example in docs/models.md, run as it stands there."""

import json
import re
import shlex
import sys

import pytest

from dist_rte.models import family_of
from harness.local_cluster import last_json, local_cluster
from harness.processes import CHECKOUT


@pytest.mark.slow
def test_a_users_own_model_trains_on_a_cluster_and_opens_afterwards(tmp_path):
    section = (CHECKOUT / "docs/models.md").read_text().partition("## Your own model")[2]
    source, *commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    (command,) = (command for command in commands if command.startswith("ray job submit"))
    project, out = tmp_path / "project", tmp_path / "run"
    project.mkdir()
    (project / "scaled.py").write_text(source)
    with local_cluster(tmp_path, cpus=2) as cluster:
        job = cluster.run(*shlex.split(command), "--epochs=5", f"--out={out}", "--json", cwd=project)
        report = json.loads(cluster.run("dist-rte", "evaluate", out, "--json", cwd=project).stdout)
    assert report["mrr"] == last_json(job.stdout)["test"]["mrr"] > 0.2


def test_a_model_is_found_in_the_working_directory_and_the_import_path_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "beside.py").write_text(
        "from dist_rte.models.transe import TransE\nclass Mine(TransE): ...\n"
    )
    path = [entry for entry in sys.path if entry]
    monkeypatch.setattr(sys, "path", path.copy())
    monkeypatch.chdir(tmp_path)
    assert family_of("beside:Mine").__module__ == "beside"
    assert sys.path == path
