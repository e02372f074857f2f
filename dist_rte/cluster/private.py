"""The Ray cluster that `--workers N` starts on one machine. It stays on loopback and calls nowhere.

Two of Ray's internals are overridden here, which is why pyproject.toml bounds Ray's version:

- `ENABLE_RAY_CLUSTER`. Its public switch is an environment variable that Ray reads once, on import, and
  the caller may have imported Ray already. Ray would then listen on every interface.
- `ConsolePopen`. `ray.init` has no option for the process group of the processes that it starts.
"""

import os
import secrets
import site
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from ray._private import ray_constants, services

from dist_rte.cluster.interface import Check, Job, ThisProcess
from dist_rte.cluster.ray_runtime import connected
from dist_rte.cluster.worker_pool import run_on_actors
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import DriverChannel

_QUIET_ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    # Otherwise Ray swaps 127.0.0.1 for a routable address, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Rows travel over gloo, so the object store can be as small as Ray allows.
OBJECT_STORE_BYTES = 80 << 20
# Ray remembers the first token that it loads, so a process keeps to one.
_TOKEN = secrets.token_hex(32)


class PrivateCluster(ThisProcess):
    """Runs workers on a local Ray, which starts at the first job, so that bad input is refused quickly."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources, self._is_started = resources, False

    def run(
        self, job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel
    ) -> dict[str, Any]:
        if not self._is_started:
            self._resources.enter_context(_local_ray(settings))
            self._is_started = True
        return run_on_actors(job, check, settings, channel)


@contextmanager
def private_cluster() -> Iterator[PrivateCluster]:
    """Yield a cluster that starts Ray on this machine when it is first needed, and stops it afterwards."""
    with ExitStack() as resources:
        yield PrivateCluster(resources)


@contextmanager
def ray_on_loopback() -> Iterator[Callable[[], AbstractContextManager[object]]]:
    """Configure Ray, within this context, to listen only on loopback, require a token and call nowhere.

    It yields a function that returns a second context, within which Ray's processes must be started. That one
    gives them a temporary home folder.
    """
    token = os.environ.get("RAY_AUTH_TOKEN") or _TOKEN
    with (
        mock.patch.dict(os.environ, _QUIET_ON_LOOPBACK, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _in_a_process_group_that_ends_with_us(),
        tempfile.TemporaryDirectory(prefix="dist-rte-") as home,
    ):
        # This file stops Ray from probing cloud metadata services.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield partial(mock.patch.dict, os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase())


@contextmanager
def _in_a_process_group_that_ends_with_us() -> Iterator[None]:
    """Put the processes that Ray starts into a process group of their own, which is killed when we exit.

    They must survive a signal to our own group, as `timeout` sends, while the job saves. But some would
    outlive us by a minute. So their group's leader waits for its input to close, as it does even if we are
    killed, and then kills the group.
    """
    command = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader,
        mock.patch.object(services, "ConsolePopen", partial(services.ConsolePopen, process_group=leader.pid)),
    ):
        yield


@contextmanager
def _local_ray(settings: ResourceSettings) -> Iterator[None]:
    """Start Ray on this machine with one CPU for each worker's thread, and stop it afterwards."""
    # Workers get the real home back, since the user's credentials are there.
    for_workers = {"env_vars": {"HOME": str(Path.home())}}
    with ray_on_loopback() as private_home, ExitStack() as connection:
        with private_home():
            connection.enter_context(
                connected(
                    address="local",
                    num_cpus=(settings.workers or 1) * (settings.threads or 1),
                    object_store_memory=OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    runtime_env=for_workers,
                    _node_ip_address="127.0.0.1",
                )
            )
        yield
