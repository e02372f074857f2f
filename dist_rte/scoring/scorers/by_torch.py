"""The scorer for any model on any device. Ranks are counted on the device, so that only the counts leave it.

A pair's *value* is its dissimilarity, less any terms that are the same for all of a query's candidates. Lower
is better.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.formulas.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.models import Model, Rows
from dist_rte.models.biases import BIAS
from dist_rte.parameter_server.device import numbers_at_once
from dist_rte.scoring.arrays import rows_in
from dist_rte.scoring.scorers.queries import Targets, TorchTransforms

_QUERIES_AT_ONCE = 256
_EXACT_IN_FLOAT32 = 1 << 24  # the most candidates that a float32 sum counts exactly


@dataclass
class TorchScorer:
    """A `Scorer` that transforms and compares with the model's own torch code."""

    model: Model
    tables: Rows  # the relation and global blocks, by name
    device: str

    def prepare(self, roles: np.ndarray, anchors: Rows) -> "_TorchQueries":
        return _TorchQueries(TorchTransforms(self.model, self.tables, self.device, roles), anchors)


class _BatchTargets(NamedTuple):
    """What the ranks of a batch of queries are counted against."""

    answer_values: Tensor  # [queries, 1]: the dissimilarity of each query's true answer
    # Two arrays [2, pairs] of (query, entity), sorted by entity. No rank counts the true answers, and the
    # filtered rank also leaves out the other known ones.
    answers: np.ndarray
    others: np.ndarray


class _TorchQueries:
    """`PreparedQueries` in torch.

    Each piece of the candidates is copied to the device once, and transformed once for each group of queries.
    """

    def __init__(self, transforms: TorchTransforms, anchors: Rows) -> None:
        self._transforms, self._points = transforms, transforms.queries(anchors)
        self._order = transforms.query_order.order
        self._groups = [
            (row, side, _batches(start, stop)) for start, stop, row, side in transforms.groups.tolist()
        ]

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        out = np.empty((len(self._order), len(ids)), np.float32)
        for batch, columns, values in self._pieces(table, ids):
            out[self._order[batch], columns] = values.cpu().numpy()
        return out

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        transforms, batch_targets = self._transforms, {}
        answers = transforms.entities(targets.rows, self._order)
        places = torch.from_numpy(self._order.argsort()).to(transforms.device)
        for row, side, batches in self._groups:
            for batch in batches:
                # The same arithmetic as the candidates get, so that equal points tie exactly.
                own = rows_in(answers, batch.start, batch.stop)
                answer_values = (
                    self._values(batch, transforms.candidates(own, row, side), own).diagonal().clone()
                )
                batch_targets[batch.start] = _BatchTargets(
                    answer_values[:, None], *_left_out(targets, self._order[batch])
                )

        def count(table: Rows, ids: np.ndarray) -> Tensor:
            counts = torch.zeros(len(places), 3, dtype=torch.int64, device=transforms.device)
            for batch, columns, values in self._pieces(table, ids):
                _count(values, ids[columns], batch_targets[batch.start], counts[batch])
            return counts[places]

        return count

    def _pieces(self, table: Rows, ids: np.ndarray) -> Iterator[tuple[slice, slice, Tensor]]:
        """Yield all pairs' dissimilarities in pieces: (a slice of queries, a slice of `ids`, the values)."""
        transforms = self._transforms
        tallest = max(batches[0].stop - batches[0].start for *_, batches in self._groups)
        per_candidate = max(transforms.entity_width, tallest * len(transforms.model.manifold.factors))
        fitting = numbers_at_once(transforms.device) // per_candidate
        step = min(max(1, fitting), _EXACT_IN_FLOAT32)
        for columns in (slice(start, start + step) for start in range(0, len(ids), step)):
            entities = transforms.entities(table, ids[columns])
            for row, side, batches in self._groups:
                points = transforms.candidates(entities, row, side)
                yield from ((batch, columns, self._values(batch, points, entities)) for batch in batches)

    def _values(self, batch: slice, points: Tensor, entities: Rows) -> Tensor:
        """Return float32 dissimilarities of a batch of queries to candidates' points, less their biases."""
        values = self._transforms.model.cross_dissimilarity(self._points[batch], points)
        return (values - entities[BIAS.name].mT if self._transforms.has_biases else values).float()


def _batches(start: int, stop: int) -> list[slice]:
    """Cut the queries from `start` up to `stop` into slices of at most `_QUERIES_AT_ONCE`."""
    return [
        slice(first, min(first + _QUERIES_AT_ONCE, stop)) for first in range(start, stop, _QUERIES_AT_ONCE)
    ]


def _left_out(targets: Targets, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidates that ranks ignore: some queries' true answers, and their other known answers.

    Each of the two is an array [2, pairs] of (index into `queries`, entity), sorted by entity.
    """
    answers, (firsts, lasts) = targets.answers[queries], targets.known_bounds[queries].T
    sizes, numbers = lasts - firsts, np.arange(len(answers))
    owners = np.repeat(numbers, sizes)
    known = targets.known[np.arange(len(owners)) + (lasts - np.cumsum(sizes))[owners]]
    others = np.stack([owners, known])[:, known != answers[owners]]
    return _by_entity(np.stack([numbers, answers])), _by_entity(others)


def _by_entity(pairs: np.ndarray) -> np.ndarray:
    """Return pairs of (query, entity), [2, pairs], sorted by entity."""
    return pairs[:, pairs[1].argsort()]


def _count(values: Tensor, candidates: np.ndarray, batch_targets: _BatchTargets, counts: Tensor) -> None:
    """Add to each query's RAW and FILTERED `counts` 2 for each candidate that beats its answer, 1 for a tie.

    `values` is [queries, candidates], where lower is better, and `candidates` are ascending ids. NOT_A_NUMBER
    is increased if a value is NaN.
    """
    counts[:, NOT_A_NUMBER] += values.amax(1).isnan() | ~batch_targets.answer_values[:, 0].isfinite()
    signs = (values - batch_targets.answer_values).sign_()
    halves = len(candidates) - signs.sum(1).long()
    for kind, pairs in ((RAW, batch_targets.answers), (FILTERED, batch_targets.others)):
        queries, entities = pairs[:, slice(*np.searchsorted(pairs[1], [candidates[0], candidates[-1] + 1]))]
        columns = np.searchsorted(candidates, entities)
        held = torch.from_numpy(np.stack([queries, columns])[:, candidates[columns] == entities])
        rows, places = held.to(values.device)
        halves.index_add_(0, rows, signs[rows, places].long() - 1)
        counts[:, kind] += halves
