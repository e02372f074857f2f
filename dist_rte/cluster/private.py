"""A Ray cluster of our own, which stays on loopback and calls nowhere."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from dist_rte.cluster.site import Check, Job, ThisProcess
from dist_rte.errors import InputError
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import Link

_QUIET_ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    # Otherwise Ray swaps 127.0.0.1 for a routable address, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Rows travel over gloo, so the object store can be as small as Ray allows.
_OBJECT_STORE_BYTES = 80 << 20
# Ray remembers the first token that it loads, so a process keeps to one.
_TOKEN = secrets.token_hex(32)


class PrivateCluster(ThisProcess):
    """It starts only when there is a job for it, so bad input is refused without the wait."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources, self._is_started = resources, False

    def run(self, job: Job, check: Check, settings: ResourceSettings, link: Link) -> dict[str, Any]:
        if not self._is_started:
            self._resources.enter_context(_local_ray(settings))
            self._is_started = True
        from dist_rte.cluster.crew import run_on_actors

        return run_on_actors(job, check, settings, link)


@contextmanager
def private_cluster() -> Iterator[PrivateCluster]:
    with ExitStack() as resources:
        yield PrivateCluster(resources)


@contextmanager
def keeping_our_handler() -> Iterator[None]:
    """`ray.init` replaces the handler of SIGTERM."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def _local_ray(settings: ResourceSettings) -> Iterator[None]:
    # Ray reads some of these when it is imported.
    with (
        mock.patch.dict(
            os.environ, _QUIET_ON_LOOPBACK | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
        ),
        tempfile.TemporaryDirectory(prefix="dist-rte-") as home,
    ):
        import ray

        if ray.util.get_node_ip_address() != "127.0.0.1":
            raise InputError(
                "Ray was imported too early to be kept on loopback: call ray.init() yourself first"
            )
        # This file stops Ray from probing cloud metadata services. Workers get the real home back,
        # since the user's credentials are there.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for_workers = {"env_vars": {"HOME": str(Path.home())}}
        try:
            with (
                mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()),
                keeping_our_handler(),
            ):
                ray.init(
                    address="local",
                    num_cpus=(settings.workers or 1) * (settings.threads or 1),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    runtime_env=for_workers,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    _node_ip_address="127.0.0.1",
                )
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
