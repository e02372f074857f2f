"""For each relation, the least score of a true triple."""

import logging
from collections.abc import Callable

import numpy as np

from dist_rte.checkpoint.run import Run
from dist_rte.data.prepared import PreparedGraph, has_labels
from dist_rte.errors import InputError
from dist_rte.evaluation.classification import fit_thresholds, with_drawn_negatives
from dist_rte.formulas.optimizers import SGD
from dist_rte.inference.known import Known
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.parameter_server.shard import Shard, Sizes
from dist_rte.scoring.known import KnownTriples, Lists, role_of
from dist_rte.triples import TAIL

logger = logging.getLogger(__name__)


def thresholds_of(
    run: Run, checkpoint: str, graph: PreparedGraph, score: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Those that the run stores. If it has none for this checkpoint, those that evaluation would fit."""
    result = run.result_of(checkpoint)
    if result and result.thresholds is not None:
        return np.array(result.thresholds)
    examples = graph.held_out("valid")
    if not len(examples.triples):
        raise InputError("the run has no thresholds, and no validation triples to choose them on")
    if not has_labels(examples):
        logger.info("The validation split has no false triples, so thresholds are fitted on drawn ones")
        owner = Shard([], SGD, Sizes(np.array([0, graph.entities]), graph.relations), SoloGroup())
        known, random = KnownTriples(graph, owner), np.random.default_rng(len(examples.triples))
        examples = with_drawn_negatives(
            examples.triples, known, _tails(graph, examples.triples[:, 1]), owner, random
        )
    assert examples.labels is not None
    return fit_thresholds(score(examples.triples), examples.labels, examples.triples[:, 1], graph.relations)


def _tails(graph: PreparedGraph, relations: np.ndarray) -> Lists:
    """Of all that `KnownTriples.domains` would gather, only these are drawn from."""
    tails = Known(graph).types(role_of(relations, TAIL))
    return Lists(np.repeat(list(tails), list(map(len, tails.values()))), np.concatenate(list(tails.values())))
