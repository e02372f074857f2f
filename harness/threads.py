"""Workers as threads of this process, over real gloo: the same arithmetic as on Ray, without its start-up."""

from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from typing import Any

from torch.distributed import HashStore

from dist_rte.cluster.interface import Check, Job, ThisProcess
from dist_rte.parameter_server.group import GlooGroup, SoloGroup
from dist_rte.settings import ResourceSettings
from dist_rte.storage import in_background
from dist_rte.training.events import DriverChannel


class Threads(ThisProcess):
    """A cluster backend that runs each worker of a job as a thread of this process."""

    def run(
        self, job: Job, check: Check, settings: ResourceSettings, channel: DriverChannel
    ) -> dict[str, Any]:
        return run_on_threads(job, settings.workers or 1, channel)[0]


def run_on_threads(job: Job, workers: int, channel: DriverChannel) -> list[Any]:
    """Run a job on `workers` threads that communicate over gloo, and return their results by rank."""
    if workers == 1:
        return [job(SoloGroup(), channel)]
    rendezvous, groups = HashStore(), []

    def work(rank: int) -> Any:
        groups.append(group := GlooGroup(rendezvous, rank, workers, "127.0.0.1"))
        return job(group, channel if rank == 0 else channel._replace(emit=lambda event: None))

    outcomes = [in_background(partial(work, rank)) for rank in range(workers)]
    for outcome in wait(outcomes, return_when=FIRST_EXCEPTION).done:
        if error := outcome.exception():
            wait(outcomes, timeout=1)
            raise error
    return [outcome.result() for outcome in outcomes]
