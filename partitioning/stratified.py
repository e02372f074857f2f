"""The stratified schedule: no two workers touch the same entity in a round.

Each epoch deals the partitions afresh into two groups a worker. The groups then meet in pairs, as in a
round-robin tournament. A worker trains the triples between its two groups, and draws negatives from both.
"""

import heapq

import numpy as np

from partitioning.grid import IDLE, Assignment, Grid, Limits, Round, cut, span_sizes

# With one partition to a group, a triple would draw negatives from its own two partitions for ever.
PARTITIONS_PER_GROUP = 2
MOST_DEALS = 8


def stratified_schedule(grid: Grid, workers: int, limits: Limits, random: np.random.Generator) -> list[Round]:
    active = min(workers, grid.partitions // (2 * PARTITIONS_PER_GROUP))
    if active <= 1:
        everything = np.arange(grid.partitions)
        is_one_round = grid.triples <= limits.most_triples(grid.entities)
        spans = np.array([[0, grid.triples]]) if is_one_round else grid.spans(everything, everything)
        strata = [[Assignment(spans, everything)]]
    else:
        strata = _strata(grid, _deal(grid, 2 * active, random))
    placed = [_place(stratum, grid.owned_partitions(workers)) for stratum in strata]
    order = random.permutation(len(placed))
    return [piece for index in order for piece in _within_limits(placed[index], grid, limits, random)]


def _deal(grid: Grid, count: int, random: np.random.Generator) -> list[np.ndarray]:
    """The most even of a few random deals. Sometimes there is only one, so that even hubs meet."""
    loads = grid.bucket_sizes.sum(0) + grid.bucket_sizes.sum(1)
    deals = [_deal_once(loads, count, random) for _ in range(random.integers(MOST_DEALS) + 1)]
    group_of = min(deals, key=lambda deal: np.bincount(deal, loads).max())
    return [np.flatnonzero(group_of == group) for group in range(count)]


def _deal_once(loads: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """A group gets its first partitions by chance. The others, heaviest first, go to the lightest group."""
    first, others = np.split(random.permutation(len(loads)), [count * PARTITIONS_PER_GROUP])
    group_of = np.empty(len(loads), np.int64)
    group_of[first] = np.arange(len(first)) % count
    lightest = sorted(zip(np.bincount(group_of[first], loads[first]).tolist(), range(count), strict=True))
    for partition in others[np.argsort(-loads[others], kind="stable")].tolist():
        total, group_of[partition] = lightest[0]
        heapq.heapreplace(lightest, (total + int(loads[partition]), lightest[0][1]))
    return group_of


def _tournament(count: int) -> np.ndarray:
    """[count - 1, count / 2, 2]: the last group stays put while the others turn in a circle."""
    turns, seats = np.arange(count - 1)[:, None], np.arange(count // 2)
    pairs = np.stack([turns + seats, turns - seats], -1) % (count - 1)
    pairs[:, 0, 1] = count - 1
    return pairs


def _strata(grid: Grid, groups: list[np.ndarray]) -> list[Round]:
    pairs = _tournament(len(groups))
    spans = [
        [[grid.spans(groups[a], groups[b]), grid.spans(groups[b], groups[a])] for a, b in row]
        for row in pairs
    ]
    loads = np.array([[span_sizes(np.concatenate(pieces)).sum() for pieces in row] for row in spans])
    # The triples within a group can go to any of its meetings, so they go where a worker would wait.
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
    """Shares of `amount` that take up the slack first, and spread what is left evenly."""
    return slack + max(1, amount - slack.sum()) / len(slack)


def _place(stratum: Round, owned: np.ndarray) -> Round:
    """Give each assignment to a worker that owns much of it, since a worker's own rows need no exchange."""
    overlap = np.array([np.diff(np.searchsorted(assignment.partitions, owned)) for assignment in stratum])
    placed = [IDLE] * (len(owned) - 1)
    for _ in stratum:
        index, worker = np.unravel_index(overlap.argmax(), overlap.shape)
        placed[worker] = stratum[index]
        overlap[index, :] = overlap[:, worker] = -1
    return placed


def _within_limits(stratum: Round, grid: Grid, limits: Limits, random: np.random.Generator) -> list[Round]:
    count = max(-(-one.triples // limits.most_triples(grid.rows_in(one.partitions))) for one in stratum)
    if count <= 1:
        return [stratum] * count
    pieces = [cut(random.permutation(one.spans), np.ones(count)) for one in stratum]
    return [
        [Assignment(own[index], one.partitions) for one, own in zip(stratum, pieces, strict=True)]
        for index in range(count)
    ]
