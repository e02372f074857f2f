"""The scorers whose metric is a kernel's. The launches are a kernel's too, or else torch's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.scorers.launching import TorchLaunches, rows_in
from dist_rte.evaluation.scorers.queries import Arrangement, Targets, without_biases
from dist_rte.kernels.fused import FusedModel, as_table, metric_of
from dist_rte.kernels.launches import Translation
from dist_rte.kernels.metrics import Dot, Geodesic
from dist_rte.kernels.penalties import Penalty
from dist_rte.kernels.ranking import (
    STILL,
    Comparison,
    Contest,
    Scratch,
    Selection,
    aim,
    count_rivals,
    cross_values,
)
from dist_rte.kernels.torus import Torus
from dist_rte.models import TAIL, Model, Rows
from dist_rte.models.biases import BIAS
from dist_rte.models.bilinear import HolE, Rescal
from dist_rte.models.energies import BilinearSme, LinearSme, StructuredEmbedding, Unstructured
from dist_rte.models.flat import FlatModel, flat
from dist_rte.models.translations import RotatE, TorusE, TransD, TransH, TransR
from dist_rte.store.shard import Shard

_WITH_KERNEL_METRICS = {
    *(TransH, TransR, TransD, TorusE, RotatE, Rescal, HolE),
    *(Unstructured, StructuredEmbedding, LinearSme, BilinearSme),
}
_NUMBERS_TO_LAUNCH = 1 << 18


def has_kernel_metric(model: Model) -> bool:
    """Whether `HalfFusedScorer` serves it. By exact type: a subclass may compute something else."""
    return type(without_biases(model)) in _WITH_KERNEL_METRICS


class _Meeting(NamedTuple):
    """Some groups of queries, and the candidates in some columns."""

    groups: np.ndarray
    candidates: Selection
    columns: slice


@dataclass(frozen=True)
class _Posed:
    comparison: Comparison
    queries: Selection
    meetings: Callable[[Rows, np.ndarray], Iterator[_Meeting]]
    answer_points: Callable[[Rows], Tensor]  # as the meetings would give them

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        out, scratch = np.empty((self.queries.size, len(ids)), np.float32), Scratch.allocate(self.comparison)
        for groups, candidates, columns in self.meetings(table, ids):
            cross_values(self.comparison, groups, self.queries, candidates, scratch, out, columns.start)
        return out

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        size = self.queries.size
        answers = _select(self.answer_points(targets.rows), targets.rows, self.queries.ids[:size])

        def count(table: Rows, ids: np.ndarray) -> Tensor:
            cursors, stops = targets.known_bounds.T.copy()
            bars, counts = np.empty(size, np.float32), np.zeros((size, 3), np.int64)
            contest = Contest(targets.answers, targets.known, cursors, stops, bars, counts)
            scratch = Scratch.allocate(self.comparison)
            for groups, candidates, columns in self.meetings(table, ids):
                count_rivals(
                    self.comparison, groups, self.queries, answers, candidates, ids[columns], scratch, contest
                )
            return torch.from_numpy(counts)

        return count


class FusedScorer:
    device = "cpu"

    def __init__(self, model: Model, fused: FusedModel, shard: Shard) -> None:
        self._model, self._shard = model, shard
        relations = tuple(as_table(block, shard.rows(block).numpy()) for block in shard.replicated_blocks)
        self._comparison, self._weights = _cheapest(Comparison(fused, relations), model.settings.biases)

    def pose(self, roles: np.ndarray, anchors: Rows) -> _Posed:
        comparison, arrangement = self._comparison, Arrangement.of(self._model, self._shard, roles)
        chosen, groups = _select(anchors["embedding"], {}, arrangement.order), arrangement.groups
        points = np.empty((len(roles), len(self._weights)), np.float32)
        aim(comparison, arrangement.runs, arrangement.rigid, chosen, Scratch.allocate(comparison), points)
        points *= self._weights

        def meetings(table: Rows, ids: np.ndarray) -> Iterator[_Meeting]:
            yield _Meeting(groups, _select(table["embedding"], table, ids), slice(0, None))

        return _Posed(comparison, chosen._replace(rows=points), meetings, lambda rows: rows["embedding"])


class HalfFusedScorer:
    """torch launches, and the kernels get groups whose candidates are all STILL."""

    device = "cpu"

    def __init__(self, model: Model, shard: Shard) -> None:
        self._model, self._shard, inner = model, shard, without_biases(model)
        block = model.blocks()[0]
        space = flat(block.manifold.width) if isinstance(inner, FlatModel) else block.manifold
        metric = Torus(model.settings.norm == "l1") if isinstance(inner, TorusE) else metric_of(inner)
        # The kernels want a launcher, though they will not call it. With this one they are TransE's.
        unused = as_table(replace(block, manifold=space), np.zeros((1, space.width), np.float32))
        fused = FusedModel(Translation(), metric, unused.factors, Penalty(0.0, False, False))
        self._comparison, self._weights = _cheapest(Comparison(fused, (unused,)), model.settings.biases)

    def pose(self, roles: np.ndarray, anchors: Rows) -> _Posed:
        launches = TorchLaunches(self._model, self._shard, self.device, roles)
        order = launches.arrangement.order
        points = launches.queries(anchors)[order.argsort()].float() * torch.from_numpy(self._weights)
        return _Posed(
            self._comparison,
            _select(points, {}, order),
            partial(_launched_meetings, launches),
            partial(_launched_answers, launches),
        )


def _launched_meetings(launches: TorchLaunches, table: Rows, ids: np.ndarray) -> Iterator[_Meeting]:
    if launches.arrangement.rigid == len(launches.arrangement.order):
        yield _Meeting(launches.groups, _select(table["embedding"], table, ids), slice(0, None))
        return
    step = max(1, _NUMBERS_TO_LAUNCH // launches.entity_width)
    for columns in (slice(start, start + step) for start in range(0, len(ids), step)):
        entities = launches.entities(table, ids[columns])
        piece = _select(entities["embedding"], entities, np.arange(len(ids[columns])))
        for start, stop, row, side in launches.groups.tolist():
            points = launches.candidates(entities, row, side).float().contiguous().numpy()
            yield _Meeting(np.array([[start, stop, STILL, TAIL]]), piece._replace(rows=points), columns)


def _launched_answers(launches: TorchLaunches, answers: Rows) -> Tensor:
    order = launches.arrangement.order
    entities = launches.entities(answers, order)
    points = [
        launches.candidates(rows_in(entities, start, stop), row, side)
        for start, stop, row, side in launches.groups.tolist()
    ]
    return torch.cat(points)[order.argsort()]


def _cheapest(comparison: Comparison, has_biases: bool) -> tuple[Comparison, np.ndarray]:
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


def _select(points: Tensor, table: Rows, ids: np.ndarray) -> Selection:
    """With the biases of `table`, if it has any."""
    biases = table.get(BIAS.name, torch.empty(0, 1))
    return Selection.of(points.float().contiguous().numpy(), biases.float().contiguous().numpy(), ids)
