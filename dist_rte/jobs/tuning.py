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
from dist_rte.data.prepare import task_of
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError, InputError
from dist_rte.jobs.locations import PathLike, new_run_path, output_location
from dist_rte.jobs.preparation import prepare_on_cluster
from dist_rte.jobs.supervision import Supervisor
from dist_rte.recipes import Choices, layered
from dist_rte.resolution import refuse_unused, resolve, resolve_for_data, with_defaults
from dist_rte.settings import FIXED_SECTIONS, GrowthSettings, ResourceSettings, Settings, StoppingSettings
from dist_rte.settings.commands import SearchSettings, TuningSettings
from dist_rte.storage import Location
from dist_rte.training.runtime import require_device
from dist_rte.tuning.sample import prepare_sample
from dist_rte.tuning.search import StudyRunner, import_optuna
from dist_rte.tuning.space import carried_over, space_around
from dist_rte.tuning.study import STUDY_NAME, Study, Trial
from dist_rte.tuning.trial import require_validation

logger = logging.getLogger(__name__)

_SAVE_SECONDS = 2  # between saves of the study, since a small graph has dozens of trials a second
# The settings that decide what is learned. They stay the same throughout a study, unless they are searched.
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
    choices = layered(recipe, config, flags)
    given = choices.settings
    if any(map(given.get, GrowthSettings.model_fields)):
        raise InputError("trials start from nothing, so tune takes neither init_from nor freeze_old")
    if given.get("manifold") == "auto":
        del given["manifold"]  # the search chooses it
    import_optuna()
    settings = Settings.parse(given)
    folder = output_location(new_run_path() if out is None else out, settings.stall_seconds)
    source = source_of(data, settings.stall_seconds)  # once, since data in memory may be an iterator
    if settings.task == "hierarchy" or task_of(source):
        raise InputError("tune searches the settings of the task links. Train a hierarchy with its defaults")
    if settings.holdout == 0:
        raise InputError("settings are chosen on validation triples, and holdout 0 draws none")
    with open_cluster(settings) as cluster:
        return Supervisor(settings.retries).run_with_retries(
            _TuningDriver(source, folder, choices, asked, cluster).attempt
        )


class _TuningDriver:
    """Makes the attempts at a search for settings, whose trials are stored as a study in `folder`."""

    def __init__(
        self, data: Source, folder: Location, choices: Choices, limits: SearchSettings, cluster: Cluster
    ) -> None:
        self._data, self._folder, self._limits, self._cluster = data, folder, limits, cluster
        self._given, self._explicit = choices
        self._config, self._settings = folder / "best.toml", resolve(self._given)

    def attempt(self) -> dict[str, Any]:
        """Start or resume the study, run trials until its limits are reached, and return its summary."""
        settings, limits = self._settings, self._limits
        executor, capacity = self._cluster.for_trials(settings)
        if not self._cluster.is_remote:
            require_device(settings)
        study = Study.open(self._folder) or Study()
        if not study.trials:  # a study that has begun can always be resumed with the same command
            refuse_unused(self._explicit, settings)
        terms = settings.model_dump(include={*_LEARNING, "split_seed"})
        study.require_same(terms | {"sample_triples": limits.sample_triples})
        whole, graph = self._prepare(study)
        whole.manifest.log_summary()
        resolved = partial(self._resolved, graph)
        space = space_around(resolved, self._given)
        defaults = resolved({}).model_dump(include=_LEARNING)
        study.require_same({"settings to search": space, "fixed settings or defaults": defaults})
        if not space:
            limits = limits.model_copy(update={"trials": 1})
        at_once = settings.workers or capacity
        logger.info("Study: %s", self._folder)
        logger.info("Searching %s; trials at once: %d", ", ".join(space) or "nothing", at_once)
        save_due = 0.0
        try:
            with closing(StudyRunner(study, graph, space, resolved).run(executor, at_once, limits)) as trials:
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
        """Prepare the data, and return the whole graph and the one that trials train on.

        The second is a sample if the graph is large. If the data is refused, the study's folder is left as it
        was.
        """
        folder, most, before = self._folder, self._limits.sample_triples, self._folder.children()
        data, sample = folder / "data", folder / "sample"
        # Once there are trials, new ones must use the same stored graphs, or they could not be compared.
        kept = PreparedGraph.open(data) if study.trials and PreparedGraph.exists_at(data) else None
        if STUDY_NAME not in before:
            study.save(folder)  # This marks the folder as a study's, in case preparing is interrupted.
        try:
            whole = graph = prepare_on_cluster(
                self._data, data, self._settings, kept.fingerprint if kept else None
            )
            if whole.triples > most:
                logger.info("Trials train on a sample of about %s triples", f"{most:,}")
                if kept and PreparedGraph.exists_at(sample):
                    graph = PreparedGraph.open(sample)
                else:
                    graph = prepare_sample(whole, sample, most, self._settings.seed)
            require_validation(graph)
            study.require_same({"data": graph.fingerprint})
        except InputError:
            for name in {"data", "sample", STUDY_NAME}.difference(before):
                (folder / name).remove()
            if not folder.children():
                folder.remove()
            raise
        return whole, graph

    def _resolved(self, graph: PreparedGraph, drawn: Mapping[str, Any]) -> Settings:
        """Return a trial's complete settings, given the values drawn for it.

        Unless the user says otherwise it has one thread, which makes it repeatable.
        """
        return with_defaults(resolve_for_data(resolve(self._given | dict(drawn)), graph), threads=1)

    def _save(self, study: Study, whole: PreparedGraph, graph: PreparedGraph) -> dict[str, Any]:
        """Save the study and best.toml, and return the values that the best trial changes from the defaults.

        The file gives every setting that decides what is learned, rescaled from the trials' graph to the
        whole one.
        """
        study.save(self._folder)
        drawn = study.best.drawn if study.best else {}
        changes = carried_over(drawn, self._resolved(graph, {}), self._resolved(whole, {}))
        settings = self._resolved(whole, changes)
        names = _LEARNING | set(self._given).difference(ResourceSettings.model_fields)
        values = settings.model_dump(mode="json", include=names, exclude_none=True)
        # JSON writes numbers, booleans, strings and lists just as TOML does.
        lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())
        self._config.write("".join(lines).encode())
        return changes

    def _summary(self, study: Study, changes: dict[str, Any], sampled_triples: int | None) -> dict[str, Any]:
        """Return the report that `dist-rte tune` prints."""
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
    """Return a trial's best validation figure and its epoch, or None if the trial did not complete."""
    return {trial.result.name: trial.result.value, "epoch": trial.result.epoch} if trial.result else None


def _describe(trial: Trial) -> str:
    """Return a trial's line in the log: its outcome, its time, and the values that were drawn for it."""
    outcome = f"{trial.result.name} {trial.result.value:.4f}" if trial.result else trial.state
    drawn = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in trial.drawn.items()
    )
    return f"{outcome}  {trial.seconds:.1f} s  {drawn or 'the defaults'}"
