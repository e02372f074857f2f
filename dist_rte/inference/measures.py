"""What a search goes by: dissimilarities in a quick form for all candidates, and an exact one for a few."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.classification import exact_scores
from dist_rte.evaluation.scorers import FusedScorer, Scorer, TorchScorer, through_inverses
from dist_rte.formulas.steps import SGD
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.parameters import Parameters
from dist_rte.kernels.fused import fused_form
from dist_rte.models import TAIL, Block, Model, Rows
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.settings import ModelSettings
from dist_rte.store.group import SoloGroup
from dist_rte.store.shard import Shard, Sizes

# So that torch's temporaries stay in cache.
_TORCH_NUMBERS_AT_ONCE = 1 << 18


class Measure(Protocol):
    """Lower is better. A role is a relation and the side on which the candidates stand."""

    def quick(self, role: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        """[anchors, candidates] in float32, where the candidates are rows of `table`."""

    def exact(self, role: int, anchors: Rows, candidates: Rows) -> np.ndarray:
        """In float64. Leading axes broadcast."""


class Implausibility:
    """The negated score of the triple that a candidate completes."""

    def __init__(self, model: Model, parameters: Parameters, relations: int) -> None:
        self._model, self._parameters, self._relations = model, parameters, relations

    @cached_property
    def _scorer(self) -> Scorer:
        return _quick_scorer(self._model, self._relations, self._parameters.rows)

    def quick(self, role: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        return self._scorer(role // 2, role % 2, anchors, table, candidates)

    def exact(self, role: int, anchors: Rows, candidates: Rows) -> np.ndarray:
        relation, side = divmod(role, 2)
        heads, tails = (anchors, candidates) if side == TAIL else (candidates, anchors)
        return -exact_scores(
            self._model, heads, np.array([relation]), tails, self._parameters.relations, side
        )


class Distance:
    def __init__(self, space: EntitySpace) -> None:
        self._space = space
        # With a relation of length zero, Riemannian TransE's dissimilarity is the distance itself.
        unmoving = RiemannianTransE(space.manifold, ModelSettings(model="rte"))
        self._scorer = _quick_scorer(unmoving, 1, lambda block, _: torch.zeros(1, block.manifold.width))

    def quick(self, role: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        starts, ends = (
            {"embedding": self._space.points(rows["embedding"]).float()} for rows in (anchors, table)
        )
        return self._scorer(0, TAIL, starts, ends, candidates)

    def exact(self, role: int, anchors: Rows, candidates: Rows) -> np.ndarray:
        starts, ends = (self._space.points(rows["embedding"].double()) for rows in (anchors, candidates))
        return self._space.manifold.dist(starts, ends).numpy()


def _quick_scorer(model: Model, relations: int, rows_of: Callable[[Block, np.ndarray], Tensor]) -> Scorer:
    """Evaluation's scorer, on a shard that holds the relations and no entity."""
    shard = Shard(model.blocks(), SGD, Sizes(np.zeros(2, int), relations * model.directions), SoloGroup())
    for block in shard.replicated_blocks:
        shard.values(block)[:] = rows_of(block, np.array(shard.ids(block.scope)))
    fused = fused_form(model)
    scorer = FusedScorer(fused, shard) if fused else _in_slices(TorchScorer(model, shard, "cpu"))
    return through_inverses(scorer) if model.directions == 2 else scorer


def _in_slices(scorer: Scorer) -> Scorer:
    def score(relation: int, side: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        step = max(1, _TORCH_NUMBERS_AT_ONCE // max(anchors["embedding"].shape))
        slices = np.split(candidates, range(step, len(candidates), step))
        return np.concatenate([scorer(relation, side, anchors, table, some) for some in slices], 1)

    return score
