"""The scorers that compare and count in the ranking kernels, on a CPU.

`FusedScorer` also applies the relation transforms there. `HybridScorer` is for models whose transform the
kernels cannot train, and transforms the queries in torch.

A query's *anchor* is the entity that it has, and its *role* is its relation with the side on which
candidates stand. A *sweep* is one kernel call that compares queries with candidates. A transform is *rigid*
if it can be moved from the candidates onto the query.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.formulas.ranking import UNTRANSFORMED
from dist_rte.geometry import FarHyperboloid, Product
from dist_rte.kernels.fused import FusedModel, factor_array, relation_tables
from dist_rte.kernels.metrics import Geodesic, NegatedDot
from dist_rte.kernels.ranking.forward_only import FarChord
from dist_rte.kernels.ranking.sinks import RankCounter, ValueWriter
from dist_rte.kernels.ranking.sweep import (
    CandidateComparison,
    RankingScratch,
    SelectedRows,
    answer_values,
    query_points,
    sweep,
)
from dist_rte.kernels.simd.tiles import BlockTable, Factor
from dist_rte.kernels.transforms import Translation
from dist_rte.models import Model, Rows
from dist_rte.models.biases import BIAS
from dist_rte.models.flat import flat
from dist_rte.models.model import KernelSpec
from dist_rte.scoring.arrays import rows_in
from dist_rte.scoring.scorers.queries import QueryOrder, Targets, TorchTransforms, relation_blocks
from dist_rte.triples import HEAD

# Candidates are transformed by torch in pieces of about so many numbers, which stay in cache.
_NUMBERS_TO_TRANSFORM = 1 << 18


class _Sweep(NamedTuple):
    """The work for one call of the `sweep` kernel: some groups of queries against some of the candidates."""

    groups: np.ndarray  # `QUERY_GROUP` records
    candidates: SelectedRows
    columns: slice  # where these candidates lie among all that were asked for


@dataclass(frozen=True)
class KernelQueries:
    """`PreparedQueries` whose comparisons and rank counts run in the ranking kernels."""

    comparison: CandidateComparison
    queries: SelectedRows
    groups: np.ndarray  # `QUERY_GROUP` records of positions in `queries.ids`
    # Given a table and candidates' ids, yields the kernel calls that cover all pairs.
    sweeps: Callable[[Rows, np.ndarray], Iterator[_Sweep]]
    # Given the true answers' parameters, returns their points in the form in which `sweeps` gives candidates.
    answer_points: Callable[[Rows], Tensor] = itemgetter("embedding")

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        out = np.empty((self.queries.size, len(ids)), np.float32)
        self._sweep(table, ids, lambda columns: ValueWriter(out, columns.start))
        return out

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        comparison, size = self.comparison, self.queries.size
        answers = _select(comparison, self.answer_points(targets.rows), targets.rows, self.queries.ids[:size])
        of_answers = np.empty(size, comparison.dtype)
        answer_values(
            comparison, self.groups, self.queries, answers, RankingScratch.allocate(comparison), of_answers
        )

        def count(table: Rows, ids: np.ndarray) -> Tensor:
            (cursors, stops), counts = targets.known_bounds.T.copy(), np.zeros((size, 3), np.int64)
            counter = RankCounter(ids, targets.answers, of_answers, targets.known, cursors, stops, counts)
            self._sweep(table, ids, lambda columns: counter._replace(entities=ids[columns]))
            return torch.from_numpy(counts)

        return count

    def _sweep(
        self, table: Rows, ids: np.ndarray, sink_for: Callable[[slice], ValueWriter | RankCounter]
    ) -> None:
        """Compare all queries with the candidates `ids`.

        `sink_for` returns what receives the values for a slice of them.
        """
        scratch = RankingScratch.allocate(self.comparison)
        for groups, candidates, columns in self.sweeps(table, ids):
            sweep(self.comparison, groups, self.queries, candidates, scratch, sink_for(columns))


class FusedScorer:
    """A `Scorer` that runs wholly in the kernels, for a model that they can also train."""

    device = "cpu"

    def __init__(self, model: Model, fused: FusedModel, tables: Rows) -> None:
        self._model, self._tables = model, tables
        self._is_distance = not isinstance(fused.metric, NegatedDot)
        learned = (block.for_kernels(tables[block.name].numpy()) for block in relation_blocks(model))
        relations = relation_tables(learned, torch.empty(0, dtype=model.manifold.dtype).numpy().dtype)
        self._comparison, self._weights = _cheapest(
            CandidateComparison(fused, relations), model.settings.biases
        )

    def prepare(self, roles: np.ndarray, anchors: Rows) -> KernelQueries:
        comparison, query_order = self._comparison, QueryOrder.of(self._model, self._tables, roles)
        chosen = _select(comparison, anchors["embedding"], {}, query_order.order)
        points = np.empty((len(roles), len(self._weights)), comparison.dtype)
        query_points(
            comparison,
            query_order.runs,
            query_order.rigid,
            self._is_distance,
            chosen,
            RankingScratch.allocate(comparison),
            points,
        )
        if self._is_too_coarse(points):
            comparison = comparison._replace(model=comparison.model._replace(metric=FarChord()))
        else:
            points *= self._weights
        groups = query_order.groups
        sweeps = partial(_as_stored, comparison, groups)
        return KernelQueries(comparison, chosen._replace(rows=points), groups, sweeps)

    def _is_too_coarse(self, points: np.ndarray) -> bool:
        """Return whether `_cheapest` chose a dot product, and these queries lie too far out for one."""
        factor, metric = self._model.manifold.factors[0], self._comparison.model.metric
        is_product = isinstance(factor, FarHyperboloid) and isinstance(metric, NegatedDot)
        return is_product and not FarHyperboloid.are_near(torch.from_numpy(points))


@dataclass
class HybridScorer:
    """A `Scorer` that transforms the queries in torch, and compares and counts in the kernels.

    Candidates need no transform if it is rigid. Otherwise the kernels apply the model's `ranking_transform`,
    or if it has none, torch transforms them.
    """

    model: Model
    spec: KernelSpec
    tables: Rows  # the relation and global blocks, by name
    device = "cpu"

    def prepare(self, roles: np.ndarray, anchors: Rows) -> KernelQueries:
        transforms, spec = TorchTransforms(self.model, self.tables, self.device, roles), self.spec
        order, groups = transforms.query_order.order, transforms.groups.copy()
        points = spec.encode(transforms.queries(anchors))[order.argsort()]
        if spec.ranking_transform:
            relations = transforms.relation_values(groups["relation"])
            transform, parameters = spec.ranking_transform(relations, torch.tensor(groups["side"] == HEAD))
            groups["relation"] = np.arange(len(groups))
        else:
            # The kernels need a transform even if no group uses it. TransE's needs no more compiling.
            transform, parameters = Translation(0), points[:1]
            groups["relation"] = UNTRANSFORMED
        space = factor_array(self._manifold_of(points))
        fused, table = (
            FusedModel(transform, spec.metric, space),
            BlockTable(parameters.float().numpy(), space),
        )
        comparison, weights = _cheapest(CandidateComparison(fused, (table,)), transforms.has_biases)
        queries = _select(comparison, points * torch.from_numpy(weights), {}, order)
        if spec.ranking_transform or transforms.query_order.rigid == len(roles):
            return KernelQueries(comparison, queries, groups, partial(_as_stored, comparison, groups))
        sweeps = partial(self._transformed_sweeps, comparison, transforms, groups)
        return KernelQueries(
            comparison, queries, groups, sweeps, partial(self._transformed_answers, transforms)
        )

    def _manifold_of(self, points: Tensor) -> Product:
        """Return the manifold on which the kernels compare these points.

        That is the model's own if its metric is a geodesic distance in curved space, and otherwise flat
        space.
        """
        manifold = self.model.manifold
        is_curved = isinstance(self.spec.metric, Geodesic) and manifold.width > manifold.dim
        return manifold if is_curved else flat(points.shape[1])

    def _transformed_sweeps(
        self,
        comparison: CandidateComparison,
        transforms: TorchTransforms,
        groups: np.ndarray,
        table: Rows,
        ids: np.ndarray,
    ) -> Iterator[_Sweep]:
        """Yield the kernel calls that compare all queries with the candidates `ids`, transformed by torch.

        There is one for each piece of the candidates and each group of queries. `groups` are those of
        `transforms`, marked UNTRANSFORMED so that the kernels take the points as they are.
        """
        step = max(1, _NUMBERS_TO_TRANSFORM // transforms.entity_width)
        for columns in (slice(start, start + step) for start in range(0, len(ids), step)):
            entities = transforms.entities(table, ids[columns])
            for index, (_, _, row, side) in enumerate(transforms.groups.tolist()):
                points = self.spec.encode(transforms.candidates(entities, row, side))
                candidates = _select(comparison, points, entities, np.arange(len(points)))
                yield _Sweep(groups[index : index + 1], candidates, columns)

    def _transformed_answers(self, transforms: TorchTransforms, answers: Rows) -> Tensor:
        """Return each query's true answer, transformed by torch in the same way as its candidates."""
        order = transforms.query_order.order
        entities = transforms.entities(answers, order)
        points = [
            transforms.candidates(rows_in(entities, start, stop), row, side)
            for start, stop, row, side in transforms.groups.tolist()
        ]
        return self.spec.encode(torch.cat(points))[order.argsort()]


def _as_stored(
    comparison: CandidateComparison, groups: np.ndarray, table: Rows, ids: np.ndarray
) -> Iterator[_Sweep]:
    """Yield one kernel call for all candidates `ids`, which the kernel reads from `table` and transforms."""
    yield _Sweep(groups, _select(comparison, table["embedding"], table, ids), slice(0, None))


def _cheapest(comparison: CandidateComparison, has_biases: bool) -> tuple[CandidateComparison, np.ndarray]:
    """Return the cheapest comparison that gives the same order, and weights for a query's coordinates.

    In a single factor, distance grows with the squared chord, which is <x, x> - 2 <x, query> plus a constant,
    so a dot product with the weighted query is enough. With biases the order alone is not enough: the model's
    dissimilarity must be that very chord, as a squared flat distance is.
    """
    metric, space = comparison.model.metric, comparison.model.space
    _, width, curvature = Factor(*space[-1])
    weights = np.ones(width, np.float32)
    if not isinstance(metric, Geodesic) or len(space) > 1:
        return comparison, weights
    if has_biases and (curvature or not metric.is_squared):
        return comparison, weights
    weights[0] = -1 if curvature < 0 else 1
    by_product = comparison.model._replace(metric=NegatedDot())
    # On a hyperboloid <x, x> is -1. Computing it corrects for float32's rounding of x, but far out is noise.
    square_weight = metric.scale if comparison.dtype == np.float32 else 0.0
    return CandidateComparison(by_product, comparison.relations, square_weight), 2 * metric.scale * weights


def _select(comparison: CandidateComparison, points: Tensor, table: Rows, ids: np.ndarray) -> SelectedRows:
    """Return the rows `ids` of `points`, with any biases in `table`, in the form that the kernels take."""
    biases = table.get(BIAS.name, torch.empty(0, 1))
    rows, offsets = (np.ascontiguousarray(values.numpy(), comparison.dtype) for values in (points, biases))
    return SelectedRows.of(rows, offsets, ids)
