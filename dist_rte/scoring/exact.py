"""The scores that users see: each model's own torch formula, in float64.

The scorers that rank all entities work in float32 and drop terms that change no order. These scores drop
nothing, so that an export reproduces them.
"""

from collections.abc import Callable

import numpy as np
import torch

from dist_rte.errors import DivergedError
from dist_rte.models import Model, Rows
from dist_rte.triples import TAIL, Side

_NUMBERS_AT_ONCE = 1 << 22


def exact_scores(
    model: Model,
    head: Rows,
    relations: np.ndarray,
    tail: Rows,
    relation_rows: Callable[[np.ndarray], Rows],
    side: Side | None = None,
) -> np.ndarray:
    """Return the float64 score of each triple, where higher is more likely.

    `head` and `tail` are the entities' parameters by block name, and `relations` are ids. `relation_rows`
    returns the parameters in given rows of the relation tables. With reciprocal relations the score is the
    mean of both directions or, if `side` is given, that of the direction which predicts that side.
    """
    ends = [_in_float64(head), _in_float64(tail)]
    inverses = range(model.directions) if side is None or model.directions == 1 else [int(side != TAIL)]
    directed = (
        model.score(
            ends[inverse],
            _in_float64(relation_rows(model.directions * relations + inverse)),
            ends[1 - inverse],
        )
        for inverse in inverses
    )
    scores = torch.stack(list(directed)).mean(0)
    if not scores.isfinite().all():
        raise DivergedError("the model gives scores that are not numbers")
    return scores.numpy()


def _in_float64(rows: Rows) -> Rows:
    """Return the same parameters, converted to float64."""
    return {name: values.double() for name, values in rows.items()}


def in_batches(model: Model, triples: np.ndarray) -> list[np.ndarray]:
    """Split triples, or their indices, into batches whose gathered parameters take bounded memory.

    Scoring copies a relation's parameters for each triple, and in some models those are matrices.
    """
    size = max(1, _NUMBERS_AT_ONCE // sum(block.manifold.width for block in model.blocks()))
    return np.split(triples, range(size, len(triples), size))
