"""Queries and candidates as torch launches them.

It works in float64, and what follows rounds to float32. torch's rounding depends on a row's place in the
batch, and in float32 that would break ties.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.arrays import rows_in
from dist_rte.evaluation.scorers.queries import Arrangement, without_biases
from dist_rte.kernels.ranking import STILL
from dist_rte.models import Model, Rows
from dist_rte.models.flat import InnerProductModel
from dist_rte.store.shard import Shard


class TorchLaunches:
    def __init__(self, model: Model, shard: Shard, device: str, roles: np.ndarray) -> None:
        self.model, self.device, self.shard = without_biases(model), device, shard
        self.has_biases = self.model is not model
        self.arrangement = Arrangement.of(model, shard, roles)
        self.groups = self.arrangement.groups
        self.entity_width = sum(block.manifold.width for block in shard.entity_blocks)
        self._moving = dict[int, Rows]()

    def entities(self, table: Rows, ids: np.ndarray) -> Rows:
        chosen = torch.from_numpy(ids)
        return self._on_device(
            {
                block.name: table[block.name][:, : block.manifold.width].index_select(0, chosen)
                for block in self.shard.entity_blocks
            }
        )

    @torch.inference_mode(False)  # `_moved_back` needs autograd, whatever mode the user is in
    def queries(self, anchors: Rows) -> Tensor:
        """In the order of the arrangement."""
        return torch.cat(list(self._aimed(self.entities(anchors, self.arrangement.order))))

    def candidates(self, entities: Rows, row: int, side: int) -> Tensor:
        """For the group with that relation and side."""
        if row == STILL:
            return entities["embedding"]
        if row not in self._moving:
            self._moving[row] = self._relation(row)
        return self.model.launch(side, entities, self._moving[row])

    def _aimed(self, anchors: Rows) -> Iterator[Tensor]:
        for start, stop, row, side in self.arrangement.runs.tolist():
            relation = self._relation(row)
            points = self.model.launch(1 - side, rows_in(anchors, start, stop), relation)
            yield self._moved_back(points, relation, side) if start < self.arrangement.rigid else points

    def _moved_back(self, points: Tensor, relation: Rows, side: int) -> Tensor:
        """As `kernels.ranking.aim` does. Under an inner product, a launch's offset changes no order."""
        origin = torch.zeros_like(points, requires_grad=True)
        offset = self.model.launch(side, {"embedding": origin}, relation)
        if offset is origin:
            return points
        if not isinstance(self.model, InnerProductModel):
            points = points - offset.detach()
        return self._lower(torch.autograd.grad(offset, origin, self._lower(points))[0])

    def _lower(self, vectors: Tensor) -> Tensor:
        factors = self.model.manifold.factors
        parts = vectors.split([factor.width for factor in factors], -1)
        return torch.cat([factor.lower(part) for factor, part in zip(factors, parts, strict=True)], -1)

    def _relation(self, row: int) -> Rows:
        return self._on_device(self.shard.relation_values(np.array([row])))

    def _on_device(self, rows: Rows) -> Rows:
        return {name: values.to(self.device).double() for name, values in rows.items()}
