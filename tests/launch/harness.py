"""Drive the launch scripts and the trainer from outside, as a user's shell does."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import fsspec
import platformdirs
import psutil

from tests.fixtures.ray_driver import wait_until

CHECKOUT = Path(__file__).parents[2]
TRAIN = ("python", "-m", "dist_rte.train")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def user_environment(home):
    """A new user's, with no Ray settings or credentials, but with this Python and its compiled kernels."""
    dropped = ("RAY_", "GLOO_", "AWS_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return inherited | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(home),
        "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
        "VIRTUAL_ENV": sys.prefix,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


def run(*command, environment=None, cwd=CHECKOUT, check=True):
    finished = subprocess.run(
        [str(word) for word in command], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def last_json(output):
    """The object that `--json` printed, from among a job's log lines."""
    return json.JSONDecoder().raw_decode(output, ("\n" + output).rindex("\n{"))[0]


def last_checkpoint(run):
    """The manifest, from a folder or a URL; None if the run has no checkpoint."""
    files, path = fsspec.url_to_fs(str(run), use_listings_cache=False)
    manifests = files.glob(f"{path}/checkpoints/*/manifest.json")
    return json.loads(files.cat_file(max(manifests))) if manifests else None


def entity_shares(run):
    """The fraction of the entity table in each shard of the last checkpoint."""
    shards = [shard for shard in last_checkpoint(run)["shards"] if shard["block"] == "embedding"]
    rows = [shard["stop"] - shard["start"] for shard in shards]
    return [count / sum(rows) for count in rows]


@contextmanager
def background(*command, log, environment=None):
    """Run a command, and afterwards end it and whatever it started."""
    with log.open("w") as output:
        process = psutil.Popen(
            [str(word) for word in command], env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@dataclass(frozen=True)
class Cluster:
    process: psutil.Popen
    home: Path
    environment: dict[str, str]
    """That of a user who submits jobs to it."""

    def run(self, *command, **options):
        return run(*command, environment=self.environment, **options)

    def submit(self, *entrypoint, options=("--working-dir", "."), **how):
        return self.run("ray", "job", "submit", *options, "--", *entrypoint, **how)


@contextmanager
def local_cluster(home, cpus, node_environment=None):
    """A cluster from launch/local-cluster.sh. Only its own processes get `node_environment`."""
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
            yield Cluster(process, home, environment | {"RAY_ADDRESS": f"http://127.0.0.1:{dashboard_port}"})
