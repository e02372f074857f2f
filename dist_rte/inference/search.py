"""The best entities for each query: a quick pass draws up a shortlist, and exact values order it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from dist_rte.errors import DivergedError
from dist_rte.executor import Executor
from dist_rte.inference.answers import Answers, IdSets, best_of
from dist_rte.inference.measures import Measure
from dist_rte.inference.parameters import Parameters
from dist_rte.models import Rows

_PAIRS_AT_ONCE = 1 << 22
_EXACT_NUMBERS_AT_ONCE = 1 << 18
_SPARE_PLACES = 16
# A shortlist grows until what it leaves out is behind by several times the quick pass's worst error on it,
# or could at most be ahead by the tolerance.
_SAFETY, _TOLERANCE, _GROWTH = 4, 1e-5, 16


@dataclass(frozen=True)
class Search:
    measure: Measure
    roles: np.ndarray  # of each query
    anchors: Rows
    left_out: IdSets
    candidates: Callable[[int], np.ndarray | None]  # for a role: ascending ids, or None for all
    top: int

    def over(self, parameters: Parameters, executor: Executor) -> Answers:
        """Among this worker's entities. Each piece is read once, unless threads would be idle."""
        pieces = parameters.pieces()
        runs = list(self._runs(_PAIRS_AT_ONCE // max(map(len, pieces), default=1)))
        shares = min(len(runs), -(-executor.slots // max(1, len(pieces))))

        def search(task: tuple[range, int]) -> Answers:
            piece, share = task
            return best_of(self._in_piece(parameters, piece, runs[share::shares]), self.top)

        return best_of(executor.map(search, product(pieces, range(shares))), self.top)

    def _runs(self, size: int) -> Iterator[np.ndarray]:
        """Queries of one role."""
        order = np.argsort(self.roles, kind="stable")
        for queries in np.split(order, np.flatnonzero(np.diff(self.roles[order])) + 1):
            yield from (queries[start : start + size] for start in range(0, len(queries), size))

    def _in_piece(self, parameters: Parameters, piece: range, runs: list[np.ndarray]) -> Iterator[Answers]:
        everything, table = np.arange(piece.start, piece.stop), None
        for queries in runs:
            allowed = self.candidates(int(self.roles[queries[0]]))
            ids = everything if allowed is None else allowed[slice(*allowed.searchsorted(_ends(piece)))]
            if len(ids):
                table = table or parameters.piece(piece)
                yield from self._among(queries, table, piece, ids)

    def _among(self, queries: np.ndarray, table: Rows, piece: range, ids: np.ndarray) -> Iterator[Answers]:
        size, rows = self.top + self.top // 4 + _SPARE_PLACES, ids - piece.start
        if size < len(ids):
            quick = self.measure.quick(*self._asking(queries), table, rows)
            if np.isnan(quick.min()):
                raise DivergedError("the model gives scores that are not numbers")
        else:
            quick = np.zeros((len(queries), len(ids)), np.float32)
        owners, left_out = self.left_out.within(queries, piece)
        columns = ids.searchsorted(left_out).clip(max=len(ids) - 1)
        quick[owners[is_candidate := ids[columns] == left_out], columns[is_candidate]] = np.inf

        while len(queries):
            listed = np.argpartition(quick, min(size, len(ids)) - 1, axis=1)[:, :size]
            rough = np.take_along_axis(quick, listed, 1)
            exact = np.where(rough < np.inf, self._exact(queries, table, rows[listed]), np.inf)
            is_done = self._is_sure(rough, exact) if size < len(ids) else np.ones(len(queries), bool)
            yield Answers.of(queries[is_done], ids[listed[is_done]], exact[is_done], self.top)
            queries, quick, size = queries[~is_done], quick[~is_done], size * _GROWTH

    def _is_sure(self, rough: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """A shortlist that has reached what is left out holds all candidates, and compares as sure."""
        with np.errstate(invalid="ignore"):
            error, last = np.abs(rough - exact).max(1), np.partition(exact, self.top - 1)[:, self.top - 1]
            return ~(rough.max(1) - _SAFETY * error < last - _TOLERANCE * (1 + np.abs(last)))

    def _exact(self, queries: np.ndarray, table: Rows, rows: np.ndarray) -> np.ndarray:
        role, anchors = self._asking(queries)
        anchors = {name: values[:, None] for name, values in anchors.items()}
        step = max(1, _EXACT_NUMBERS_AT_ONCE // anchors["embedding"].numel())
        parts = np.split(rows, range(step, rows.shape[1], step), axis=1)
        return np.concatenate([self.measure.exact(role, anchors, rows_at(table, part)) for part in parts], 1)

    def _asking(self, queries: np.ndarray) -> tuple[int, Rows]:
        return int(self.roles[queries[0]]), rows_at(self.anchors, queries)


def rows_at(table: Rows, places: np.ndarray) -> Rows:
    return {name: torch.from_numpy(values.numpy()[places]) for name, values in table.items()}


def _ends(ids: range) -> list[int]:
    return [ids.start, ids.stop]
