"""Runs inside `ray start`, before it starts any process. local-cluster.sh names it in RAY_START_HOOK."""

import os
import site
from pathlib import Path
from typing import Any

import platformdirs


def adjust(node_parameters: Any, is_head: bool) -> None:
    """Set what `ray start` has no option for."""
    # Nothing here uses Ray Client, whose fixed port would keep a second cluster from starting.
    node_parameters.ray_client_server_port = None
    _prevent_cloud_probes(node_parameters)


def _prevent_cloud_probes(node_parameters: Any) -> None:
    """Keep Ray's dashboard from probing cloud metadata addresses, which it does even with statistics off.

    Only a cluster config in its HOME stops it, so it gets a HOME of its own. The raylet, from which jobs
    and workers inherit their environment, keeps the real one and with it the user's cloud credentials.
    """
    private_home = platformdirs.user_cache_path("dist-rte") / "ray-home"
    private_home.mkdir(parents=True, exist_ok=True)
    config = private_home / "ray_bootstrap_config.yaml"
    if not config.exists():
        config.write_text("{}\n")

    node_parameters.env_vars = (node_parameters.env_vars or {}) | {"HOME": str(Path.home())}
    # Packages installed with `pip --user` are found through HOME too.
    os.environ.update(HOME=str(private_home), PYTHONUSERBASE=site.getuserbase())
