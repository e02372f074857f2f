"""What the job driver needs from a cluster, and the simplest implementation: this process alone."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from dist_rte.executor import Executor, LocalExecutor, usable_cores
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import DriverChannel

if TYPE_CHECKING:
    from dist_rte.parameter_server.group import WorkerGroup

# What each worker runs, given the group of all workers and its channel to the driver.
Job: TypeAlias = Callable[["WorkerGroup", DriverChannel], dict[str, Any]]
# Raises an error if the machine that runs it cannot do the job.
Check: TypeAlias = Callable[[], object]


class Cluster(Protocol):
    """The machines on which a job's workers and tasks run."""

    is_remote: bool  # whether they may see other files than the driver does

    @property
    def executor(self) -> Executor:
        """Runs independent tasks, such as those that prepare data."""

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        """Return defaults for the settings `workers` and `threads`. More than `most_useful` would be idle."""

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        """Return an executor that gives each task one worker's resources, and how many tasks fit at once."""

    def on_each_machine(self, check: Check) -> None:
        """Run the check on every machine that may get work."""

    def run(
        self, job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel
    ) -> dict[str, Any]:
        """Run the check and then the job on all workers, and return rank 0's result."""


class ThisProcess:
    """Runs a single worker in the calling process, and tasks on its threads."""

    is_remote = False
    executor: Executor = LocalExecutor()

    def size(self, settings: ResourceSettings, most_useful: int) -> dict[str, int]:
        return {"workers": 1, "threads": max(1, usable_cores() // (settings.workers or 1))}

    def for_trials(self, settings: ResourceSettings) -> tuple[Executor, int]:
        fit = 1 if settings.device == "cuda" else usable_cores() // (settings.threads or 1)
        return self.executor, max(1, fit)

    def on_each_machine(self, check: Check) -> None:
        check()

    def run(
        self, job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel
    ) -> dict[str, Any]:
        from dist_rte.parameter_server.group import SoloGroup  # preparing data needs no torch

        return job(SoloGroup(), channel)
