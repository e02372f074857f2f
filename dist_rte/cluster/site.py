"""The interface to a place where workers run, and the simplest such place."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from dist_rte.executor import Executor, LocalExecutor, usable_cores
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import Link

if TYPE_CHECKING:
    from dist_rte.store.group import Group

Job: TypeAlias = Callable[["Group", Link], dict[str, Any]]
# Raises an error if the machine that runs it cannot do the job.
Check: TypeAlias = Callable[[], object]


class Site(Protocol):
    is_remote: bool

    @property
    def executor(self) -> Executor: ...

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        """Default values for `workers` and `threads`."""

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        """An executor whose tasks each get what one worker needs, and how many of them fit at once."""

    def on_each_machine(self, check: Check) -> None:
        """Run the check on every machine that may get work."""

    def run(self, job: Job, check: Check, settings: ResourceSettings, link: Link) -> dict[str, Any]:
        """Run the check and then the job on all workers, and return the first one's result."""


class ThisProcess:
    is_remote = False
    executor: Executor = LocalExecutor()

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        return {"workers": 1, "threads": max(1, usable_cores() // (settings.workers or 1))}

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        fit = 1 if settings.device == "cuda" else usable_cores() // (settings.threads or 1)
        return self.executor, max(1, fit)

    def on_each_machine(self, check: Check) -> None:
        check()

    def run(self, job: Job, check: Check, settings: ResourceSettings, link: Link) -> dict[str, Any]:
        from dist_rte.store.group import SoloGroup  # preparing data needs no torch

        return job(SoloGroup(), link)


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def open_site(settings: ResourceSettings) -> Iterator[Site]:
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    wants_several = (settings.workers or 1) > 1
    if in_ray_job() or (is_connected and wants_several):
        from dist_rte.cluster.joined import joined_cluster

        with joined_cluster(settings) as site:
            yield site
    elif wants_several:
        from dist_rte.cluster.private import private_cluster

        with private_cluster() as site:
            yield site
    else:
        yield ThisProcess()
