"""Dissimilarities between queries and candidates, by kernel or by torch."""

from typing import Protocol

import numpy as np
import torch

from dist_rte.models import TAIL, Model, Rows
from dist_rte.store.shard import Shard


class Scorer(Protocol):
    def __call__(
        self, relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray
    ) -> np.ndarray:
        """[anchors, candidates], where the candidates are rows of `table` and stand on `side`."""


def through_inverses(scorer: Scorer) -> Scorer:
    """For reciprocal relations: every query asks for a tail, of the relation or of its inverse."""
    return lambda relation, side, anchors, table, candidates: scorer(
        2 * relation + (side != TAIL), TAIL, anchors, table, candidates
    )


class TorchScorer:
    """Works in float64 and rounds to float32.

    torch's rounding depends on a pair's place in the batch, and in float32 that would break ties.
    """

    def __init__(self, model: Model, shard: Shard, device: str) -> None:
        self._model, self._shard, self._device = model, shard, device

    @torch.no_grad()
    def __call__(
        self, relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray
    ) -> np.ndarray:
        chosen = {
            block.name: table[block.name][torch.from_numpy(candidates), : block.manifold.width]
            for block in self._shard.entity_blocks
        }
        relation_rows = self._on_device(self._shard.relation_values(np.array([relation])))
        starts = self._model.launch(1 - side, self._on_device(anchors), relation_rows)
        ends = self._model.launch(side, self._on_device(chosen), relation_rows)
        return self._model.cross_dissimilarity(starts, ends).float().contiguous().cpu().numpy()

    def _on_device(self, rows: Rows) -> Rows:
        return {name: values.to(self._device).double() for name, values in rows.items()}
