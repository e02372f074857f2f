"""The cluster of launch/local-cluster.sh, driven from outside as a user's shell does."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from harness.processes import CHECKOUT, background, free_port, run, user_environment, wait_until

TRAIN = ("python", "-m", "dist_rte.train")


def last_json(output: str) -> dict[str, Any]:
    """Return the last JSON object in a job's output, which is the one that `--json` printed."""
    return json.JSONDecoder().raw_decode(output, ("\n" + output).rindex("\n{"))[0]


@dataclass(frozen=True)
class ScriptedCluster:
    """A running Ray cluster that launch/local-cluster.sh has started."""

    process: psutil.Popen
    home: Path
    environment: dict[str, str]
    """The environment variables of a user who submits jobs to it."""

    def run(self, *command: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a command in the environment of the cluster's user, and return it when it has ended."""
        return run(*command, environment=self.environment, **options)

    def submit(
        self, *entrypoint: object, options: tuple[str, ...] = ("--working-dir", "."), **how: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run `entrypoint` through `ray job submit`, and return that command when it has ended."""
        return self.run("ray", "job", "submit", *options, "--", *entrypoint, **how)


@contextmanager
def local_cluster(
    home: Path, cpus: int, node_environment: dict[str, str] | None = None
) -> Iterator[ScriptedCluster]:
    """Yield a cluster that launch/local-cluster.sh starts, and kill it afterwards.

    Only the cluster's own processes get `node_environment`; its user does not.
    """
    dashboard_port, log = free_port(), home / "cluster.log"
    options = ("--cpus", cpus, "--port", free_port(), "--dashboard-port", dashboard_port)
    # Ray's sockets go in its temporary folder, and pytest's paths are too long for a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        environment = user_environment(home) | {"RAY_TMPDIR": scratch}
        on_node = environment | {"PYTHONUNBUFFERED": "1"} | (node_environment or {})
        script = CHECKOUT / "launch/local-cluster.sh"
        with background(script, *options, log=log, environment=on_node) as process:
            wait_until(lambda: "--block" in log.read_text() or process.poll() is not None, "Ray to start")
            assert process.poll() is None, log.read_text()
            yield ScriptedCluster(
                process, home, environment | {"RAY_ADDRESS": f"http://127.0.0.1:{dashboard_port}"}
            )
