"""Rank each triple's head and tail among candidates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.errors import DivergedError
from dist_rte.executor import LocalExecutor
from dist_rte.formulas.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.arrays import rows_in, runs_of
from dist_rte.scoring.known import KnownTriples, Lists, role_of
from dist_rte.scoring.scorers.queries import Scorer, Targets
from dist_rte.triples import HEAD, TAIL

_QUERIES_PER_LOOK_UP = 1 << 15
# Less work is not worth a thread. More is cut into shares, so that an interrupt need not wait long.
_FEWEST_PAIRS_TO_SHARE, _MOST_PAIRS_IN_A_SHARE = 1 << 20, 1 << 28

# For some ascending roles, runs of them, each with the ascending ids of its candidates that this worker owns.
_Candidates = Callable[[np.ndarray], list[tuple[int, int, np.ndarray]]]


class Ranks(NamedTuple):
    """Each is [side, triple]. A tie gets the mean of its ranks."""

    raw: np.ndarray
    filtered: np.ndarray


class Ranker:
    """Counts are whole numbers summed over the workers, so ranks do not depend on how many there are."""

    def __init__(
        self, triples: np.ndarray, known: KnownTriples, shard: Shard, scorer: Scorer, threads: int
    ) -> None:
        self._shard, self._scorer, self._threads = shard, scorer, threads
        roles = np.concatenate([role_of(triples[:, 1], side) for side in (HEAD, TAIL)])
        self._order = np.argsort(roles, kind="stable")
        self._roles = roles[self._order]
        self._answers = np.concatenate([triples[:, 0], triples[:, 2]])[self._order].astype(np.int64)
        self._anchors = np.concatenate([triples[:, 2], triples[:, 0]])[self._order]
        keys = known.query_keys(self._roles, self._anchors)
        answers = known.answers(keys)
        self._known, self._known_bounds = answers.entities - shard.owned.start, answers.bounds(keys)

    def among_every(self, step: int) -> Ranks:
        """Ids follow a hash of the names, so a step takes a random sample, whatever the workers."""
        owned = self._shard.owned
        ids = np.arange(-owned.start % step, len(owned), step)
        return self._rank(lambda roles: [(0, len(roles), ids)])

    def within(self, domains: Lists) -> Ranks:
        """Among the entities of each query's own role."""
        first = self._shard.owned.start
        return self._rank(
            lambda roles: [(start, stop, domains.of(roles[start]) - first) for start, stop in runs_of(roles)]
        )

    def _rank(self, candidates: _Candidates) -> Ranks:
        starts = range(0, len(self._roles), _QUERIES_PER_LOOK_UP)
        with _torch_on_one_thread():
            batches = [self._count(slice(start, start + starts.step), candidates) for start in starts]
        counts = self._shard.group.sum(np.concatenate(batches))[self._order.argsort()]
        if counts[:, NOT_A_NUMBER].any():
            raise DivergedError("the model gives scores that are not numbers, so it has no metrics")
        return Ranks(*(1 + counts[:, kind].reshape(2, -1) / 2 for kind in (RAW, FILTERED)))

    def _count(self, batch: slice, candidates: _Candidates) -> np.ndarray:
        shard, roles, bounds = self._shard, self._roles[batch], self._known_bounds[batch]
        anchors, rows = (shard.look_up(ids[batch]) for ids in (self._anchors, self._answers))
        answers = self._answers[batch] - shard.owned.start
        counts = torch.zeros(len(roles), 3, dtype=torch.int64, device=self._scorer.device)
        for start, stop, ids in candidates(roles):
            if len(ids):
                posed = self._scorer.prepare(roles[start:stop], rows_in(anchors, start, stop))
                targets = Targets(
                    rows_in(rows, start, stop), answers[start:stop], self._known, bounds[start:stop]
                )
                for found in self._in_shares(
                    partial(posed.counter(targets), shard.tables), stop - start, ids
                ):
                    counts[start:stop] += found
        return counts.cpu().numpy()

    def _in_shares(
        self, count: Callable[[np.ndarray], Tensor], queries: int, ids: np.ndarray
    ) -> Iterator[Tensor]:
        """The threads divide the candidates, so that each is read once."""
        pairs = queries * len(ids)
        if pairs < _FEWEST_PAIRS_TO_SHARE or self._scorer.device != "cpu":
            return iter([count(ids)])
        shares = self._threads * -(-pairs // (self._threads * _MOST_PAIRS_IN_A_SHARE))
        return LocalExecutor(self._threads).map(count, np.array_split(ids, min(shares, len(ids))))


@contextmanager
def _torch_on_one_thread() -> Iterator[None]:
    """Or each of our threads would start as many of its own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
