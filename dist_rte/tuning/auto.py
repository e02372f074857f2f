"""Choose the manifold by short trials, which together cost less than the run itself."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from math import inf
from typing import Any

from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError, InputError
from dist_rte.executor import usable_cores
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.settings import Settings
from dist_rte.tuning.recognition import recognise_hierarchy
from dist_rte.tuning.sample import sampled
from dist_rte.tuning.trial import require_validation, run_trial

logger = logging.getLogger(__name__)

_CURVED = ("hyperbolic", "spherical")
_SPACES = ("euclidean", *_CURVED)
# Each trial's share of the run's work. There are four, and those in curved space are slower than a flat run.
_SHARE_OF_RUN = 1 / 7
_MOST_TRIPLES = 1_000_000
_LEAST_SHARE_OF_HIERARCHY = 0.9  # of the triples; with more of other relations, trials decide
# Trials ignore the run's resources. With one thread, the same command always makes the same choice.
_TRIAL_RESOURCES = {"workers": 1, "min_workers": None, "threads": 1, "device": "cpu", "backend": None}


def choose_manifold(given: Mapping[str, Any], graph: PreparedGraph) -> str:
    """Return the manifold that validates best in short trials with the `given` settings, which have none.

    Euclidean, hyperbolic and spherical space are tried, and then a product of the better curved one. A
    hierarchy gets hyperbolic space without trials.
    """
    settings = resolve_for_data(resolve(given), graph)
    spaces = [name for name in _SPACES if _suits(given, name)]
    if len(spaces) < 2:
        only = spaces[0] if spaces else str(settings.manifold)
        logger.info("The other settings allow only the %s manifold, so none is tried", only)
        return only
    if "hyperbolic" in spaces and _is_hierarchy(graph):
        logger.info("Chose hyperbolic, because the graph is a hierarchy")
        return "hyperbolic"
    require_validation(graph)
    is_large = graph.triples > _MOST_TRIPLES
    with sampled(graph, _MOST_TRIPLES, settings.seed) if is_large else nullcontext(graph) as small:
        brief = _shortened(settings, graph, small)
        logger.info(
            "Choosing a manifold: %d epochs each, on %s triples", brief["epochs"], f"{small.triples:,}"
        )
        trial = {**given, **_TRIAL_RESOURCES, **brief}
        scores = _scores(trial, small, spaces)
        product = "product-" + max(_CURVED, key=lambda name: scores.get(name, -inf))
        if _suits(given, product):
            scores |= _scores(trial, small, [product])
    best = max(scores, key=scores.__getitem__)
    logger.info("Chose %s", best)
    return best


def _is_hierarchy(graph: PreparedGraph) -> bool:
    """Return whether the graph was prepared as a hierarchy, or nearly all its train triples form one."""
    if graph.manifest.hierarchy:
        return True
    found = recognise_hierarchy(graph, with_held_out=False)
    return found is not None and found.share >= _LEAST_SHARE_OF_HIERARCHY


def _shortened(settings: Settings, whole: PreparedGraph, small: PreparedGraph) -> dict[str, int]:
    """Return the epoch counts at which a trial on the small graph costs a fixed share of the whole run."""
    affordable = int(_SHARE_OF_RUN * settings.epochs * whole.triples / small.triples)
    epochs = min(settings.epochs, max(1, affordable))
    frozen_epochs = settings.frozen_epochs * epochs // settings.epochs
    return {"epochs": epochs, "frozen_epochs": frozen_epochs, "validate_every": 0}


def _suits(given: Mapping[str, Any], manifold: str) -> bool:
    """Return whether the given settings, such as the model and the dimension, allow this manifold."""
    try:
        resolve({**given, "manifold": manifold})
    except InputError:
        return False
    return True


def _scores(given: Mapping[str, Any], graph: PreparedGraph, manifolds: list[str]) -> dict[str, float]:
    """Run a trial of each manifold in parallel, and return their validation figures. Higher is better."""
    stop = threading.Event()
    with ThreadPoolExecutor(usable_cores()) as pool:
        try:
            return dict(zip(manifolds, pool.map(partial(_score, given, graph, stop), manifolds), strict=True))
        finally:
            stop.set()  # Otherwise, after Ctrl-C, the pool would wait for the trials to end.


def _score(given: Mapping[str, Any], graph: PreparedGraph, stop: threading.Event, manifold: str) -> float:
    """Run one trial and return its last validation figure, higher being better, or -inf if it did not end."""
    settings = resolve_for_data(resolve({**given, "manifold": manifold}), graph)
    try:
        validations = list(run_trial(graph, settings, must_stop=stop.is_set))
    except DivergedError:
        logger.info("  %-20s diverged", manifold)
        return -inf
    if not validations:  # it was stopped
        return -inf
    figure = validations[-1].now
    logger.info("  %-20s %s %.4f", manifold, figure.name, figure.value)
    return figure.score
