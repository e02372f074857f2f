"""The example in docs/models.md, run as it stands there."""

import json
import re
import shlex

from harness.local_cluster import last_json, local_cluster
from harness.processes import CHECKOUT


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
