"""The best entities for each query: a quick pass draws up a shortlist, and exact values order it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from dist_rte.errors import DivergedError
from dist_rte.executor import Executor
from dist_rte.inference.answers import Answers, IdSets, best_of
from dist_rte.inference.measures import Measure, Quick, rows_at
from dist_rte.inference.parameters import Parameters
from dist_rte.models import Rows
from dist_rte.scoring.arrays import places_of

_PAIRS_AT_ONCE = 1 << 22
_EXACT_NUMBERS_AT_ONCE = 1 << 18
_SPARE_PLACES = 16
# A shortlist grows until what it leaves out is behind by several times the quick pass's worst misordering.
# Candidates that tie cannot show a misordering, so it must also have enough distinct values to spare.
_SAFETY, _FEWEST_DISTINCT, _GROWTH = 4, 10, 16
_BUNDLE = 64


class _QuerySet(NamedTuple):
    """Queries with the same candidates."""

    queries: np.ndarray
    candidates: np.ndarray | None
    quick: Quick


@dataclass(frozen=True)
class Search:
    measure: Measure
    roles: np.ndarray  # of each query
    anchors: Rows
    left_out: IdSets  # for each query
    never_answers: np.ndarray  # ids that are left out for all queries, ascending
    candidates: Callable[[int], np.ndarray | None]  # for a role: ascending ids, or None for all
    top: int

    def over(self, parameters: Parameters, executor: Executor) -> Answers:
        """Among this worker's entities. Each piece is read once, unless threads would be idle."""
        pieces = parameters.pieces()
        query_sets = list(self._query_sets(_PAIRS_AT_ONCE // max(map(len, pieces), default=1)))
        shares = min(len(query_sets), -(-executor.slots // max(1, len(pieces))))

        def search(task: tuple[range, int]) -> Answers:
            piece, share = task
            return best_of(self._in_piece(parameters, piece, query_sets[share::shares]), self.top)

        return best_of(executor.map(search, product(pieces, range(shares))), self.top)

    def _query_sets(self, size: int) -> Iterator[_QuerySet]:
        by_role = [(self.candidates(role), queries) for role, queries in places_of(self.roles)]
        for _, alike in groupby(by_role, lambda role: id(role[0])):
            (allowed, *_), parts = zip(*alike, strict=True)
            queries = np.concatenate(parts)
            for some in np.split(queries, range(size, len(queries), size)):
                yield _QuerySet(some, allowed, self.measure.quick(*self._asking(some)))

    def _in_piece(
        self, parameters: Parameters, piece: range, query_sets: list[_QuerySet]
    ) -> Iterator[Answers]:
        everything, table = np.arange(piece.start, piece.stop), None
        for query_set in query_sets:
            allowed = query_set.candidates
            ids = everything if allowed is None else allowed[slice(*allowed.searchsorted(_ends(piece)))]
            if len(ids):
                table = table or parameters.piece(piece)
                yield from self._among(query_set, table, piece, ids)

    def _among(self, query_set: _QuerySet, table: Rows, piece: range, ids: np.ndarray) -> Iterator[Answers]:
        queries, size, rows = query_set.queries, self.top + self.top // 4 + _SPARE_PLACES, ids - piece.start
        quick = (
            query_set.quick(table, rows)
            if size < len(ids)
            else np.zeros((len(queries), len(ids)), np.float32)
        )
        if np.isnan(quick.min()):
            raise DivergedError("the model gives scores that are not numbers")
        owners, left_out = self.left_out.within(queries, piece)
        columns = ids.searchsorted(left_out).clip(max=len(ids) - 1)
        quick[owners[is_candidate := ids[columns] == left_out], columns[is_candidate]] = np.inf
        if len(barred := self.never_answers[slice(*self.never_answers.searchsorted(_ends(piece)))]):
            quick[:, np.isin(ids, barred)] = np.inf

        while len(queries):
            listed = _least(quick, size)
            rough = np.take_along_axis(quick, listed, 1)
            exact = np.where(rough < np.inf, self._exact(queries, table, rows[listed]), np.inf)
            is_done = self._is_sure(rough, exact) if size < len(ids) else np.ones(len(queries), bool)
            yield Answers.of(queries[is_done], ids[listed[is_done]], exact[is_done], self.top)
            queries, quick, size = queries[~is_done], quick[~is_done], size * _GROWTH

    def _is_sure(self, rough: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """From values in the quick pass's order. A list that reaches what is left out has all candidates."""
        distinct = (rough[:, self.top :] > rough[:, self.top - 1 : -1]).sum(1)
        last = np.partition(exact, self.top - 1)[:, self.top - 1]
        with np.errstate(invalid="ignore"):
            error = (np.maximum.accumulate(exact, 1) - exact).max(1)
            is_clear = exact.max(1) - _SAFETY * error > last
        return is_clear & (distinct >= _FEWEST_DISTINCT) | (rough[:, -1] == np.inf)

    def _exact(self, queries: np.ndarray, table: Rows, rows: np.ndarray) -> np.ndarray:
        roles, anchors = self._asking(queries)
        anchors = {name: values[:, None] for name, values in anchors.items()}
        step = max(1, _EXACT_NUMBERS_AT_ONCE // anchors["embedding"].numel())
        parts = np.split(rows, range(step, rows.shape[1], step), axis=1)
        return np.concatenate([self.measure.exact(roles, anchors, rows_at(table, part)) for part in parts], 1)

    def _asking(self, queries: np.ndarray) -> tuple[np.ndarray, Rows]:
        return self.roles[queries], rows_at(self.anchors, queries)


def _least(values: np.ndarray, size: int) -> np.ndarray:
    """The columns of each row's least values, in their order.

    Minima are many times as quick as a partition, and only the bundles with the least minima can hold any.
    """
    (height, width), bundles = values.shape, values.shape[1] // _BUNDLE
    columns = np.broadcast_to(np.arange(width), values.shape)
    if bundles > 4 * size:
        minima = values[:, : _BUNDLE * bundles].reshape(height, _BUNDLE, bundles).min(1)
        members = _least(minima, size)[..., None] + bundles * np.arange(_BUNDLE)
        columns = np.concatenate([members.reshape(height, -1), columns[:, _BUNDLE * bundles :]], 1)
        values = np.take_along_axis(values, columns, 1)
    places = np.argpartition(values, min(size, width) - 1, axis=1)[:, :size]
    places = np.take_along_axis(places, np.take_along_axis(values, places, 1).argsort(1), 1)
    return np.take_along_axis(columns, places, 1)


def _ends(ids: range) -> list[int]:
    return [ids.start, ids.stop]
