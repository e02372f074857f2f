"""Rank each triple's head and tail among candidates."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dist_rte.errors import DivergedError
from dist_rte.evaluation.known import KnownTriples, role_of
from dist_rte.evaluation.scorers import Scorer
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.ranking import FILTERED, NOT_A_NUMBER, RAW, count_rivals
from dist_rte.models import HEAD, TAIL, Rows
from dist_rte.store.shard import Shard

_QUERIES_PER_LOOK_UP = 1 << 15
_QUERIES_AT_ONCE = 256
_PAIRS_AT_ONCE = 1 << 19
_CANDIDATES_AT_ONCE = 1 << 16

# For a role, the ascending ids of the candidates that this worker owns.
Candidates = Callable[[int], np.ndarray]


class Ranks(NamedTuple):
    """Each is [side, triple]. A tie gets the mean of its ranks."""

    raw: np.ndarray
    filtered: np.ndarray


class Ranker:
    """Counts are whole numbers summed over the workers, so ranks do not depend on how many there are."""

    def __init__(
        self, triples: np.ndarray, known: KnownTriples, shard: Shard, scorer: Scorer, threads: int
    ) -> None:
        self._shard, self._scorer, self._executor = shard, scorer, LocalExecutor(threads)
        roles = np.concatenate([role_of(triples[:, 1], side) for side in (HEAD, TAIL)])
        self._order = np.argsort(roles, kind="stable")
        self._roles = roles[self._order]
        self._answers = np.concatenate([triples[:, 0], triples[:, 2]])[self._order].astype(np.int64)
        self._anchors = np.concatenate([triples[:, 2], triples[:, 0]])[self._order]
        keys = known.query_keys(self._roles, self._anchors)
        answers = known.answers(keys)
        self._known, self._known_bounds = answers.entities, answers.bounds(keys)

    def rank(self, candidates: Candidates) -> Ranks:
        counts = np.zeros((len(self._roles), 3), np.int64)
        for start in range(0, len(counts), _QUERIES_PER_LOOK_UP):
            batch = slice(start, start + _QUERIES_PER_LOOK_UP)
            anchors, answers = (self._shard.look_up(ids[batch]) for ids in (self._anchors, self._answers))
            self._count_batch(batch, anchors, answers, candidates, counts)
        counts[self._order] = self._shard.group.sum(counts).copy()
        if counts[:, NOT_A_NUMBER].any():
            raise DivergedError("the model gives scores that are not numbers, so it has no metrics")
        return Ranks(*(1 + counts[:, kind].reshape(2, -1) / 2 for kind in (RAW, FILTERED)))

    def _count_batch(
        self, batch: slice, anchors: Rows, answers: Rows, candidates: Candidates, counts: np.ndarray
    ) -> None:
        count = partial(self._count, batch.start, anchors, answers, candidates, counts)
        list(self._executor.map(count, runs_of_one_role(self._roles[batch])))

    def _count(
        self,
        offset: int,
        anchors: Rows,
        answers: Rows,
        candidates: Candidates,
        counts: np.ndarray,
        run: slice,
    ) -> None:
        queries, size = slice(offset + run.start, offset + run.stop), run.stop - run.start
        role = int(self._roles[queries.start])
        score = partial(
            self._scorer, role // 2, role % 2, {name: rows[run] for name, rows in anchors.items()}
        )
        # The same arithmetic as the candidates get, so that equal points tie exactly.
        bars = score(answers, np.arange(run.start, run.stop)).diagonal().copy()
        counts[queries, NOT_A_NUMBER] += ~np.isfinite(bars)
        ids, step = candidates(role), min(_PAIRS_AT_ONCE // size, _CANDIDATES_AT_ONCE)
        for start in range(0, len(ids), step):
            some = ids[start : start + step]
            scores = score(self._shard.tables, some - self._shard.owned.start)
            count_rivals(
                scores,
                some,
                self._answers[queries],
                bars,
                self._known,
                self._known_bounds[queries],
                counts[queries],
            )


def every_nth(shard: Shard, step: int) -> Candidates:
    """Ids follow a hash of the names, so this is a random sample that does not depend on the workers."""
    ids = np.arange(shard.owned.start + -shard.owned.start % step, shard.owned.stop, step)
    return lambda role: ids


def runs_of_one_role(roles: np.ndarray) -> Iterator[slice]:
    for first, last in pairwise([*np.flatnonzero(np.diff(roles, prepend=-1)).tolist(), len(roles)]):
        yield from (
            slice(start, min(start + _QUERIES_AT_ONCE, last))
            for start in range(first, last, _QUERIES_AT_ONCE)
        )
