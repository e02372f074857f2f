"""Choose the manifold by short trials, which together cost less than the run itself."""

import logging
from collections.abc import Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError, InputError
from dist_rte.executor import LocalExecutor
from dist_rte.training.resolution import resolve, resolve_for_data
from dist_rte.tuning.sample import sampled
from dist_rte.tuning.trial import Figure, require_validation, run_trial

logger = logging.getLogger(__name__)

_SPACES = ("euclidean", "hyperbolic", "spherical")
# Four trials, of which the curved ones are slower than a flat run.
_SHARE_OF_RUN = 1 / 7
_MOST_TRIPLES = 1_000_000
# Whatever the run's resources. With one thread, the same command makes the same choice.
_HERE = {"workers": 1, "min_workers": None, "threads": 1, "device": "cpu", "backend": None}


def choose_manifold(given: Mapping[str, Any], graph: PreparedGraph) -> str:
    """Try the three spaces, and then the product of the better curved one. `given` has no manifold."""
    settings = resolve_for_data(resolve(given), graph)
    spaces = [name for name in _SPACES if _suits(given, name)]
    if len(spaces) == 1:
        logger.info("The other settings allow only the %s manifold, so none is tried", spaces[0])
        return spaces[0]
    require_validation(graph)
    with (
        sampled(graph, _MOST_TRIPLES, settings.seed)
        if graph.triples > _MOST_TRIPLES
        else nullcontext(graph) as small
    ):
        epochs = min(
            settings.epochs, max(1, int(_SHARE_OF_RUN * settings.epochs * graph.triples / small.triples))
        )
        logger.info("Choosing a manifold: %d epochs each, on %s triples", epochs, f"{small.triples:,}")
        brief = {
            "epochs": epochs,
            "validate_every": 0,
            "frozen_epochs": settings.frozen_epochs * epochs // settings.epochs,
        }
        merit_of = partial(_merit, {**given, **_HERE, **brief}, small)
        merits = dict(zip(spaces, LocalExecutor().map(merit_of, spaces), strict=True))
        product = "product-" + max(_SPACES[1:], key=lambda name: merits.get(name, -float("inf")))
        if _suits(given, product):
            merits[product] = merit_of(product)
    best = max(merits, key=merits.__getitem__)
    logger.info("Chose %s", best)
    return best


def _suits(given: Mapping[str, Any], manifold: str) -> bool:
    try:
        resolve({**given, "manifold": manifold})
    except InputError:
        return False
    return True


def _merit(given: Mapping[str, Any], graph: PreparedGraph, manifold: str) -> float:
    settings = resolve_for_data(resolve({**given, "manifold": manifold}), graph)
    try:
        with closing(run_trial(graph, settings)) as validations:
            figure: Figure = next(validations).now
    except DivergedError:
        logger.info("  %-20s diverged", manifold)
        return -float("inf")
    logger.info("  %-20s %s %.4f", manifold, figure.name, figure.value)
    return figure.merit
