"""Run a search's trials: Optuna proposes settings, and an executor trains them on threads or on Ray."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from types import ModuleType
from typing import Any

from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError, InputError
from dist_rte.executor import Executor
from dist_rte.extras import import_extra
from dist_rte.settings import Settings
from dist_rte.settings.commands import SearchSettings
from dist_rte.storage import in_background
from dist_rte.tuning.space import Range, Resolver, Space
from dist_rte.tuning.study import Study, Trial
from dist_rte.tuning.trial import run_trial

# At these percentages of its epochs, the rungs, a trial is pruned if it scores below earlier trials' median.
_RUNGS = (10, 25, 50)
_TRIALS_FOR_A_MEDIAN = 3
_RANDOM_TRIALS = 6


def import_optuna() -> ModuleType:
    """Return the optuna module, or raise an InputError that says how to install it."""
    return import_extra("optuna", "tune", "tune")


@dataclass
class _Deadline:
    """The time at which trials must stop, by the wall clock, since they may run on other machines.

    Trials in other processes have their own copy, and so do not see later changes to `at`.
    """

    at: float

    def has_passed(self) -> bool:
        return time.time() >= self.at


@dataclass(frozen=True)
class _TrialTask:
    """Everything that a thread or a Ray task needs to run one trial."""

    graph: PreparedGraph
    settings: Settings
    drawn: dict[str, Any]
    thresholds: dict[int, float]  # by rung: the trial is pruned there if its score is lower
    deadline: _Deadline


class StudyRunner:
    """Adds trials to a study. `resolved` turns the values drawn from `space` into a trial's settings."""

    def __init__(self, study: Study, graph: PreparedGraph, space: Space, resolved: Resolver) -> None:
        self._study, self._graph, self._resolved = study, graph, resolved
        self._sampler = _OptunaSampler(study.trials, space, resolved({}))

    def run(self, executor: Executor, at_once: int, limits: SearchSettings) -> Generator[Trial, None, None]:
        """Run up to `at_once` trials at a time until a limit is reached, and add and yield each as it ends.

        The defaults are tried first. Trials that are still running when the time budget ends are dropped.
        """
        study = self._study
        began = time.time() - study.seconds
        deadline = _Deadline(began + limits.budget_seconds)
        running: dict[Future[Trial | None], int] = {}
        needs_defaults = study.of_defaults is None
        try:
            while True:
                room = min(at_once, limits.trials - len(study.trials)) if limits.trials else at_once
                while (len(running) < room or needs_defaults) and not deadline.has_passed():
                    number, drawn = self._sampler.ask(defaults=needs_defaults)
                    running[
                        in_background(
                            partial(self._try, executor, drawn, self._pruning_thresholds(), deadline)
                        )
                    ] = number
                    needs_defaults = False
                if not running:
                    return
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    number, trial = running.pop(ended), ended.result()
                    if trial:
                        self._sampler.tell(number, trial)
                        study.trials.append(trial)
                        study.seconds = time.time() - began
                        yield trial
        finally:
            study.seconds, deadline.at = time.time() - began, 0

    def _try(
        self, executor: Executor, drawn: dict[str, Any], thresholds: dict[int, float], deadline: _Deadline
    ) -> Trial | None:
        """Run a trial of the drawn values on the executor. Return it, or None if time ran out."""
        try:
            settings = self._resolved(drawn)
        except InputError:  # Values that are each valid may still conflict.
            return Trial(drawn=drawn, state="refused")
        (trial,) = executor.map(
            _run, [_TrialTask(self._graph, settings, drawn, thresholds if drawn else {}, deadline)]
        )
        return trial

    def _pruning_thresholds(self) -> dict[int, float]:
        """Return earlier trials' median validation score at each percentage of epochs that enough reached."""
        trials = self._study.trials
        merits = {rung: [trial.merits[rung] for trial in trials if rung in trial.merits] for rung in _RUNGS}
        return {rung: median(seen) for rung, seen in merits.items() if len(seen) >= _TRIALS_FOR_A_MEDIAN}


def _run(task: _TrialTask) -> Trial | None:
    """Train one trial until it completes, is pruned or diverges, and return it, or None if time ran out."""
    started = time.monotonic()
    merits: dict[int, float] = {}
    rungs = {-(-task.settings.epochs * rung // 100): rung for rung in _RUNGS}

    def ended(**how: Any) -> Trial:
        return Trial(drawn=task.drawn, merits=merits, seconds=round(time.monotonic() - started, 3), **how)

    try:
        with closing(run_trial(task.graph, task.settings, rungs, task.deadline.has_passed)) as validations:
            for now, result in validations:
                if rung := rungs.get(now.epoch):
                    merits[rung] = now.score
                if result:
                    return ended(state="complete", result=result)
                if rung in task.thresholds and now.score < task.thresholds[rung]:
                    return ended(state="pruned")
    except DivergedError:
        return ended(state="diverged")
    return None


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """Silence Optuna's progress lines within this context, and restore its verbosity afterwards."""
    optuna_logging = import_optuna().logging
    verbosity = optuna_logging.get_verbosity()
    optuna_logging.set_verbosity(optuna_logging.WARNING)
    try:
        yield
    finally:
        optuna_logging.set_verbosity(verbosity)


class _OptunaSampler:
    """Proposes values for trials with Optuna's TPE sampler.

    Optuna's study is kept only in memory. When a search resumes, it is rebuilt from the `earlier` trials.
    """

    def __init__(self, earlier: list[Trial], space: Space, defaults: Settings) -> None:
        optuna = import_optuna()
        kinds, self._pruned = optuna.distributions, optuna.trial.TrialState.PRUNED
        self._distributions = {
            name: kinds.FloatDistribution(*axis, log=True)
            if isinstance(axis, Range)
            else kinds.CategoricalDistribution(axis)
            for name, axis in space.items()
        }
        self._defaults = {name: getattr(defaults, name) for name in space}
        # With the first job's seed, a resumed study would draw the same trials again.
        seed = (defaults.seed + len(earlier)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        with _quiet_optuna():
            self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._asked: dict[int, Any] = {}
        for trial in earlier:
            self._study.enqueue_trial(trial.drawn or self._defaults)
            self.tell(self.ask()[0], trial)

    def ask(self, defaults: bool = False) -> tuple[int, dict[str, Any]]:
        """Return a new trial's number and its drawn values, which are empty for the trial of the defaults."""
        if defaults:
            self._study.enqueue_trial(self._defaults)
        asked = self._study.ask(self._distributions)
        self._asked[asked.number] = asked
        return asked.number, {} if defaults else asked.params

    def tell(self, number: int, trial: Trial) -> None:
        """Report how the trial with this number ended.

        Diverged and refused trials are reported as pruned at the start. Optuna ranks a pruned trial by how
        far it came, but would learn nothing from a failed one.
        """
        asked = self._asked.pop(number)
        for rung, score in trial.merits.items() if trial.state == "pruned" else ():
            asked.report(score, rung)
        with _quiet_optuna():
            if trial.result:
                self._study.tell(asked, trial.result.score)
            else:
                self._study.tell(asked, state=self._pruned)
