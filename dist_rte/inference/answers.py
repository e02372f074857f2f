"""The answers to many queries, and those that each must leave out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dist_rte.parameter_server.group import WorkerGroup

_LEAST_ANSWERS_TO_SORT = 1 << 16


class Answers(NamedTuple):
    queries: np.ndarray
    ids: np.ndarray
    values: np.ndarray  # lower is better

    @classmethod
    def of(cls, queries: np.ndarray, ids: np.ndarray, values: np.ndarray, top: int) -> "Answers":
        """The best in each row of `values`, [queries, candidates]. Infinity marks one that is left out."""
        bars = np.partition(values, min(top, values.shape[1]) - 1, axis=1)[:, :top].max(1, keepdims=True)
        rows, columns = np.nonzero((values <= bars) & (values < np.inf))
        return cls(queries[rows], np.broadcast_to(ids, values.shape)[rows, columns], values[rows, columns])

    @property
    def ranks(self) -> np.ndarray:
        """From 1, for answers that are in order."""
        return np.arange(1, len(self.queries) + 1) - np.searchsorted(self.queries, self.queries)

    def gathered(self, group: WorkerGroup, top: int) -> "Answers":
        """The best of all workers' answers, on the first worker. The others get none."""
        counts = [len(self.queries), *[0] * (group.size - 1)]
        return best_of([Answers(*(group.all_to_all(column, counts)[0] for column in self))], top)


def best_of(parts: Iterable[Answers], top: int) -> Answers:
    """By query, then best first, then by id. Memory follows the result, however many parts there are."""
    held = [Answers(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    added = 0
    for part in parts:
        held.append(part)
        added += len(part.queries)
        if added > max(len(held[0].queries), _LEAST_ANSWERS_TO_SORT):
            held, added = [_in_order(held, top)], 0
    return _in_order(held, top)


def _in_order(parts: list[Answers], top: int) -> Answers:
    joined = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((joined.ids, joined.values, joined.queries))
    ordered = Answers(*(column[order] for column in joined))
    is_kept = ordered.ranks <= top
    return Answers(*(column[is_kept] for column in ordered))


class IdSets:
    """A set of ids for each query. Queries with the same key share theirs."""

    def __init__(self, query_keys: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> None:
        asked, self._set_of = np.unique(query_keys, return_inverse=True)
        is_asked = np.isin(keys, asked)
        self._members = np.sort(np.searchsorted(asked, keys[is_asked]) << 32 | ids[is_asked])

    def within(self, queries: np.ndarray, span: range) -> tuple[np.ndarray, np.ndarray]:
        """The members that lie in `span`: the place of each one's query in `queries`, and its id."""
        bases = self._set_of[queries] << 32
        starts, stops = (np.searchsorted(self._members, bases | end) for end in (span.start, span.stop))
        rows = np.repeat(np.arange(len(queries)), stops - starts)
        places = np.arange(len(rows)) + (stops - np.cumsum(stops - starts))[rows]
        return rows, self._members[places] & 0xFFFFFFFF
