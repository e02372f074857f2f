"""The interface of a scorer, the grouping of its queries,
and the relation transforms for scorers that use torch.

A *query* is a triple that lacks one entity. Its *anchor* is the entity that it has, and its *role* is 2 ·
relation + the side on which the candidates stand.

Transforming every candidate for every role is most of the cost of ranking. A transform is *rigid* if it is an
isometry, or if it is affine and the metric is an inner product. The query can then be transformed the
opposite way, and all such queries share the untransformed candidates.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from dist_rte.formulas.ranking import QUERY_GROUP, UNTRANSFORMED
from dist_rte.kernels.metrics import NegatedDot
from dist_rte.models import Model, Rows, kernel_spec_of
from dist_rte.models.biases import without_biases
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.arrays import rows_in, runs_of
from dist_rte.triples import TAIL, Side


class Targets(NamedTuple):
    """Each query's true answer, and the known answers that a filtered rank leaves out.

    Ids are rows of the worker's tables.
    """

    rows: Rows  # the parameters of each query's true answer
    answers: np.ndarray  # the id of each query's true answer
    known: np.ndarray  # the ids of known answers, ascending within each query's range
    known_bounds: np.ndarray  # [queries, 2]: the start and the stop of each query's range of `known`


class PreparedQueries(Protocol):
    """Queries that are ready to be compared with candidates,
    which are given as ascending row `ids` of a `table`.
    """

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        """Return float32 values [queries, candidates] that order each query's
        candidates as their dissimilarities do.
        """

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        """Return a function of (table, ids) that counts the candidates ahead of each query's true answer.

        It returns [queries, 3] on the scorer's device, with the columns RAW, FILTERED and NOT_A_NUMBER. A
        better candidate counts 2, and a tie counts 1.
        """


class Scorer(Protocol):
    """Compares link-prediction queries with candidate entities, under one model's current parameters."""

    device: str

    def prepare(self, roles: np.ndarray, anchors: Rows) -> PreparedQueries:
        """Return queries ready for comparison, from the parameters of the entity that each has, and its role.

        A role is 2 · relation + the side on which the candidates stand.
        """


class QueryOrder(NamedTuple):
    """An order of queries that puts those of one relation and side together,
    and first those whose candidates need no transform.
    """

    order: np.ndarray  # the queries' indices, in that order
    rigid: int  # how many queries at the start need no transform of their candidates
    runs: np.ndarray  # a `QUERY_GROUP` of positions in `order` for each relation and side

    @classmethod
    def of(cls, model: Model, shard: Shard, roles: np.ndarray) -> "QueryOrder":
        """Order queries with these roles: 2 · relation + the side on which the candidates stand."""
        rows, sides = np.divmod(roles, 2)
        if model.directions == 2:  # every query asks for a tail, of the relation or of its inverse
            rows, sides = 2 * rows + (sides != TAIL), np.full_like(sides, TAIL)
        spec = kernel_spec_of(model)
        rigid = spec.rigid if spec else False
        is_rigid = rigid(shard.tables, rows, sides) if callable(rigid) else np.full(len(rows), rigid)
        order = np.lexsort((roles, ~is_rigid))
        starts, stops = runs_of(roles[order]).T
        runs = np.empty(len(starts), QUERY_GROUP)
        runs["start"], runs["stop"] = starts, stops
        runs["relation"], runs["side"] = rows[order[starts]], sides[order[starts]]
        return cls(order, int(is_rigid.sum()), runs)

    @property
    def groups(self) -> np.ndarray:
        """The runs, with all those that need no transform merged into one group whose
        relation is UNTRANSFORMED.
        """
        transformed = self.runs[self.runs["start"] >= self.rigid]
        merged = np.array([(0, self.rigid, UNTRANSFORMED, TAIL)], QUERY_GROUP)
        return np.concatenate([merged, transformed]) if self.rigid else transformed


class TorchTransforms:
    """Applies a model's relation transforms in torch,
    to the queries with the given roles and to their candidates.

    It works in float64, which the scorers then round to float32. torch's rounding depends on a row's position
    in a batch, and in float32 that would break ties between equal points. It leaves out biases: scorers
    subtract a candidate's, and that of a query's own entity changes no order.
    """

    def __init__(self, model: Model, shard: Shard, device: str, roles: np.ndarray) -> None:
        self.model, self.device, self.shard = without_biases(model), device, shard
        self.has_biases = self.model is not model
        self.query_order = QueryOrder.of(model, shard, roles)
        self.groups = self.query_order.groups
        self.entity_width = sum(block.manifold.width for block in shard.entity_blocks)
        self._relations = dict[int, Rows]()

    def entities(self, table: Rows, ids: np.ndarray) -> Rows:
        """Return the values of the entities `ids` of a table, without optimizer state,
        in float64 on the device.
        """
        chosen = torch.from_numpy(ids)
        return self._on_device(
            {
                block.name: table[block.name][:, : block.manifold.width].index_select(0, chosen)
                for block in self.shard.entity_blocks
            }
        )

    @torch.inference_mode(False)  # `_with_candidates_transform` needs autograd, whatever mode the user is in
    def queries(self, anchors: Rows) -> Tensor:
        """Return the point that each query's candidates are compared with, in the order of `query_order`."""
        return torch.cat(list(self._query_points(self.entities(anchors, self.query_order.order))))

    def candidates(self, entities: Rows, row: int, side: int) -> Tensor:
        """Return the entities transformed by relation `row` on this side,
        or their embeddings if `row` is UNTRANSFORMED.
        """
        if row == UNTRANSFORMED:
            return entities["embedding"]
        if row not in self._relations:
            self._relations[row] = self._relation(row)
        return self.model.launch(side, entities, self._relations[row])

    def _query_points(self, anchors: Rows) -> Iterator[Tensor]:
        """Yield the transformed points of the queries, for one relation and side at a time."""
        for start, stop, row, side in self.query_order.runs.tolist():
            relation = self._relation(row)
            points = self.model.launch(Side(side).other.value, rows_in(anchors, start, stop), relation)
            yield (
                self._with_candidates_transform(points, relation, side)
                if start < self.query_order.rigid
                else points
            )

    def _with_candidates_transform(self, points: Tensor, relation: Rows, side: int) -> Tensor:
        """Move the candidates' rigid transform x → Ax + c onto the queries' points q, and return Aᵀ(q - c).

        Autograd's backward pass multiplies by Aᵀ. Under an inner product c changes no order, and is left out.
        """
        origin = torch.zeros_like(points, requires_grad=True)
        offset = self.model.launch(side, {"embedding": origin}, relation)
        if offset is origin:
            return points
        if not isinstance(self.model.kernel_metric(), NegatedDot):
            points = points - offset.detach()
        return self._lower(torch.autograd.grad(offset, origin, self._lower(points))[0])

    def _lower(self, vectors: Tensor) -> Tensor:
        """Multiply vectors by the ambient metric tensor,
        which negates the first coordinate of each hyperbolic factor.
        """
        factors = self.model.manifold.factors
        parts = vectors.split([factor.width for factor in factors], -1)
        return torch.cat([factor.lower(part) for factor, part in zip(factors, parts, strict=True)], -1)

    def _relation(self, row: int) -> Rows:
        return self._on_device(self.shard.relation_values(np.array([row])))

    def _on_device(self, rows: Rows) -> Rows:
        return {name: values.to(self.device).double() for name, values in rows.items()}
