"""The scorer of the models that have kernels, and the queries that kernels take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.scorers.queries import Arrangement, Targets
from dist_rte.kernels.fused import FusedModel, as_table
from dist_rte.kernels.metrics import Dot, Geodesic
from dist_rte.kernels.ranking import Comparison, Scratch, Selection, aim, answer_values, sweep
from dist_rte.kernels.tallies import Contest, Sheet
from dist_rte.models import Model, Rows
from dist_rte.models.biases import BIAS
from dist_rte.store.shard import Shard


class Meeting(NamedTuple):
    """Some groups of queries, and the candidates in some columns."""

    groups: np.ndarray
    candidates: Selection
    columns: slice


@dataclass(frozen=True)
class KernelPosed:
    comparison: Comparison
    queries: Selection
    groups: np.ndarray  # as the kernels see them
    meetings: Callable[[Rows, np.ndarray], Iterator[Meeting]]
    answer_points: Callable[[Rows], Tensor] = itemgetter("embedding")  # as the meetings would give them

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        out = np.empty((self.queries.size, len(ids)), np.float32)
        self._sweep(table, ids, lambda columns: Sheet(out, columns.start))
        return out

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        comparison, size = self.comparison, self.queries.size
        answers = select(self.answer_points(targets.rows), targets.rows, self.queries.ids[:size])
        bars = np.empty(size, np.float32)
        answer_values(comparison, self.groups, self.queries, answers, Scratch.allocate(comparison), bars)

        def count(table: Rows, ids: np.ndarray) -> Tensor:
            (cursors, stops), counts = targets.known_bounds.T.copy(), np.zeros((size, 3), np.int64)
            contest = Contest(ids, targets.answers, bars, targets.known, cursors, stops, counts)
            self._sweep(table, ids, lambda columns: contest._replace(entities=ids[columns]))
            return torch.from_numpy(counts)

        return count

    def _sweep(self, table: Rows, ids: np.ndarray, sink_for: Callable[[slice], Sheet | Contest]) -> None:
        scratch = Scratch.allocate(self.comparison)
        for groups, candidates, columns in self.meetings(table, ids):
            sweep(self.comparison, groups, self.queries, candidates, scratch, sink_for(columns))


class FusedScorer:
    device = "cpu"

    def __init__(self, model: Model, fused: FusedModel, shard: Shard) -> None:
        self._model, self._shard = model, shard
        relations = tuple(as_table(block, shard.rows(block).numpy()) for block in shard.replicated_blocks)
        self._comparison, self._weights = cheapest(Comparison(fused, relations), model.settings.biases)

    def pose(self, roles: np.ndarray, anchors: Rows) -> KernelPosed:
        comparison, arrangement = self._comparison, Arrangement.of(self._model, self._shard, roles)
        chosen = select(anchors["embedding"], {}, arrangement.order)
        points = np.empty((len(roles), len(self._weights)), np.float32)
        aim(comparison, arrangement.runs, arrangement.rigid, chosen, Scratch.allocate(comparison), points)
        points *= self._weights
        groups = arrangement.groups
        return KernelPosed(comparison, chosen._replace(rows=points), groups, partial(as_stored, groups))


def as_stored(groups: np.ndarray, table: Rows, ids: np.ndarray) -> Iterator[Meeting]:
    """The kernels read the table itself, and launch what needs it."""
    yield Meeting(groups, select(table["embedding"], table, ids), slice(0, None))


def cheapest(comparison: Comparison, has_biases: bool) -> tuple[Comparison, np.ndarray]:
    """One that gives the same order, and the weights on a query's coordinates that it needs.

    In one factor, distances grow with the squared chord, which is <x, x> - 2 <x, query> and a constant.
    That is a plain product. A bias must be weighed against the true value, so then the two must be equal.
    """
    metric, space = comparison.model.metric, comparison.model.space
    curvature, weights = space[0, 2], np.ones(space[-1, 1], np.float32)
    if not isinstance(metric, Geodesic) or len(space) > 1:
        return comparison, weights
    if has_biases and (curvature or not metric.is_squared):
        return comparison, weights
    weights[0] = -1 if curvature < 0 else 1
    by_product = comparison.model._replace(metric=Dot())
    return Comparison(by_product, comparison.relations, metric.scale), 2 * metric.scale * weights


def select(points: Tensor, table: Rows, ids: np.ndarray) -> Selection:
    """With the biases of `table`, if it has any."""
    biases = table.get(BIAS.name, torch.empty(0, 1))
    return Selection.of(points.float().contiguous().numpy(), biases.float().contiguous().numpy(), ids)
