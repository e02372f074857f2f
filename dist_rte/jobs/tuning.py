"""The driver of a search for settings: check, prepare, run the trials, and write the best as a config."""

import json
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

from dist_rte.cluster.interface import Cluster
from dist_rte.cluster.selection import open_cluster
from dist_rte.data.given import Data, Source, source_of
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError, InputError
from dist_rte.jobs.locations import PathLike, new_run_path, output_location
from dist_rte.jobs.preparation import prepare_on_site
from dist_rte.jobs.supervision import Supervisor
from dist_rte.recipes import explicit_names, layered
from dist_rte.resolution import refuse_unused, resolve, resolve_for_data, with_defaults
from dist_rte.settings import FIXED_SECTIONS, GrowthSettings, ResourceSettings, Settings, StoppingSettings
from dist_rte.settings.commands import SearchSettings, TuningSettings
from dist_rte.storage import Location
from dist_rte.training.worker import require_device
from dist_rte.tuning.sample import prepare_sample
from dist_rte.tuning.search import Search, import_optuna
from dist_rte.tuning.space import carried_over, space_around
from dist_rte.tuning.study import STUDY_NAME, Study, Trial
from dist_rte.tuning.trial import require_validation

logger = logging.getLogger(__name__)

_SAVE_SECONDS = 2  # a small graph has dozens of trials a second
_LEARNING = {name for section in (*FIXED_SECTIONS, StoppingSettings) for name in section.model_fields}


def tune(
    data: Data,
    out: PathLike | None = None,
    *,
    recipe: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search as `dist-rte tune` does, and return its summary. Each of its flags is a keyword."""
    asked = TuningSettings.parse(options)
    flags = asked.model_dump(exclude_unset=True, exclude_none=True, exclude=set(SearchSettings.model_fields))
    given = layered(recipe, config, flags)
    if any(map(given.get, GrowthSettings.model_fields)):
        raise InputError("trials start from nothing, so tune takes neither init_from nor freeze_old")
    if given.get("manifold") == "auto":
        del given["manifold"]  # the search chooses it
    import_optuna()
    settings = Settings.parse(given)
    folder = output_location(new_run_path() if out is None else out, settings.stall_seconds)
    source = source_of(data, settings.stall_seconds)  # once, since data in memory may be an iterator
    with open_cluster(settings) as cluster:
        return Supervisor(settings.retries).run_with_retries(
            _Driver(source, folder, given, asked, cluster).attempt
        )


class _Driver:
    def __init__(
        self, data: Source, folder: Location, given: dict[str, Any], limits: SearchSettings, cluster: Cluster
    ) -> None:
        self._data, self._folder, self._given, self._limits, self._cluster = (
            data,
            folder,
            given,
            limits,
            cluster,
        )
        self._config, self._settings = folder / "best.toml", resolve(given)

    def attempt(self) -> dict[str, Any]:
        settings, limits = self._settings, self._limits
        executor, fit = self._cluster.for_trials(settings)
        if not self._cluster.is_remote:
            require_device(settings)
        study = Study.open(self._folder) or Study()
        if not study.trials:  # a study that has begun can always be resumed with the same command
            refuse_unused(explicit_names(self._given), settings)
        terms = settings.model_dump(include={*_LEARNING, "split_seed"})
        study.hold_to(terms | {"sample_triples": limits.sample_triples})
        whole, graph = self._prepare(study)
        whole.manifest.log_summary()
        resolved = partial(self._resolved, graph)
        space = space_around(resolved, self._given)
        defaults = resolved({}).model_dump(include=_LEARNING)
        study.hold_to({"settings to search": space, "fixed settings or defaults": defaults})
        if not space:
            limits = limits.model_copy(update={"trials": 1})
        at_once = settings.workers or fit
        logger.info("Study: %s", self._folder)
        logger.info("Searching %s; trials at once: %d", ", ".join(space) or "nothing", at_once)
        save_due = 0.0
        try:
            with closing(Search(study, graph, space, resolved).run(executor, at_once, limits)) as trials:
                for trial in trials:
                    if time.monotonic() > save_due:
                        self._save(study, whole, graph)
                        save_due = time.monotonic() + _SAVE_SECONDS
                    logger.info("trial %d  %s", len(study.trials), _describe(trial))
        finally:
            changes = self._save(study, whole, graph)
        if study.best is None and study.of_defaults:
            raise DivergedError("every trial that ran to its end diverged: try a lower lr in a new --out")
        if study.best is None:
            logger.warning("The budget ended within the first trial: raise --budget-seconds to go on")
        return self._summary(study, changes, None if graph is whole else graph.triples)

    def _prepare(self, study: Study) -> tuple[PreparedGraph, PreparedGraph]:
        """Return the graph, and the one that trials train on. A refusal leaves the folder as it was."""
        folder, most, before = self._folder, self._limits.sample_triples, self._folder.children()
        data, sample = folder / "data", folder / "sample"
        # Once there are trials, the stored graphs are the ones that they can be compared on.
        kept = PreparedGraph.open(data) if study.trials and PreparedGraph.exists_at(data) else None
        if STUDY_NAME not in before:
            study.save(folder)  # which marks the folder as a study's, should preparing be interrupted
        try:
            whole = graph = prepare_on_site(
                self._data, data, self._settings, kept.fingerprint if kept else None
            )
            if whole.triples > most:
                logger.info("Trials train on a sample of about %s triples", f"{most:,}")
                if kept and PreparedGraph.exists_at(sample):
                    graph = PreparedGraph.open(sample)
                else:
                    graph = prepare_sample(whole, sample, most, self._settings.seed)
            require_validation(graph)
            study.hold_to({"data": graph.fingerprint})
        except InputError:
            for name in {"data", "sample", STUDY_NAME}.difference(before):
                (folder / name).remove()
            if not folder.children():
                folder.remove()
            raise
        return whole, graph

    def _resolved(self, graph: PreparedGraph, drawn: Mapping[str, Any]) -> Settings:
        """One thread makes a trial repeatable."""
        return with_defaults(resolve_for_data(resolve(self._given | dict(drawn)), graph), threads=1)

    def _save(self, study: Study, whole: PreparedGraph, graph: PreparedGraph) -> dict[str, Any]:
        """The config pins all that is learned, for the whole graph. Returns what it changes."""
        study.save(self._folder)
        drawn = study.best.drawn if study.best else {}
        changes = carried_over(drawn, self._resolved(graph, {}), self._resolved(whole, {}))
        settings = self._resolved(whole, changes)
        names = _LEARNING | set(self._given).difference(ResourceSettings.model_fields)
        values = settings.model_dump(mode="json", include=names, exclude_none=True)
        # JSON spells numbers, truth values, text and lists as TOML does.
        lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())
        self._config.write("".join(lines).encode())
        return changes

    def _summary(self, study: Study, changes: dict[str, Any], sampled_triples: int | None) -> dict[str, Any]:
        best, defaults = study.best, study.of_defaults
        return {
            "config": str(self._config),
            "trials": len(study.trials),
            "states": dict(Counter(trial.state for trial in study.trials)),
            "seconds": study.seconds,
            "sampled_triples": sampled_triples,
            "defaults": defaults and _figures(defaults),
            "best": best and _figures(best),
            "changes": changes,
        }


def _figures(trial: Trial) -> dict[str, float] | None:
    return {trial.result.name: trial.result.value, "epoch": trial.result.epoch} if trial.result else None


def _describe(trial: Trial) -> str:
    outcome = f"{trial.result.name} {trial.result.value:.4f}" if trial.result else trial.state
    drawn = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in trial.drawn.items()
    )
    return f"{outcome}  {trial.seconds:.1f} s  {drawn or 'the defaults'}"
