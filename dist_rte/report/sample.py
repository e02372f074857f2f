"""Which entities a picture shows, and the role that each is best known for."""

from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.models import HEAD, TAIL
from dist_rte.scoring.arrays import role_of

# The triples are sorted by partition, so a sample of them needs many short spans.
_SPANS, _SPAN_TRIPLES = 512, 2048


class Sample(NamedTuple):
    ids: np.ndarray  # the best connected first
    roles: np.ndarray  # each one's commonest, or -1 if it is in none of the triples
    triples: int  # how many training triples were read


def best_connected(graph: PreparedGraph, most: int, also: np.ndarray) -> Sample:
    """The entities of `also` are included, even beyond `most`."""
    triples = _some_triples(graph)
    ends = np.concatenate([triples[:, 0], triples[:, 2]])
    roles = np.concatenate([role_of(triples[:, 1], side) for side in (HEAD, TAIL)])
    seen, degrees = np.unique(ends, return_counts=True)
    unseen = np.setdiff1d(np.arange(min(most, graph.entities)), seen, assume_unique=True)
    ids = np.concatenate([seen[np.argsort(-degrees, kind="stable")], unseen])[:most]
    ids = np.concatenate([ids, np.setdiff1d(also, ids)]).astype(np.int64)

    is_shown, role_count = np.isin(ends, ids), 2 * graph.relations
    pairs, counts = np.unique(ends[is_shown] * np.int64(role_count) + roles[is_shown], return_counts=True)
    entities, roles = np.divmod(pairs[np.argsort(counts, kind="stable")], role_count)
    commonest = dict(zip(entities.tolist(), roles.tolist(), strict=True))
    return Sample(ids, np.array([commonest.get(entity, -1) for entity in ids.tolist()]), len(triples))


def _some_triples(graph: PreparedGraph) -> np.ndarray:
    if graph.triples <= _SPANS * _SPAN_TRIPLES:
        return graph.read_train(np.array([[0, graph.triples]]))
    spans = np.random.default_rng(0).choice(graph.triples // _SPAN_TRIPLES, _SPANS, replace=False)
    return graph.read_train((np.sort(spans)[:, None] + [0, 1]) * _SPAN_TRIPLES)
