"""One Optuna study. The driver draws trials, and an executor runs them wherever it does."""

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

# At these percentages of its epochs, a trial ends if it is behind the median of the earlier ones.
_RUNGS = (10, 25, 50)
_TRIALS_FOR_A_MEDIAN = 3
_RANDOM_TRIALS = 6


def import_optuna() -> ModuleType:
    return import_extra("optuna", "tune", "tune")


@dataclass
class _Deadline:
    """By the wall clock, which machines share. Moving it reaches only the trials of this process."""

    at: float

    def has_passed(self) -> bool:
        return time.time() >= self.at


@dataclass(frozen=True)
class _Task:
    graph: PreparedGraph
    settings: Settings
    drawn: dict[str, Any]
    bars: dict[int, float]  # the least merit with which to go on from a rung
    deadline: _Deadline


class Search:
    def __init__(self, study: Study, graph: PreparedGraph, space: Space, resolved: Resolver) -> None:
        self._study, self._graph, self._resolved = study, graph, resolved
        self._adviser = _Adviser(study.trials, space, resolved({}))

    def run(self, executor: Executor, at_once: int, limits: SearchSettings) -> Generator[Trial, None, None]:
        """Add trials to the study, and yield each. Those that the budget's end cuts short are dropped."""
        study = self._study
        began = time.time() - study.seconds
        deadline = _Deadline(began + limits.budget_seconds)
        running: dict[Future[Trial | None], int] = {}
        needs_defaults = study.of_defaults is None
        try:
            while True:
                room = min(at_once, limits.trials - len(study.trials)) if limits.trials else at_once
                while (len(running) < room or needs_defaults) and not deadline.has_passed():
                    number, drawn = self._adviser.ask(defaults=needs_defaults)
                    running[in_background(partial(self._try, executor, drawn, self._bars(), deadline))] = (
                        number
                    )
                    needs_defaults = False
                if not running:
                    return
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    number, trial = running.pop(ended), ended.result()
                    if trial:
                        self._adviser.tell(number, trial)
                        study.trials.append(trial)
                        study.seconds = time.time() - began
                        yield trial
        finally:
            study.seconds, deadline.at = time.time() - began, 0

    def _try(
        self, executor: Executor, drawn: dict[str, Any], bars: dict[int, float], deadline: _Deadline
    ) -> Trial | None:
        try:
            settings = self._resolved(drawn)
        except InputError:  # values that are each usable need not be so together
            return Trial(drawn=drawn, state="refused")
        (trial,) = executor.map(_run, [_Task(self._graph, settings, drawn, bars if drawn else {}, deadline)])
        return trial

    def _bars(self) -> dict[int, float]:
        trials = self._study.trials
        merits = {rung: [trial.merits[rung] for trial in trials if rung in trial.merits] for rung in _RUNGS}
        return {rung: median(seen) for rung, seen in merits.items() if len(seen) >= _TRIALS_FOR_A_MEDIAN}


def _run(task: _Task) -> Trial | None:
    started = time.monotonic()
    merits: dict[int, float] = {}
    rungs = {-(-task.settings.epochs * rung // 100): rung for rung in _RUNGS}

    def ended(**how: Any) -> Trial:
        return Trial(drawn=task.drawn, merits=merits, seconds=round(time.monotonic() - started, 3), **how)

    try:
        with closing(run_trial(task.graph, task.settings, rungs, task.deadline.has_passed)) as validations:
            for now, result in validations:
                if rung := rungs.get(now.epoch):
                    merits[rung] = now.merit
                if result:
                    return ended(state="complete", result=result)
                if rung in task.bars and now.merit < task.bars[rung]:
                    return ended(state="pruned")
    except DivergedError:
        return ended(state="diverged")
    return None


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """Silence Optuna's progress lines, and then give the caller's own studies their verbosity back."""
    optuna_logging = import_optuna().logging
    verbosity = optuna_logging.get_verbosity()
    optuna_logging.set_verbosity(optuna_logging.WARNING)
    try:
        yield
    finally:
        optuna_logging.set_verbosity(verbosity)


class _Adviser:
    """Optuna's study lives in the driver's memory, and is made again from the stored trials."""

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
        if defaults:
            self._study.enqueue_trial(self._defaults)
        asked = self._study.ask(self._distributions)
        self._asked[asked.number] = asked
        return asked.number, {} if defaults else asked.params

    def tell(self, number: int, trial: Trial) -> None:
        """Optuna ranks a pruned trial by how far it came, and it would learn nothing from a failed one."""
        asked = self._asked.pop(number)
        for rung, merit in trial.merits.items() if trial.state == "pruned" else ():
            asked.report(merit, rung)
        with _quiet_optuna():
            if trial.result:
                self._study.tell(asked, trial.result.merit)
            else:
                self._study.tell(asked, state=self._pruned)
