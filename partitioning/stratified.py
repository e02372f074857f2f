"""The stratified schedule: no two workers touch the same entity in a round.

Each epoch divides the partitions anew into groups, two for each worker. Every group is then paired with every
other, as in a round-robin tournament. A *stratum* is one turn of that tournament: each worker trains the
triples between the two groups of its pair, and draws negatives from both.
"""

import heapq

import numpy as np

from partitioning.grid import IDLE, Assignment, Grid, Limits, Round, cut, span_sizes

# The fewest partitions in a group. With one, a triple would only ever get negatives from its own partitions.
PARTITIONS_PER_GROUP = 2
MOST_GROUPINGS = 8


def stratified_schedule(grid: Grid, workers: int, limits: Limits, random: np.random.Generator) -> list[Round]:
    """Return an epoch's rounds, in each of which the workers train on disjoint sets of partitions."""
    active = min(workers, grid.partitions // (2 * PARTITIONS_PER_GROUP))
    if active <= 1:
        everything = np.arange(grid.partitions)
        is_one_round = grid.triples <= limits.most_triples(grid.entities)
        spans = np.array([[0, grid.triples]]) if is_one_round else grid.spans(everything, everything)
        strata = [[Assignment(spans, everything)]]
    else:
        strata = _strata(grid, _group_partitions(grid, 2 * active, random))
    placed = [_place(stratum, grid.owned_partitions(workers)) for stratum in strata]
    order = random.permutation(len(placed))
    return [piece for index in order for piece in _within_limits(placed[index], grid, limits, random)]


def _group_partitions(grid: Grid, count: int, random: np.random.Generator) -> list[np.ndarray]:
    """Divide the partitions into `count` groups, by taking the best balanced of a few random groupings.

    Sometimes only one is drawn, so that even the heaviest partitions share a group now and then.
    """
    loads = grid.bucket_sizes.sum(0) + grid.bucket_sizes.sum(1)
    groupings = [_random_grouping(loads, count, random) for _ in range(random.integers(MOST_GROUPINGS) + 1)]
    group_of = min(groupings, key=lambda grouping: np.bincount(grouping, loads).max())
    return [np.flatnonzero(group_of == group) for group in range(count)]


def _random_grouping(loads: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the group of each partition, given how many triples each has.

    Each group gets its first partitions at random. The others, heaviest first, go to the lightest group.
    """
    first, others = np.split(random.permutation(len(loads)), [count * PARTITIONS_PER_GROUP])
    group_of = np.empty(len(loads), np.int64)
    group_of[first] = np.arange(len(first)) % count
    lightest = sorted(zip(np.bincount(group_of[first], loads[first]).tolist(), range(count), strict=True))
    for partition in others[np.argsort(-loads[others], kind="stable")].tolist():
        total, group_of[partition] = lightest[0]
        heapq.heapreplace(lightest, (total + int(loads[partition]), lightest[0][1]))
    return group_of


def _tournament(count: int) -> np.ndarray:
    """Return a round-robin tournament between an even `count` of groups, as an array [turn, pair, 2].

    This is the circle method: the last group stays in its place, while the others rotate.
    """
    turns, seats = np.arange(count - 1)[:, None], np.arange(count // 2)
    pairs = np.stack([turns + seats, turns - seats], -1) % (count - 1)
    pairs[:, 0, 1] = count - 1
    return pairs


def _strata(grid: Grid, groups: list[np.ndarray]) -> list[Round]:
    """Return one round for each turn of a tournament between groups of partitions, covering every triple.

    Each assignment has the buckets between one pair of groups, and a share of those within the two groups.
    """
    pairs = _tournament(len(groups))
    spans = [
        [[grid.spans(groups[a], groups[b]), grid.spans(groups[b], groups[a])] for a, b in row]
        for row in pairs
    ]
    loads = np.array([[span_sizes(np.concatenate(pieces)).sum() for pieces in row] for row in spans])
    # Triples with both ends in one group can join any of its pairs, so they go where a worker would be idle.
    for index, group in enumerate(groups):
        inside = grid.spans(group, group)
        turns, seats, _ = np.nonzero(pairs == index)
        shares = _fill(loads.max(1) - loads[turns, seats], int(span_sizes(inside).sum()))
        for turn, seat, piece in zip(turns, seats, cut(inside, shares), strict=True):
            spans[turn][seat].append(piece)
            loads[turn, seat] += span_sizes(piece).sum()
    return [
        [
            Assignment(np.concatenate(spans[turn][seat]), np.union1d(groups[a], groups[b]))
            for seat, (a, b) in enumerate(row)
        ]
        for turn, row in enumerate(pairs)
    ]


def _fill(slack: np.ndarray, amount: int) -> np.ndarray:
    """Return weights for dividing `amount` triples among workers that have room for `slack` more each.

    The weights fill that room first, and spread whatever is left evenly.
    """
    return slack + max(1, amount - slack.sum()) / len(slack)


def _place(stratum: Round, owned: np.ndarray) -> Round:
    """Return a round's assignments by rank, giving each to a worker that owns many of its partitions.

    A worker's own rows need no exchange. Worker w owns the partitions from `owned[w]` up to `owned[w + 1]`.
    """
    overlap = np.array([np.diff(np.searchsorted(assignment.partitions, owned)) for assignment in stratum])
    placed = [IDLE] * (len(owned) - 1)
    for _ in stratum:
        index, worker = np.unravel_index(overlap.argmax(), overlap.shape)
        placed[worker] = stratum[index]
        overlap[index, :] = overlap[:, worker] = -1
    return placed


def _within_limits(stratum: Round, grid: Grid, limits: Limits, random: np.random.Generator) -> list[Round]:
    """Return a round cut into as many equal rounds as keep every assignment within the limits."""
    count = max(-(-one.triples // limits.most_triples(grid.rows_in(one.partitions))) for one in stratum)
    if count <= 1:
        return [stratum] * count
    pieces = [cut(random.permutation(one.spans), np.ones(count)) for one in stratum]
    return [
        [Assignment(own[index], one.partitions) for one, own in zip(stratum, pieces, strict=True)]
        for index in range(count)
    ]
