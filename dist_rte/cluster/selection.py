"""Choose where a job runs: in this process, on a private Ray cluster, or on the user's Ray cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dist_rte.cluster.interface import Cluster, ThisProcess
from dist_rte.settings import ResourceSettings


def in_ray_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def open_cluster(settings: ResourceSettings) -> Iterator[Cluster]:
    """Yield the cluster that suits the settings. One worker outside a Ray job never imports Ray."""
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    wants_several = (settings.workers or 1) > 1
    if in_ray_job() or (is_connected and wants_several):
        from dist_rte.cluster.joined import joined_cluster

        with joined_cluster(settings) as joined:
            yield joined
    elif wants_several:
        from dist_rte.cluster.private import private_cluster

        with private_cluster() as private:
            yield private
    else:
        yield ThisProcess()
