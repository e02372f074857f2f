"""The driver of a training job: check, prepare, claim the run, and run the workers."""

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from dist_rte.api.access import prove_access, require_visible
from dist_rte.api.outputs import PathLike, new_run_path, output_location
from dist_rte.api.supervision import Supervisor
from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.checkpoint.run import Run
from dist_rte.cluster.site import Site, open_site
from dist_rte.data.prepare import check_source, prepare, prepare_family
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError
from dist_rte.settings import Settings
from dist_rte.storage import Location
from dist_rte.training.events import Event
from dist_rte.training.progress import continued
from dist_rte.training.resolution import refuse_changes, resolve, resolve_for_data, with_defaults
from dist_rte.training.worker import TrainingJob

logger = logging.getLogger(__name__)


def train(
    data: PathLike | None,
    out: PathLike | None,
    given: Mapping[str, Any],
    watch: Callable[[Event], None] | None = None,
    site: Site | None = None,
) -> tuple[Run, dict[str, Any]]:
    """Train, or go on training, and return the run with its summary."""
    asked = Settings.parse(given)
    given = asked.model_dump(exclude_unset=True, exclude_none=True)
    driver = _Driver(data, new_run_path() if out is None else out, given, Supervisor(asked.retries, watch))
    with nullcontext(site) if site else open_site(asked) as opened:
        return driver.supervisor.persist(partial(driver.attempt, opened))


class _Driver:
    def __init__(
        self, data: PathLike | None, out: PathLike, given: dict[str, Any], supervisor: Supervisor
    ) -> None:
        self._out, self._given, self.supervisor = out, given, supervisor
        self._patience = Settings.parse(given).stall_seconds
        self._source = None if data is None else Location.of(data, self._patience)
        self._job: TrainingJob | None = None

    def attempt(self, site: Site) -> tuple[Run, dict[str, Any]]:
        job = self._job = (
            TrainingJob(self._job.claim.renewed(), self._job.settings) if self._job else self._begin(site)
        )
        # The prepared data is in the run, so a worker that sees the claim sees both.
        summary = site.run(job, partial(require_visible, job.claim.file), job.settings, self.supervisor.link)
        began = self.supervisor.began
        return job.claim.run, summary | {"resumed_from_epoch": began and began.resumed_from_epoch}

    def _begin(self, site: Site) -> TrainingJob:
        """Everything is checked before the claim, so that a mistaken command cannot stop a running job."""
        run = Run(output_location(self._out, self._patience))
        resumed = _resumed(run)
        settings = resolve(self._given, resumed)
        if resumed:
            refuse_changes(settings, resumed)
        if self._source:
            check_source(self._source)
        logger.info("Run: %s", run.location)

        is_new = not run.manifest_file.exists()
        try:
            if is_new:
                self._describe(run, settings, None)
            graph = self._prepare(site, run, settings, resumed.data_fingerprint if resumed else None)
            settings = resolve_for_data(settings, graph)
        except InputError:
            if is_new and not run.newest_claim():
                run.discard()
            raise
        settings = with_defaults(settings, **site.size(settings, graph.partitions))
        if resumed:
            refuse_changes(settings, resumed)
            with suppress(DamagedError):  # the workers will fall back to an earlier one
                continued(run.latest_checkpoint().progress, settings)
        claim = run.claim()
        self._describe(run, settings, graph.fingerprint)
        logger.info(
            "%s on %s, dimension %d: %s entities, %s relations, %s triples; workers %d, threads %d",
            *(settings.model, settings.manifold, settings.dim),
            *(f"{count:,}" for count in (graph.entities, graph.relations, graph.triples)),
            *(settings.workers, settings.threads),
        )
        return TrainingJob(claim, settings)

    def _prepare(self, site: Site, run: Run, settings: Settings, fingerprint: str | None) -> PreparedGraph:
        prove_access(site, run.location, self._source)
        options: dict[str, Any] = {"seed": settings.seed, "expected_fingerprint": fingerprint}
        if self._source is None:
            return prepare_family(run.data, site.executor, **options)
        return prepare(self._source, run.data, site.executor, memory_mb=settings.prepare_memory_mb, **options)

    def _describe(self, run: Run, settings: Settings, fingerprint: str | None) -> None:
        manifest = RunManifest(
            settings=settings.model_dump(), given=sorted(self._given), data_fingerprint=fingerprint
        )
        manifest.write(run.manifest_file)


def _resumed(run: Run) -> RunManifest | None:
    """A run without a checkpoint has nothing to lose, so it may begin again in any way."""
    if run.manifest_file.exists():
        manifest = run.manifest()
        return manifest if run.checkpoint_names() else None
    if any(not name.startswith(".") for name in run.location.children()):
        raise InputError(f"{run.location} holds something other than a run: choose an empty or new --out")
    return None
