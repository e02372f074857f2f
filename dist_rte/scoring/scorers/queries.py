"""The interface of a scorer, the grouping of its queries, and relation transforms in torch.

A *query* is a triple that lacks one entity. Its *anchor* is the entity that it has, and its *role* is its
relation with the side on which the candidates stand, as one integer (see `role_of`).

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
from dist_rte.models import Block, Model, Rows, kernel_spec_of
from dist_rte.models.biases import without_biases
from dist_rte.scoring.arrays import rows_in, runs_of, split_roles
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
    """Queries that are ready to be compared with candidates: the ascending row `ids` of a `table`."""

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        """Return float32 [queries, candidates] that order each query's candidates, the likeliest lowest."""

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        """Return a function of (table, ids) that counts the candidates ahead of each query's true answer.

        It returns [queries, 3] on the scorer's device, with the columns RAW, FILTERED and NOT_A_NUMBER. A
        better candidate counts 2, and a tie counts 1.
        """


class Scorer(Protocol):
    """Compares link-prediction queries with candidate entities, under one model's current parameters."""

    device: str

    def prepare(self, roles: np.ndarray, anchors: Rows) -> PreparedQueries:
        """Return queries that are ready to be compared with candidates.

        `roles` has each query's relation and missing side, from `role_of`. `anchors` has the parameters of
        the entity that each query gives.
        """


def relation_blocks(model: Model) -> list[Block]:
    """Return the blocks that a model's relation transform reads: one row for each relation, or one in all."""
    return [block for block in model.blocks() if block.is_trained and block.scope != "entity"]


class QueryOrder(NamedTuple):
    """An order of queries in which those with the same relation and side are together.

    Those whose candidates need no relation transform come first.
    """

    order: np.ndarray  # the queries' indices, in that order
    rigid: int  # how many queries at the start need no transform of their candidates
    runs: np.ndarray  # a `QUERY_GROUP` of positions in `order` for each relation and side

    @classmethod
    def of(cls, model: Model, tables: Rows, roles: np.ndarray) -> "QueryOrder":
        """Return the order for queries with these `roles`, under the relation parameters in `tables`."""
        rows, sides = split_roles(roles)
        if model.directions == 2:  # every query asks for a tail, of the relation or of its inverse
            rows, sides = 2 * rows + (sides != TAIL), np.full_like(sides, TAIL)
        spec = kernel_spec_of(model)
        rigid = spec.rigid if spec else False
        is_rigid = rigid(tables, rows, sides) if callable(rigid) else np.full(len(rows), rigid)
        order = np.lexsort((roles, ~is_rigid))
        starts, stops = runs_of(roles[order]).T
        runs = np.empty(len(starts), QUERY_GROUP)
        runs["start"], runs["stop"] = starts, stops
        runs["relation"], runs["side"] = rows[order[starts]], sides[order[starts]]
        return cls(order, int(is_rigid.sum()), runs)

    @property
    def groups(self) -> np.ndarray:
        """The runs of queries that can share transformed candidates, as `QUERY_GROUP` records.

        All runs whose candidates need no transform are merged into one, whose relation is UNTRANSFORMED.
        """
        transformed = self.runs[self.runs["start"] >= self.rigid]
        merged = np.array([(0, self.rigid, UNTRANSFORMED, TAIL)], QUERY_GROUP)
        return np.concatenate([merged, transformed]) if self.rigid else transformed


class TorchTransforms:
    """Applies a model's relation transforms in torch, to some queries and to their candidates.

    It works in float64, which the scorers then round to float32. torch's rounding depends on a row's position
    in a batch, and in float32 that would break ties between equal points. It leaves out biases: scorers
    subtract a candidate's, and that of a query's own entity changes no order.
    """

    def __init__(self, model: Model, tables: Rows, device: str, roles: np.ndarray) -> None:
        self.model, self.device, self._tables = without_biases(model), device, tables
        self.has_biases = self.model is not model
        self.query_order = QueryOrder.of(model, tables, roles)
        self.groups = self.query_order.groups
        self._entity_blocks = [
            block for block in model.blocks() if block.is_trained and block.scope == "entity"
        ]
        self._relation_blocks = relation_blocks(model)
        self.entity_width = sum(block.manifold.width for block in self._entity_blocks)
        self._relations = dict[int, Rows]()

    def entities(self, table: Rows, ids: np.ndarray) -> Rows:
        """Return the rows `ids` of entity tables, without optimizer state, in float64 on the device."""
        chosen = torch.from_numpy(ids)
        return self._on_device(
            {
                block.name: table[block.name][:, : block.manifold.width].index_select(0, chosen)
                for block in self._entity_blocks
            }
        )

    def relation_values(self, rows: np.ndarray) -> Rows:
        """Return the parameters in these rows of the relation tables, with the global row for each."""
        return {
            block.name: self._tables[block.name][:, : block.manifold.width][
                torch.tensor(rows * (block.scope == "relation"))
            ]
            for block in self._relation_blocks
        }

    @torch.inference_mode(False)  # `_with_candidates_transform` needs autograd, whatever mode the user is in
    def queries(self, anchors: Rows) -> Tensor:
        """Return the point that each query's candidates are compared with, in the order of `query_order`."""
        return torch.cat(list(self._query_points(self.entities(anchors, self.query_order.order))))

    def candidates(self, entities: Rows, row: int, side: int) -> Tensor:
        """Return the entities' points after the transform of relation `row` for this side.

        If `row` is UNTRANSFORMED, return their embeddings as they are.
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
        """Return vectors times the ambient metric tensor, which negates x₀ of each hyperbolic factor."""
        factors = self.model.manifold.factors
        parts = vectors.split([factor.width for factor in factors], -1)
        return torch.cat([factor.lower(part) for factor, part in zip(factors, parts, strict=True)], -1)

    def _relation(self, row: int) -> Rows:
        """Return the parameters of one row of the relation tables, in float64 on the device."""
        return self._on_device(self.relation_values(np.array([row])))

    def _on_device(self, rows: Rows) -> Rows:
        """Return the same parameters in float64 on the device."""
        return {name: values.to(self.device).double() for name, values in rows.items()}
