"""The driver of a training job: it checks the request, prepares the data and starts the workers.

Only the job with a run's newest fencing token may write to the run. Acquiring a token therefore stops any
older job that is still training there.
"""

import logging
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.checkpoint.run import FencingToken, Run
from dist_rte.cluster.interface import Cluster
from dist_rte.cluster.selection import open_cluster
from dist_rte.data.given import Data, Source, source_of
from dist_rte.data.lineage import Ancestor
from dist_rte.data.prepare import check_choices, check_source, prepare, task_of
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
from dist_rte.jobs.planning import PlannedJob, require_local_memory
from dist_rte.jobs.supervision import Supervisor
from dist_rte.report.tensorboard_log import require_tensorboard, with_tensorboard
from dist_rte.resolution import refuse_changes, refuse_unused, resolve, resolve_for_data
from dist_rte.settings import Settings, SplitSettings
from dist_rte.settings.defaults import with_defaults
from dist_rte.training.events import Event
from dist_rte.training.loop.progress import continued
from dist_rte.training.runtime import require_compiler, require_device
from dist_rte.training.warm_start.origin import Origin, with_origin
from dist_rte.training.worker import TrainingJob
from dist_rte.tuning.auto import choose_manifold

logger = logging.getLogger(__name__)


def train(
    data: Data | None,
    out: PathLike | None,
    given: Mapping[str, Any],
    watch: Callable[[Event], None] | None = None,
    cluster: Cluster | None = None,
    explicit: Collection[str] = (),
) -> tuple[Run, dict[str, Any]]:
    """Start or resume the run in `out`, train it to its end, and return it with its summary.

    Args:
        data: The triples. None stands for the run's own graph, or in a new run the generated family graph.
        given: Values of settings by name, from flags, a config file or a recipe. The others get defaults.
        watch: Called with each event of training, such as the end of an epoch.
        cluster: Where the workers run. By default it is chosen from the settings.
        explicit: The names in `given` that are refused if the run would ignore them. They are those that
            the user typed, and not those of a recipe or of a config that lists every setting.
    """
    asked = Settings.parse(given)
    if asked.tensorboard:
        require_tensorboard()
    source = None if data is None else source_of(data, asked.stall_seconds)
    request = _Request(source, new_run_path() if out is None else out, asked, explicit)
    supervisor = Supervisor(asked.retries, watch)
    with nullcontext(cluster) if cluster else open_cluster(asked) as opened:
        return supervisor.run_with_retries(_TrainingDriver(request, opened, supervisor).attempt)


@dataclass(frozen=True)
class _Request:
    """What the user asked for. In `asked`, only the settings that were given count as set."""

    source: Source | None
    out: PathLike
    asked: Settings
    explicit: Collection[str]

    @property
    def chooses_manifold(self) -> bool:
        """Whether the user asked for the manifold to be chosen by short trials."""
        return self.asked.manifold == "auto"

    def given_for(self, run: Run, resumed: RunManifest | None) -> dict[str, Any]:
        """Return the given settings by name, without a manifold of `auto`.

        If the job uses a graph that the run already has, the earlier job's flags for reading and splitting
        the data are added, unless the user gave others. A prepared hierarchy adds its task.
        """
        given = self.asked.model_dump(exclude_unset=True, exclude_none=True)
        if self.chooses_manifold:
            del given["manifold"]
        if not resumed:
            given = task_of(self.source_for(run)) | given
        if not resumed and (self.source is not None or not PreparedGraph.exists_at(run.data)):
            return given
        before = (resumed or run.manifest()).parsed_settings()
        split = before.model_dump(include=set(SplitSettings.model_fields), exclude_defaults=True)
        return before.reading_choices() | before.hierarchy_choices() | split | given

    def source_for(self, run: Run) -> Source | None:
        """Return the data that was given, or else the run's own graph if it has one."""
        return self.source or (run.data if PreparedGraph.exists_at(run.data) else None)


@dataclass(frozen=True)
class _Setup:
    """A request once it has been checked against the run's folder, and before the data is read."""

    run: Run
    given: dict[str, Any]  # by name, without what the model's defaults or a warm start add
    settings: Settings  # resolved, except for those that depend on the data or the cluster
    origin: Origin | None  # the old run, in a warm start


class _TrainingDriver:
    """Makes the attempts at one training job, and keeps its fencing token between them."""

    def __init__(self, request: _Request, cluster: Cluster, supervisor: Supervisor) -> None:
        self._request, self._cluster, self._supervisor = request, cluster, supervisor
        self._unacquired_token: FencingToken | None = None
        self._token: FencingToken | None = None
        self._job: TrainingJob | None = None

    def attempt(self) -> tuple[Run, dict[str, Any]]:
        """Run the workers once, and return the run with its summary. A retry reuses the prepared job."""
        try:
            job = self._job = (
                replace(self._job, token=self._acquire_token()) if self._job else self._new_job()
            )
            # The prepared data is inside the run, so a worker that sees the token's file sees the data too.
            check = partial(require_visible, job.token.file)
            summary = self._cluster.run(
                PlannedJob(job), check, job.settings, with_tensorboard(self._supervisor.channel, job)
            )
        except (DamagedError, StorageError, FileNotFoundError):
            if self._token:
                self._token.check()  # If a newer job has deleted our files, report the takeover instead.
            raise
        began = self._supervisor.began
        return job.token.run, summary | {"resumed_from_epoch": began and began.resumed_from_epoch}

    def _acquire_token(self) -> FencingToken:
        """Acquire the job's fencing token, or renew it if the job has one already, and return it."""
        assert self._unacquired_token is not None
        self._token = self._token.renew() if self._token else self._unacquired_token.acquire()
        return self._token

    def _new_job(self) -> TrainingJob:
        """Check the request, prepare the data, and return the job that each worker is to run."""
        run = Run(output_location(self._request.out, self._request.asked.stall_seconds))
        # The token is made first, so that of two jobs on one run, the one that was started later wins.
        self._unacquired_token = self._unacquired_token or run.new_token()
        resumed = _manifest_to_resume(run)
        setup = self._resolve(run, resumed)
        self._check_machines_and_data(setup, is_resumed=resumed is not None)
        logger.info("Run: %s", run.location)
        return self._resume(setup, resumed) if resumed else self._start(setup)

    def _resolve(self, run: Run, resumed: RunManifest | None) -> _Setup:
        """Combine the given settings with inherited ones and defaults, and refuse any without an effect."""
        given = self._request.given_for(run, resumed)
        _refuse_growing_a_hierarchy(given)
        chosen, origin = with_origin(given, resumed)
        _refuse_growing_a_hierarchy(chosen)
        if resumed and self._request.chooses_manifold:
            chosen["manifold"] = resumed.settings["manifold"]
        settings = resolve(chosen, resumed)
        earlier = resumed.parsed_settings() if resumed else origin.run.settings() if origin else None
        for_trials = {"max_radius"} if self._request.chooses_manifold else set()
        refuse_unused(set(self._request.explicit) - for_trials, settings, earlier)
        return _Setup(run, given, settings, origin)

    def _check_machines_and_data(self, setup: _Setup, is_resumed: bool) -> None:
        """Raise an InputError if the old run of a warm start, the device or the data cannot be used."""
        if setup.origin and not is_resumed:
            self._cluster.on_each_machine(partial(require_visible, setup.origin.folder))
        if not self._cluster.is_remote:
            require_device(setup.settings)
            require_compiler(setup.settings)
        if self._request.source:
            check_source(self._request.source, setup.settings)
        check_choices(self._request.source_for(setup.run), setup.settings.task, self._request.asked)

    def _resume(self, setup: _Setup, resumed: RunManifest) -> TrainingJob:
        """Return the job that continues a run from its checkpoints.

        The fencing token is acquired after all checks, so that a mistaken command cannot stop a running job.
        """
        refuse_changes(setup.settings, resumed)
        graph = self._prepare(setup, resumed.data_fingerprint)
        settings = resolve_for_data(setup.settings, graph)
        refuse_changes(settings, resumed)
        if latest := next(setup.run.readable_checkpoints(), None):
            continued(latest.progress, settings)  # This refuses fewer epochs than the run has reached.
        require_local_memory(self._cluster, graph, settings)
        return self._job_for(replace(setup, settings=settings), graph, self._acquire_token(), resumed.run_id)

    def _start(self, setup: _Setup) -> TrainingJob:
        """Return the job that trains a run from its beginning. Bad input leaves no new folder behind.

        The fencing token is acquired first, because preparing may replace the data of an older job.
        """
        run, run_id = setup.run, uuid.uuid4().hex
        is_new_folder = not run.manifest_file.exists()
        token = self._acquire_token()
        if _manifest_to_resume(run):  # An older job has just committed its first checkpoint.
            return self._new_job()
        _write_manifest(setup, token, run_id, data_fingerprint=None)
        try:
            graph = self._prepare(setup, expected_fingerprint=None)
            if "split_seed" in self._request.explicit:
                _check_split_seed(setup.settings.split_seed, graph)
            if self._request.chooses_manifold:
                setup = _with_chosen_manifold(setup, graph)
            return _with_untrained_names_recorded(self._job_for(setup, graph, token, run_id), graph)
        except InputError:
            token.check()
            if is_new_folder:
                run.discard()
            raise

    def _job_for(self, setup: _Setup, graph: PreparedGraph, token: FencingToken, run_id: str) -> TrainingJob:
        """Add the defaults that depend on the graph and the cluster, store them, and return the job."""
        resources = self._cluster.size(setup.settings, graph.partitions)
        settings = with_defaults(resolve_for_data(setup.settings, graph), **resources)
        require_local_memory(self._cluster, graph, settings)
        manifest = _write_manifest(replace(setup, settings=settings), token, run_id, graph.fingerprint)
        graph.manifest.log_summary()
        logger.info(
            "%s on %s, dimension %d: %s entities, %s relations, %s triples; workers %d, threads %d",
            *(settings.model, settings.manifold, settings.dim),
            *(f"{count:,}" for count in (graph.entities, graph.relations, graph.triples)),
            *(settings.workers, settings.threads),
        )
        return TrainingJob(token, manifest, setup.origin)

    def _prepare(self, setup: _Setup, expected_fingerprint: str | None) -> PreparedGraph:
        """Prepare the data inside the run, and return it. A resumed run gives its graph's fingerprint."""
        run, settings, source = setup.run, setup.settings, self._request.source
        is_resumed, executor = expected_fingerprint is not None, self._cluster.executor
        require_shared_access(self._cluster, run.location, source, settings)
        try:
            return prepare(
                self._request.source_for(run),
                run.data,
                _FencedExecutor(executor, self._token) if self._token else executor,
                reading=settings,
                hierarchy=settings if settings.task == "hierarchy" else None,
                split_seed=settings.split_seed,
                holdout=settings.holdout,
                memory_mb=settings.prepare_memory_mb,
                ancestor=_ancestor(setup.origin, is_resumed) if setup.origin else None,
                expected_fingerprint=expected_fingerprint,
            )
        except InputError:
            if source or not is_resumed:
                raise
            raise InputError(
                f"{run.data} no longer holds the run's graph: give --data to restore it"
            ) from None


@dataclass(frozen=True)
class _FencedExecutor:
    """An executor that checks a fencing token before each stage of preparing the data.

    A job that has been superseded then stops before it can replace the newer job's data.
    """

    executor: Executor
    token: FencingToken

    @property
    def slots(self) -> int:
        return self.executor.slots

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        self.token.check()
        return self.executor.map(function, tasks)


def _manifest_to_resume(run: Run) -> RunManifest | None:
    """Return the run's manifest if it has a checkpoint. Without one, it may start again with any settings."""
    if run.checkpoint_names():
        return run.manifest()
    if not run.is_run_or_empty():
        raise InputError(f"{run.location} holds something other than a run: choose an empty or new --out")
    return None


def _refuse_growing_a_hierarchy(chosen: Mapping[str, Any]) -> None:
    """Raise an InputError if the settings, with or without those of the old run, warm start a hierarchy."""
    if chosen.get("init_from") and chosen.get("task") == "hierarchy":
        raise InputError(
            "init_from is for the task links. A hierarchy starts from its own structure: train it without"
        )


def _write_manifest(
    setup: _Setup, token: FencingToken, run_id: str, data_fingerprint: str | None
) -> RunManifest:
    """Write the settings to the run's run.json, unless a newer job has taken over, and return them."""
    manifest = RunManifest(
        run_id=run_id,
        settings=setup.settings.model_dump(),
        given=sorted(setup.given),
        data_fingerprint=data_fingerprint,
    )
    token.check()
    manifest.write(setup.run.manifest_file)
    return manifest


def _check_split_seed(asked: int, graph: PreparedGraph) -> None:
    """Refuse a split seed that is not the one which drew the graph's splits. Given splits accept any."""
    drawn_with = graph.manifest.split_seed
    if drawn_with is None:
        cause = "this data comes with its own splits" if graph.manifest.has_given_splits else "holdout is 0"
        logger.info("split_seed has no effect here, because %s", cause)
    elif drawn_with != asked:
        raise InputError(
            f"split_seed is {asked}, but this data was prepared with split seed {drawn_with}: "
            "leave split_seed out, or prepare the data again"
        )


def _with_chosen_manifold(setup: _Setup, graph: PreparedGraph) -> _Setup:
    """Return the setup with the manifold that does best in short trials. A warm start keeps the old one."""
    if setup.origin:
        logger.info("The manifold is that of the run it grows from, so none is tried")
        return setup
    return replace(setup, settings=resolve(setup.given | {"manifold": choose_manifold(setup.given, graph)}))


def _with_untrained_names_recorded(job: TrainingJob, graph: PreparedGraph) -> TrainingJob:
    """In a warm start, record in the run which names have never been trained, and return the job.

    The job is told which of the old run's rows still hold random values, so that it does not copy them.
    """
    if job.origin is None:
        return job
    entities, relations = record_untrained(job.token.run, graph, job.origin.run)
    origin = replace(job.origin, newly_trained_entities=entities, newly_trained_relations=relations)
    return replace(job, origin=origin)


def _ancestor(origin: Origin, is_resumed: bool) -> Ancestor | None:
    """Return the graph of a warm start's old run, whose training triples must not be held out.

    A resumed run needs it only to rebuild a lost graph, so there an unreadable one gives None.
    """
    try:
        return Ancestor(origin.run.graph(), was_grown=origin.run.settings().init_from is not None)
    except (InputError, DamagedError):
        if is_resumed:
            return None
        raise
