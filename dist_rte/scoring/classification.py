"""Triple classification: a triple counts as true when its score reaches its relation's threshold."""

import numpy as np

from dist_rte.data.prepared import HeldOut
from dist_rte.scoring.arrays import indices_by_label, role_of
from dist_rte.scoring.known import KnownTriples
from dist_rte.triples import TAIL

_DRAWS = 16  # tries at a false tail from the relation's own tails, and as many again from all entities


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the threshold, midway between two scores, that classifies most of these examples correctly."""
    distinct, index_of = np.unique(scores, return_inverse=True)
    gain_if_rejected = np.bincount(index_of, np.where(labels, -1, 1))
    cuts = np.concatenate([distinct[:1] - 1, (distinct[:-1] + distinct[1:]) / 2, distinct[-1:] + 1])
    return float(cuts[np.concatenate([[0], np.cumsum(gain_if_rejected)]).argmax()])


def fit_thresholds(
    scores: np.ndarray, labels: np.ndarray, relation_of: np.ndarray, relations: int
) -> np.ndarray:
    """Return the most accurate threshold for each of a graph's `relations`, from labelled examples.

    `relation_of` has each example's relation id. A relation without examples gets the best threshold for all
    examples together.
    """
    thresholds = np.full(relations, best_threshold(scores, labels))
    for relation, rows in indices_by_label(relation_of):
        thresholds[relation] = best_threshold(scores[rows], labels[rows])
    return thresholds


def with_drawn_negatives(positives: np.ndarray, known: KnownTriples) -> HeldOut:
    """Return labelled examples: the true triples `positives`, [n, 3], and then one false triple for each.

    The false triple has another tail, drawn from those that the relation has elsewhere, and is not a known
    triple. If many draws find none, as when a relation has one tail, the tail is drawn from all entities.
    The draws are seeded, and do not depend on the number of workers, all of which must call this together.
    """
    group, random = known.group, np.random.default_rng(len(positives))
    heads, relations, _ = positives.T
    roles = role_of(relations, TAIL)
    domains = known.domains(roles)
    domain_of = np.searchsorted(list(domains), roles)
    borders = np.cumsum([0, *map(len, domains.values())])
    starts, owned = borders[domain_of], np.diff(borders)[domain_of]
    # [workers, triples]: how many of the relation's tails each worker owns. Workers own ascending ranges of
    # ids, so the n-th tail of a relation is the same entity for any number of them.
    sizes = group.sum(np.outer(np.arange(group.size) == group.rank, owned))
    nth = random.integers(sizes.sum(0), size=(_DRAWS, len(roles))) - sizes[: group.rank].sum(0)
    is_owned = (nth >= 0) & (nth < owned)
    tails = np.zeros_like(nth)
    tails[is_owned] = np.concatenate(list(domains.values()))[(starts + nth)[is_owned]]
    tails = np.concatenate([group.sum(tails), random.integers(known.graph.entities, size=nth.shape)])

    is_known = group.sum(known.answers(roles, heads).contain(tails).astype(np.int64))
    negatives = positives.copy()
    negatives[:, TAIL.column] = tails[is_known.argmin(0), np.arange(len(roles))]
    return HeldOut(np.concatenate([positives, negatives]), np.arange(2 * len(roles)) < len(roles))
