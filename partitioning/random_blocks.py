"""The random schedule: equal blocks of shuffled buckets, however skewed the graph.

A worker draws negatives from the partitions that it owns. Several workers may write one row in a round.
"""

import numpy as np

from partitioning.grid import IDLE, Assignment, Grid, Limits, Round, cut

# Workers' copies of a row drift apart during a round, so they are merged at least this often in an epoch.
LEAST_ROUNDS = 16


def random_schedule(grid: Grid, workers: int, limits: Limits, random: np.random.Generator) -> list[Round]:
    """Return an epoch's rounds, in each of which every worker gets an equal share of the shuffled buckets."""
    everything = np.arange(grid.partitions)
    pools = np.split(everything, grid.owned_partitions(workers)[1:-1])
    active = sum(len(pool) > 0 for pool in pools)
    count = -(-grid.triples // (active * limits.most_triples(grid.entities)))
    if active > 1:
        count = max(count, min(LEAST_ROUNDS, grid.triples // active))
    blocks = cut(random.permutation(grid.spans(everything, everything)), np.ones(count * active))
    random.shuffle(blocks)
    return [[Assignment(blocks.pop(), pool) if len(pool) else IDLE for pool in pools] for _ in range(count)]
