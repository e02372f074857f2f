"""The driver of a training job: check, prepare, claim the run, and run the workers."""

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.checkpoint.run import FencingToken, Run
from dist_rte.cluster.interface import Cluster
from dist_rte.cluster.selection import open_cluster
from dist_rte.data.given import Data, source_of
from dist_rte.data.lineage import Ancestor
from dist_rte.data.prepare import check_source, prepare
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError, StorageError
from dist_rte.executor import Executor, Result, Task
from dist_rte.inference.vocabulary import record_untrained
from dist_rte.jobs.locations import (
    PathLike,
    new_run_path,
    output_location,
    require_shared_access,
    require_visible,
)
from dist_rte.jobs.supervision import Supervisor
from dist_rte.recipes import explicit_names
from dist_rte.report.tensorboard_log import require_tensorboard, with_tensorboard
from dist_rte.resolution import refuse_changes, refuse_unused, resolve, resolve_for_data, with_defaults
from dist_rte.settings import Settings
from dist_rte.training.events import Event
from dist_rte.training.loop.progress import continued
from dist_rte.training.warm_start.origin import Origin, with_origin
from dist_rte.training.worker import TrainingJob, require_compiler, require_device
from dist_rte.tuning.auto import choose_manifold

logger = logging.getLogger(__name__)


def train(
    data: Data | None,
    out: PathLike | None,
    given: Mapping[str, Any],
    watch: Callable[[Event], None] | None = None,
    cluster: Cluster | None = None,
) -> tuple[Run, dict[str, Any]]:
    """Train, or go on training, and return the run with its summary."""
    asked = Settings.parse(given)
    if asked.tensorboard:
        require_tensorboard()
    driver = _Driver(data, new_run_path() if out is None else out, given, Supervisor(asked.retries, watch))
    with nullcontext(cluster) if cluster else open_cluster(asked) as opened:
        return driver.supervisor.run_with_retries(partial(driver.attempt, opened))


class _Driver:
    def __init__(
        self, data: Data | None, out: PathLike, given: Mapping[str, Any], supervisor: Supervisor
    ) -> None:
        self._explicit = explicit_names(given)
        given = Settings.parse(given).model_dump(exclude_unset=True, exclude_none=True)
        self._out, self._given, self.supervisor = out, dict(given), supervisor
        # It then counts as left out, so a resumed run keeps the one that was chosen.
        self._is_auto = given.get("manifold") == "auto" and bool(self._given.pop("manifold"))
        self._patience = Settings.parse(given).stall_seconds
        self._source = None if data is None else source_of(data, self._patience)
        self._arrival: FencingToken | None = None
        self._token: FencingToken | None = None
        self._job: TrainingJob | None = None
        self._origin: Origin | None = None

    def attempt(self, cluster: Cluster) -> tuple[Run, dict[str, Any]]:
        try:
            job = self._job = (
                replace(self._job, token=self._take_token()) if self._job else self._begin(cluster)
            )
            # The prepared data is in the run, so a worker that sees the claim sees both.
            check = partial(require_visible, job.token.file)
            summary = cluster.run(job, check, job.settings, with_tensorboard(self.supervisor.channel, job))
        except (DamagedError, StorageError, FileNotFoundError):
            if self._token:
                self._token.check()  # a newer job deletes files, and that is then the thing to report
            raise
        began = self.supervisor.began
        return job.token.run, summary | {"resumed_from_epoch": began and began.resumed_from_epoch}

    def _take_token(self) -> FencingToken:
        assert self._arrival is not None
        self._token = self._token.renew() if self._token else self._arrival.acquire()
        return self._token

    def _begin(self, cluster: Cluster) -> TrainingJob:
        run = Run(output_location(self._out, self._patience))
        self._arrival = self._arrival or run.new_token()
        resumed = _resumed(run)
        if resumed or (self._source is None and PreparedGraph.exists_at(run.data)):
            # The data is read and split as before, unless the user says otherwise.
            before = (resumed or run.manifest()).parsed_settings()
            split = before.model_dump(include={"split_seed"}, exclude_defaults=True)
            self._given = before.reading_choices() | split | self._given
        chosen, self._origin = with_origin(self._given, resumed)
        if self._is_auto and resumed:
            chosen["manifold"] = resumed.settings["manifold"]
        settings = resolve(chosen, resumed)
        grown_from = self._origin.run.settings() if self._origin and not resumed else None
        refuse_unused(self._explicit, settings, resumed.parsed_settings() if resumed else grown_from)
        if self._origin and not resumed:
            cluster.on_each_machine(partial(require_visible, self._origin.folder))
        if not cluster.is_remote:
            require_device(settings)
            require_compiler(settings)
        if self._source:
            check_source(self._source, settings)
        logger.info("Run: %s", run.location)
        return (
            self._resume(cluster, run, settings, resumed) if resumed else self._start(cluster, run, settings)
        )

    def _resume(self, cluster: Cluster, run: Run, settings: Settings, resumed: RunManifest) -> TrainingJob:
        """Everything is checked before the claim, so that a mistaken command cannot stop a running job."""
        refuse_changes(settings, resumed)
        graph = self._prepare(cluster, run, settings, resumed.data_fingerprint)
        settings = resolve_for_data(settings, graph)
        refuse_changes(settings, resumed)
        if latest := next(run.readable_checkpoints(), None):
            continued(latest.progress, settings)
        return self._launch(cluster, self._take_token(), resumed.run_id, settings, graph)

    def _start(self, cluster: Cluster, run: Run, settings: Settings) -> TrainingJob:
        """The claim comes first here, because preparing may replace the data under an older job."""
        run_id, is_new = uuid.uuid4().hex, not run.manifest_file.exists()
        token = self._take_token()
        if _resumed(run):  # an older job has just committed its first checkpoint
            return self._begin(cluster)
        self._describe(token, run_id, settings, None)
        try:
            graph = self._prepare(cluster, run, settings, None)
            if "split_seed" in self._explicit and graph.manifest.split_seed != settings.split_seed:
                raise InputError(
                    "split_seed is for data without splits, and this data has its own. "
                    "This run would ignore it, so leave it out"
                )
            if self._is_auto and self._origin:
                logger.info("The manifold is that of the run it grows from, so none is tried")
            elif self._is_auto:
                settings = resolve(self._given | {"manifold": choose_manifold(self._given, graph)})
            job = self._launch(cluster, token, run_id, settings, graph)
            if self._origin:
                entities, relations = record_untrained(run, graph, self._origin.run)
                origin = replace(
                    self._origin, newly_trained_entities=entities, newly_trained_relations=relations
                )
                job = replace(job, origin=origin)
            return job
        except InputError:
            token.check()
            if is_new:
                run.discard()
            raise

    def _launch(
        self, cluster: Cluster, token: FencingToken, run_id: str, settings: Settings, graph: PreparedGraph
    ) -> TrainingJob:
        settings = with_defaults(
            resolve_for_data(settings, graph), **cluster.size(settings, graph.partitions)
        )
        manifest = self._describe(token, run_id, settings, graph.fingerprint)
        graph.manifest.log_summary()
        logger.info(
            "%s on %s, dimension %d: %s entities, %s relations, %s triples; workers %d, threads %d",
            *(settings.model, settings.manifold, settings.dim),
            *(f"{count:,}" for count in (graph.entities, graph.relations, graph.triples)),
            *(settings.workers, settings.threads),
        )
        return TrainingJob(token, manifest, self._origin)

    def _prepare(
        self, cluster: Cluster, run: Run, settings: Settings, fingerprint: str | None
    ) -> PreparedGraph:
        """Without data of its own to read, a job uses the run's graph, or in a new run the family graph."""
        require_shared_access(cluster, run.location, self._source, settings)
        source = self._source or (run.data if PreparedGraph.exists_at(run.data) else None)
        try:
            return prepare(
                source,
                run.data,
                _WhileClaimed(cluster.executor, self._token) if self._token else cluster.executor,
                reading=settings,
                split_seed=settings.split_seed,
                memory_mb=settings.prepare_memory_mb,
                ancestor=self._ancestor(is_resumed=fingerprint is not None),
                expected_fingerprint=fingerprint,
            )
        except InputError:
            if self._source or fingerprint is None:
                raise
            raise InputError(
                f"{run.data} no longer holds the run's graph: give --data to restore it"
            ) from None

    def _ancestor(self, is_resumed: bool) -> Ancestor | None:
        """A resumed run needs the old run's graph only if it has lost its own."""
        with suppress(InputError, DamagedError) if is_resumed else nullcontext():
            if self._origin:
                old = self._origin.run
                return Ancestor(old.graph(), was_grown=old.settings().init_from is not None)
        return None

    def _describe(
        self, token: FencingToken, run_id: str, settings: Settings, data: str | None
    ) -> RunManifest:
        manifest = RunManifest(
            run_id=run_id, settings=settings.model_dump(), given=sorted(self._given), data_fingerprint=data
        )
        token.check()
        manifest.write(token.run.manifest_file)
        return manifest


@dataclass(frozen=True)
class _WhileClaimed:
    """Stops a superseded job's preparing, before it can replace the newer job's data."""

    executor: Executor
    token: FencingToken

    @property
    def slots(self) -> int:
        return self.executor.slots

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        self.token.check()
        return self.executor.map(function, tasks)


def _resumed(run: Run) -> RunManifest | None:
    """A run without a checkpoint has nothing to lose, so it may begin again in any way."""
    if run.checkpoint_names():
        return run.manifest()
    if not run.is_run_or_empty():
        raise InputError(f"{run.location} holds something other than a run: choose an empty or new --out")
    return None
