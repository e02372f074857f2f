"""A training job's plan: refuse a job that cannot fit in memory, and log its memory, epochs and time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from dist_rte.checkpoint.manifest import Progress
from dist_rte.cluster.interface import Cluster
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.settings import Settings
from dist_rte.system import InsufficientMemoryError, MemoryLimit, memory_limit
from dist_rte.training.events import Advanced, DriverChannel, Event, Planned
from dist_rte.training.loop.progress import continued
from dist_rte.training.memory import Memory, WorkerMemory
from dist_rte.training.worker import TrainingJob

# The pace of training is taken over this time, or over this share of the job if that is shorter.
_SECONDS_FOR_A_PACE, _SHARE_FOR_A_PACE = 5, 0.05


def require_local_memory(cluster: Cluster, graph: PreparedGraph, settings: Settings) -> None:
    """Refuse a job whose workers would all run on this machine and cannot fit, before any of them starts."""
    if not cluster.is_remote:
        workers = settings.workers or 1
        _Machine(memory_limit(), range(workers), graph, settings, workers).require_room()


@dataclass(frozen=True)
class PlannedJob:
    """A training job that first checks the memory of the machines that its workers got, and logs its plan."""

    job: TrainingJob

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        graph, settings = self.job.token.run.graph(), self.job.settings
        ranks = defaultdict(list)
        for rank, (host, *limit) in enumerate(group.all_gather([group.host, *memory_limit()])):
            ranks[host, MemoryLimit(*limit)].append(rank)
        machines = [_Machine(limit, each, graph, settings, group.size) for (_, limit), each in ranks.items()]
        for machine in machines:
            machine.require_room()
        fullest = max(machines, key=lambda machine: machine.need.expected / machine.limit.bytes)
        epochs = f"{settings.epochs:,} epoch{'s' * (settings.epochs > 1)}"
        channel.emit(Planned(f"Plan: {epochs} of {graph.triples:,} triples; {fullest.in_words()}"))
        if fullest.need.expected > fullest.limit.bytes:
            remote_rows = group.all_gather(self._first_remote_rows(graph, group))
            for machine in machines:
                machine.require_room(remote_rows)
            channel.log(f"The job may run out of memory. {fullest.advice()}")
        return self.job(group, channel._replace(emit=Forecast(settings.epochs, channel.emit)))

    def _first_remote_rows(self, graph: PreparedGraph, group: WorkerGroup) -> int:
        """Return the bytes of other workers' rows that this one will hold once training has begun."""
        settings, latest = self.job.settings, next(self.job.token.run.readable_checkpoints(), None)
        progress = continued(latest.progress if latest else Progress(), settings)
        if progress.finished or group.size == 1:
            return 0
        return WorkerMemory(graph, settings, group.size).first_remote_rows(group, progress.position)


class Forecast:
    """Passes a worker's events on, and adds the expected time once the first rounds show the pace."""

    def __init__(
        self, epochs: int, emit: Callable[[Event], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._epochs, self._emit, self._clock = epochs, emit, clock
        # The pace counts from the end of the first round, which includes warming up.
        self._first_round: tuple[float, float] | None = None
        self._is_told = False

    def __call__(self, event: Event) -> None:
        self._emit(event)
        if self._is_told or not isinstance(event, Advanced):
            return
        now = self._clock()
        start, started_at = self._first_round = self._first_round or (event.epochs_done, now)
        done, left, seconds = event.epochs_done - start, self._epochs - event.epochs_done, now - started_at
        if done and left and (seconds >= _SECONDS_FOR_A_PACE or done >= _SHARE_FOR_A_PACE * self._epochs):
            self._is_told = True
            expected = timedelta(seconds=round(seconds / done * left))
            self._emit(Planned(f"Expected time: {expected} more of training, and then the test"))


class _Machine:
    """A machine or a container, and the ranks, out of so many `workers`, that share its memory."""

    def __init__(
        self, limit: MemoryLimit, ranks: Iterable[int], graph: PreparedGraph, settings: Settings, workers: int
    ) -> None:
        self.limit, self._ranks = limit, list(ranks)
        self._graph, self._settings, self._workers = graph, settings, workers
        self.need = self._need_with(settings)

    def require_room(self, remote_rows: Sequence[int] = ()) -> None:
        """Raise an InsufficientMemoryError if even what the workers certainly hold is too much.

        `remote_rows` has, by rank, any bytes that are known to come on top of a worker's own parameters.
        """
        remote = sum(remote_rows[rank] for rank in self._ranks) if remote_rows else 0
        if self.need.least + remote > self.limit.bytes:
            raise InsufficientMemoryError(f"the job cannot fit: {self.in_words()}. {self.advice()}")

    def in_words(self) -> str:
        count = len(self._ranks)
        who = "it needs" if self._workers == 1 else f"{count} worker{'s need' if count > 1 else ' needs'}"
        need, limit = _gigabytes(self.need.expected), _gigabytes(self.limit.bytes)
        return f"{who} about {need} of memory, and {self.limit.holder} has {limit}"

    def advice(self) -> str:
        """Return a sentence with the numbers of workers and the dimension that are expected to fit."""
        ways = [way for way in (self._other_workers(), self._lower_dimension()) if way]
        return f"It would fit with {', or with '.join(ways)}" if ways else "Give it more memory"

    def _need_with(self, settings: Settings) -> Memory:
        needs = map(WorkerMemory(self._graph, settings, self._workers).of, self._ranks)
        return Memory(*map(sum, zip(*needs, strict=True)))

    def _other_workers(self) -> str | None:
        """Return the fewest workers that fit if each has as much memory as these have together."""
        for workers in range(1, self._graph.partitions + 1):
            if WorkerMemory(self._graph, self._settings, workers).of(0).expected <= self.limit.bytes:
                where = ", each on such a machine of its own" if workers > 1 else ""
                return f"--workers {workers}{where}"
        return None

    def _lower_dimension(self) -> str | None:
        """Return the highest dimension that fits, among the powers of two and the numbers midway between."""
        for dim in sorted({times << power for times in (2, 3) for power in range(12)}, reverse=True):
            with suppress(InputError):  # The manifold or the model does not allow this dimension.
                if (
                    self._need_with(self._settings.model_copy(update={"dim": dim})).expected
                    <= self.limit.bytes
                ):
                    return f"--dim {dim} in a new run"
        return None


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
