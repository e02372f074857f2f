"""The scorer of the models that have kernels."""

import numpy as np
import torch

from dist_rte.kernels.fused import FusedModel, as_table
from dist_rte.kernels.ranking import Selection, cross_dissimilarities, scratch_for
from dist_rte.models import Rows
from dist_rte.models.biases import BIAS
from dist_rte.store.shard import Shard


class FusedScorer:
    def __init__(self, model: FusedModel, shard: Shard) -> None:
        self._model = model
        self._relations = tuple(
            as_table(block, shard.rows(block).numpy()) for block in shard.replicated_blocks
        )

    def __call__(
        self, relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray
    ) -> np.ndarray:
        queries = _select(anchors, np.arange(len(anchors["embedding"])))
        out = np.empty((queries.size, len(candidates)), np.float32)
        scratch = scratch_for(self._model, queries, self._relations)
        cross_dissimilarities(
            self._model, self._relations, relation, side, queries, _select(table, candidates), scratch, out
        )
        return out


def _select(rows: Rows, ids: np.ndarray) -> Selection:
    return Selection.of(rows["embedding"].numpy(), rows.get(BIAS.name, torch.empty(0, 1)).numpy(), ids)
