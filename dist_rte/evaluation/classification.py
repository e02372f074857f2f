"""Triple classification: a triple is true when its score reaches its relation's threshold."""

from collections.abc import Callable

import numpy as np
import torch

from dist_rte.data.prepared import HeldOut
from dist_rte.errors import DivergedError
from dist_rte.models import TAIL, Model, Rows
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.arrays import places_of
from dist_rte.scoring.known import KnownTriples, Lists, role_of

_NUMBERS_AT_ONCE = 1 << 22
_DRAWS = 16


def exact_scores(
    model: Model,
    head: Rows,
    relations: np.ndarray,
    tail: Rows,
    rows_of: Callable[[np.ndarray], Rows],
    side: int | None = None,
) -> np.ndarray:
    """The scores that users see, in float64 so that an export reproduces them.

    `rows_of` reads relation rows. With reciprocal relations the score is the mean of both directions, or
    that of the one which answers queries for `side`.
    """
    ends = [_doubled(head), _doubled(tail)]
    inverses = range(model.directions) if side is None or model.directions == 1 else [int(side != TAIL)]
    directed = (
        model.score(
            ends[inverse], _doubled(rows_of(model.directions * relations + inverse)), ends[1 - inverse]
        )
        for inverse in inverses
    )
    scores = torch.stack(list(directed)).mean(0)
    if not scores.isfinite().all():
        raise DivergedError("the model gives scores that are not numbers")
    return scores.numpy()


def _doubled(rows: Rows) -> Rows:
    return {name: values.double() for name, values in rows.items()}


def in_batches(model: Model, triples: np.ndarray) -> list[np.ndarray]:
    """Of triples, or of their places. Each gets a copy of its relation's rows, and those may be matrices."""
    size = max(1, _NUMBERS_AT_ONCE // sum(block.manifold.width for block in model.blocks()))
    return np.split(triples, range(size, len(triples), size))


def score_triples(model: Model, shard: Shard, triples: np.ndarray) -> np.ndarray:
    def score(heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return exact_scores(
            model, shard.look_up(heads), relations, shard.look_up(tails), shard.relation_values
        )

    return np.concatenate([score(*batch.T) for batch in in_batches(model, triples)])


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """The most accurate cut, midway between two scores."""
    distinct, place = np.unique(scores, return_inverse=True)
    gain_if_rejected = np.bincount(place, np.where(labels, -1, 1))
    cuts = np.concatenate([distinct[:1] - 1, (distinct[:-1] + distinct[1:]) / 2, distinct[-1:] + 1])
    return float(cuts[np.concatenate([[0], np.cumsum(gain_if_rejected)]).argmax()])


def fit_thresholds(
    scores: np.ndarray, labels: np.ndarray, relation_of: np.ndarray, relations: int
) -> np.ndarray:
    """A relation without examples gets the best threshold for all examples together."""
    thresholds = np.full(relations, best_threshold(scores, labels))
    for relation, rows in places_of(relation_of):
        thresholds[relation] = best_threshold(scores[rows], labels[rows])
    return thresholds


def with_drawn_negatives(
    positives: np.ndarray, known: KnownTriples, domains: Lists, shard: Shard, random: np.random.Generator
) -> HeldOut:
    """Add a negative for each triple: an unknown triple, with another of the relation's own tails.

    If many draws find none, as when a relation has one tail, the replacement is any entity.
    """
    group, entities = shard.group, shard.sizes.owned_rows[-1]
    roles = role_of(positives[:, 1], TAIL)
    first, last = domains.bounds(roles).T
    sizes = group.sum(np.outer(np.arange(group.size) == group.rank, last - first))
    # The n-th tail of a relation is the same entity for any number of workers.
    nth = random.integers(sizes.sum(0), size=(_DRAWS, len(roles))) - sizes[: group.rank].sum(0)
    is_ours = (nth >= 0) & (nth < last - first)
    tails = np.zeros_like(nth)
    tails[is_ours] = domains.entities[(first + nth)[is_ours]]
    tails = np.concatenate([group.sum(tails), random.integers(entities, size=nth.shape)])

    keys = known.query_keys(roles, positives[:, 0])
    answers, asked = known.answers(keys), np.unique(keys)
    pairs = np.searchsorted(asked, answers.keys) * entities + answers.entities
    is_known = group.sum(np.isin(np.searchsorted(asked, keys) * entities + tails, pairs).astype(np.int64))
    negatives = positives.copy()
    negatives[:, 2] = tails[is_known.argmin(0), np.arange(len(roles))]
    return HeldOut(np.concatenate([positives, negatives]), np.arange(2 * len(roles)) < len(roles))
