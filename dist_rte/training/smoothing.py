"""Move entities towards their neighbours in the graph, for a start from its structure or a warm start.

Each worker moves its own entities, and fetches their neighbours a batch at a time. The functions that move
entities are collectives, and their result does not depend on the number of workers.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from dist_rte.data.prepared import PreparedGraph
from dist_rte.parameter_server.shard import Shard
from dist_rte.training.margins.neighbourhoods import joined, sampled_edges

_EDGES_AT_ONCE = 1 << 13  # so that a batch's points stay in cache
# Many more passes would gather each connected component at one point.
_SMOOTHING_PASSES = 10
# If two linked entities each went the whole way, they would only swap places.
_SMOOTHING_SHARE = 0.5


def smooth(shard: Shard, graph: PreparedGraph) -> None:
    """Smooth the embeddings over the graph, so that linked entities lie near each other."""
    everyone = np.ones(len(shard.owned), bool)
    edges = list(edge_batches(shard, graph, everyone))
    for _ in range(_SMOOTHING_PASSES):
        move_towards_neighbours(shard, edges, everyone, everyone, _SMOOTHING_SHARE)


def edge_batches(shard: Shard, graph: PreparedGraph, may_move: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the edges of this worker's rows that may move, as [2, n] arrays of rows and neighbours' ids."""
    pieces = (
        np.stack([edges.entities - shard.owned.start, edges.neighbours])
        for edges in sampled_edges(graph, shard.group)
    )
    for pairs in joined((piece[:, may_move[piece[0]]] for piece in pieces), _EDGES_AT_ONCE):
        yield from (pairs[:, at : at + _EDGES_AT_ONCE] for at in range(0, pairs.shape[1], _EDGES_AT_ONCE))


def move_towards_neighbours(
    shard: Shard, edges: Iterable[np.ndarray], may_move: np.ndarray, attracts: np.ndarray, share: float
) -> np.ndarray:
    """Move entities `share` of the way to their neighbours, all at once, and return the moved rows.

    The whole way is the mean of the logarithmic maps from an entity to those of its neighbours that attract.
    `may_move` and `attracts` have a flag for each of this worker's rows, and `edges` are the `edge_batches`
    of `may_move`.
    """
    block = next(block for block in shard.entity_blocks if block.name == "embedding")
    manifold, points, movable = block.manifold, shard.values(block), np.flatnonzero(may_move)
    sums, counts = torch.zeros(len(movable), manifold.width, dtype=torch.float64), np.zeros(len(movable))
    for rows, neighbours in _synchronised(shard, iter(edges)):
        theirs, flags = shard.gather(neighbours, [points, torch.from_numpy(attracts.view(np.uint8))[:, None]])
        is_usable = flags.numpy()[:, 0] > 0
        logs = manifold.logmap(points[rows[is_usable]].double(), theirs[flags[:, 0] > 0].double())
        places = np.searchsorted(movable, rows[is_usable])
        sums.index_add_(0, torch.from_numpy(places), logs)
        np.add.at(counts, places, 1.0)
    moving = np.flatnonzero(counts)
    for start in range(0, len(moving), _EDGES_AT_ONCE):
        places = moving[start : start + _EDGES_AT_ONCE]
        steps = share * sums[places] / torch.from_numpy(counts[places, None])
        points[movable[places]] = manifold.expmap(points[movable[places]].double(), steps).to(points.dtype)
    return movable[moving]


def _synchronised(shard: Shard, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield this worker's batches of edges, and then empty ones until every worker is done.

    Fetching the neighbours is a collective, which every rank must join even with no edges left.
    """
    nothing = np.empty((2, 0), np.int32)
    while shard.group.sum(np.array([(batch := next(batches, nothing)).size]))[0]:
        yield batch
