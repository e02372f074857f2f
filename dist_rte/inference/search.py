"""Top-k search over entities: a quick float32 pass draws up a shortlist, and exact values order it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from dist_rte.errors import DivergedError
from dist_rte.executor import Executor
from dist_rte.inference.measures import Measure, Quick
from dist_rte.inference.parameters import Parameters
from dist_rte.models import Rows
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.scoring.arrays import indices_by_label, rows_at
from dist_rte.scoring.known import IdSets

_PAIRS_AT_ONCE = 1 << 22
_EXACT_NUMBERS_AT_ONCE = 1 << 18
_SPARE_PLACES = 16  # how many more entries than answers a shortlist starts with, at least
# A shortlist is long enough if its worst entry trails the last answer by `_SAFETY` times the largest error in
# order that the quick pass made within it. Ties hide such errors, so it must also have `_FEWEST_DISTINCT`
# distinct values after the last answer. Otherwise it is made `_GROWTH` times as long.
_SAFETY, _FEWEST_DISTINCT, _GROWTH = 4, 10, 16
_BUNDLE = 64  # columns that are represented by their minimum when a shortlist is drawn up
_LEAST_ANSWERS_TO_SORT = 1 << 16


class Answers(NamedTuple):
    """The answers to many queries, as three columns with a row for each answer."""

    queries: np.ndarray  # the index of the query that each row answers
    ids: np.ndarray  # the entity or relation that answers it
    values: np.ndarray  # the distance or the negated score, so lower is better

    @classmethod
    def of(cls, queries: np.ndarray, ids: np.ndarray, values: np.ndarray, top: int) -> "Answers":
        """Return the `top` lowest of each row of `values`, [queries, candidates], with any that tie.

        `queries` numbers the rows and `ids` the candidates. A value of infinity is never an answer.
        """
        cutoffs = np.partition(values, min(top, values.shape[1]) - 1, axis=1)[:, :top].max(1, keepdims=True)
        rows, columns = np.nonzero((values <= cutoffs) & (values < np.inf))
        return cls(queries[rows], np.broadcast_to(ids, values.shape)[rows, columns], values[rows, columns])

    @property
    def ranks(self) -> np.ndarray:
        """Each answer's rank within its query, from 1, if the rows are sorted by query and then by value."""
        return np.arange(1, len(self.queries) + 1) - np.searchsorted(self.queries, self.queries)

    def gathered(self, group: WorkerGroup, top: int) -> "Answers":
        """Return each query's `top` answers of all workers on worker 0, and no answers on the others."""
        counts = [len(self.queries), *[0] * (group.size - 1)]
        return best_of([Answers(*(group.all_to_all(column, counts)[0] for column in self))], top)


def best_of(parts: Iterable[Answers], top: int) -> Answers:
    """Return each query's `top` answers from all `parts`, sorted by query, then value, then id.

    The parts are merged as they arrive, so memory follows the size of the result and not their number.
    """
    held = [Answers(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    added = 0
    for part in parts:
        held.append(part)
        added += len(part.queries)
        if added > max(len(held[0].queries), _LEAST_ANSWERS_TO_SORT):
            held, added = [_in_order(held, top)], 0
    return _in_order(held, top)


def _in_order(parts: list[Answers], top: int) -> Answers:
    """Join the parts, sort them by query, value and id, and return each query's first `top` answers."""
    joined = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((joined.ids, joined.values, joined.queries))
    ordered = Answers(*(column[order] for column in joined))
    is_kept = ordered.ranks <= top
    return Answers(*(column[is_kept] for column in ordered))


class _QuerySet(NamedTuple):
    """Queries that have the same candidates, with the function that compares them with those quickly."""

    queries: np.ndarray  # their indices
    candidates: np.ndarray | None  # ascending ids, or None for all entities
    quick: Quick


@dataclass(frozen=True)
class TopEntitySearch:
    """A search for the `top` entities with the lowest values of a `measure`, for each of many queries."""

    measure: Measure
    roles: np.ndarray  # each query's relation and missing side, from `role_of`
    anchors: Rows  # the parameters of the entity that each query gives
    left_out: IdSets  # the entities that must not answer each query
    never_answers: np.ndarray  # ids that are left out for all queries, ascending
    candidates: Callable[[int], np.ndarray | None]  # a role's ascending candidates, or None for all
    top: int

    def over(self, parameters: Parameters, executor: Executor) -> Answers:
        """Return each query's best answers among the entities that this worker holds.

        Each task takes one piece of the entity table, so that it is read once. Only if there are fewer pieces
        than threads are the queries divided too.
        """
        pieces = parameters.pieces()
        query_sets = list(self._query_sets(_PAIRS_AT_ONCE // max(map(len, pieces), default=1)))
        shares = min(len(query_sets), -(-executor.slots // max(1, len(pieces))))

        def search(task: tuple[range, int]) -> Answers:
            piece, share = task
            return best_of(self._in_piece(parameters, piece, query_sets[share::shares]), self.top)

        return best_of(executor.map(search, product(pieces, range(shares))), self.top)

    def _query_sets(self, size: int) -> Iterator[_QuerySet]:
        """Yield the queries in sets of at most `size`, each of which has one list of candidates."""
        by_role = [(self.candidates(role), queries) for role, queries in indices_by_label(self.roles)]
        for _, alike in groupby(by_role, lambda role: id(role[0])):
            (allowed, *_), parts = zip(*alike, strict=True)
            queries = np.concatenate(parts)
            for some in np.split(queries, range(size, len(queries), size)):
                yield _QuerySet(some, allowed, self.measure.quick(*self._inputs_of(some)))

    def _in_piece(
        self, parameters: Parameters, piece: range, query_sets: list[_QuerySet]
    ) -> Iterator[Answers]:
        """Yield the best answers to the queries of `query_sets` among the entity ids of `piece`."""
        everything, table = np.arange(piece.start, piece.stop), None
        for query_set in query_sets:
            allowed = query_set.candidates
            ids = everything if allowed is None else allowed[slice(*allowed.searchsorted(_ends(piece)))]
            if len(ids):
                table = table or parameters.piece(piece)
                yield from self._among(query_set, table, piece, ids)

    def _among(self, query_set: _QuerySet, table: Rows, piece: range, ids: np.ndarray) -> Iterator[Answers]:
        """Yield the best answers to a set of queries among the candidates `ids`, which lie in `piece`.

        `table` has the parameters of the whole piece. A query whose shortlist may have missed an answer is
        tried again with a longer one.
        """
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
        barred = self.never_answers[slice(*self.never_answers.searchsorted(_ends(piece)))]
        columns = ids.searchsorted(barred).clip(max=len(ids) - 1)
        quick[:, columns[ids[columns] == barred]] = np.inf

        while len(queries):
            listed = _least(quick, size)
            rough = np.take_along_axis(quick, listed, 1)
            exact = np.where(rough < np.inf, self._exact(queries, table, rows[listed]), np.inf)
            is_done = self._is_long_enough(rough, exact) if size < len(ids) else np.ones(len(queries), bool)
            yield Answers.of(queries[is_done], ids[listed[is_done]], exact[is_done], self.top)
            queries, quick, size = queries[~is_done], quick[~is_done], size * _GROWTH

    def _is_long_enough(self, rough: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """Return, for each query, whether its shortlist can be trusted to hold its `top` best answers.

        `rough` and `exact` are the shortlist's quick and exact values, [queries, entries], sorted by the
        quick ones. A list that ends in infinity already has every candidate that is allowed.
        """
        distinct = (rough[:, self.top :] > rough[:, self.top - 1 : -1]).sum(1)
        last = np.partition(exact, self.top - 1)[:, self.top - 1]
        with np.errstate(invalid="ignore"):
            error = (np.maximum.accumulate(exact, 1) - exact).max(1)
            is_clear = exact.max(1) - _SAFETY * error > last
        return is_clear & (distinct >= _FEWEST_DISTINCT) | (rough[:, -1] == np.inf)

    def _exact(self, queries: np.ndarray, table: Rows, rows: np.ndarray) -> np.ndarray:
        """Return the exact values of each query with its own `rows` of `table`, as [queries, entries]."""
        roles, anchors = self._inputs_of(queries)
        anchors = {name: values[:, None] for name, values in anchors.items()}
        step = max(1, _EXACT_NUMBERS_AT_ONCE // anchors["embedding"].numel())
        parts = np.split(rows, range(step, rows.shape[1], step), axis=1)
        return np.concatenate([self.measure.exact(roles, anchors, rows_at(table, part)) for part in parts], 1)

    def _inputs_of(self, queries: np.ndarray) -> tuple[np.ndarray, Rows]:
        """Return the roles and the anchors' parameters of the queries with these indices."""
        return self.roles[queries], rows_at(self.anchors, queries)


def _least(values: np.ndarray, size: int) -> np.ndarray:
    """Return the column indices of the `size` lowest values in each row, lowest first.

    A wide row is first cut into bundles of columns. Only the `size` bundles with the lowest minima can hold
    those values, and taking minima is many times as fast as partitioning.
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
    """Return the start and the stop of a range, to search a sorted array for."""
    return [ids.start, ids.stop]
