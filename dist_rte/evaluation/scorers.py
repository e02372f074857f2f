"""Dissimilarities between queries and candidates, by kernel or by torch."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dist_rte.models import TAIL, Model, Rows
from dist_rte.store.shard import Shard


class Scorer(Protocol):
    def __call__(
        self, relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray
    ) -> np.ndarray:
        """[anchors, candidates], where the candidates are rows of `table` and stand on `side`."""


def inverse_query(relation: int, side: int) -> tuple[int, int]:
    """With reciprocal relations, every query asks for a tail, of the relation or of its inverse."""
    return 2 * relation + (side != TAIL), TAIL


def through_inverses(scorer: Scorer) -> Scorer:
    return lambda relation, side, anchors, table, candidates: scorer(
        *inverse_query(relation, side), anchors, table, candidates
    )


class TorchScorer:
    """Works in float64 and rounds to float32.

    torch's rounding depends on a pair's place in the batch, and in float32 that would break ties.
    """

    def __init__(self, model: Model, shard: Shard, device: str) -> None:
        self.model, self._shard, self.device = model, shard, device

    @torch.no_grad()
    def __call__(
        self, relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray
    ) -> np.ndarray:
        relation_rows = self.relation(relation)
        starts = self.model.launch(1 - side, self.on_device(anchors), relation_rows)
        ends = self.model.launch(side, self.entities(table, candidates), relation_rows)
        return self.between(starts, ends).contiguous().cpu().numpy()

    def between(self, starts: Tensor, ends: Tensor) -> Tensor:
        return self.model.cross_dissimilarity(starts, ends).float()

    def relation(self, row: int) -> Rows:
        return self.on_device(self._shard.relation_values(np.array([row])))

    def entities(self, table: Rows, ids: np.ndarray) -> Rows:
        blocks, chosen = self._shard.entity_blocks, torch.from_numpy(ids)
        return self.on_device(
            {block.name: table[block.name][chosen, : block.manifold.width] for block in blocks}
        )

    def on_device(self, rows: Rows) -> Rows:
        return {name: values.to(self.device).double() for name, values in rows.items()}
