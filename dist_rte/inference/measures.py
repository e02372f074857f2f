"""What a search goes by: dissimilarities in a quick form for all candidates, and an exact one for a few."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from torch import Tensor

from dist_rte.evaluation.classification import exact_scores
from dist_rte.evaluation.fused_scorer import FusedScorer
from dist_rte.evaluation.scorers import Scorer, TorchScorer, through_inverses
from dist_rte.formulas.steps import SGD
from dist_rte.geometry import Space
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.parameters import Parameters
from dist_rte.kernels.fused import fused_form
from dist_rte.models import TAIL, Model, Rows
from dist_rte.store.group import SoloGroup
from dist_rte.store.shard import Shard, Sizes

_NUMBERS_IN_CACHE = 1 << 19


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
        self._fused = fused_form(model)

    @cached_property
    def _scorer(self) -> Scorer:
        """Evaluation's scorer, on a shard that holds the relations and no entity."""
        model, sizes = self._model, Sizes(np.zeros(2, int), self._relations * self._model.directions)
        shard = Shard(model.blocks(), SGD, sizes, SoloGroup())
        for block in shard.replicated_blocks:
            shard.values(block)[:] = self._parameters.rows(block, np.array(shard.ids(block.scope)))
        scorer = FusedScorer(self._fused, shard) if self._fused else TorchScorer(model, shard, "cpu")
        return through_inverses(scorer) if model.directions == 2 else scorer

    def quick(self, role: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        score = partial(self._scorer, role // 2, role % 2, anchors, table)
        return score(candidates) if self._fused else _in_slices(score, anchors, candidates)

    def exact(self, role: int, anchors: Rows, candidates: Rows) -> np.ndarray:
        relation, side = divmod(role, 2)
        heads, tails = (anchors, candidates) if side == TAIL else (candidates, anchors)
        return -exact_scores(
            self._model, heads, np.array([relation]), tails, self._parameters.relations, side
        )


class Distance:
    """Between entities, on their manifold. It needs no kernel, so a first query compiles nothing."""

    def __init__(self, space: EntitySpace) -> None:
        self._space = space

    def quick(self, role: int, anchors: Rows, table: Rows, candidates: np.ndarray) -> np.ndarray:
        factors, starts, rows = (
            self._space.manifold.factors,
            self._split(anchors["embedding"]),
            table["embedding"],
        )

        def distances(places: np.ndarray) -> np.ndarray:
            is_range = places[-1] - places[0] == len(places) - 1
            ends = self._split(rows[places[0] : places[-1] + 1] if is_range else rows[places])
            return np.sqrt(sum(map(_squared_arcs, factors, starts, ends)))

        return _in_slices(distances, anchors, candidates)

    def exact(self, role: int, anchors: Rows, candidates: Rows) -> np.ndarray:
        starts, ends = (self._space.points(rows["embedding"].double()) for rows in (anchors, candidates))
        return self._space.manifold.dist(starts, ends).numpy()

    def _split(self, embeddings: Tensor) -> list[Tensor]:
        widths = [factor.width for factor in self._space.manifold.factors]
        return self._space.points(embeddings).float().split(widths, -1)


def _squared_arcs(factor: Space, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Of all pairs. It is rougher than `Space.cdist`, and several times as quick."""
    x, y = factor.lower(starts).numpy(), ends.numpy()
    if factor.curvature < 0:
        return np.square(np.arccosh(np.maximum(-x @ y.T, 1)))
    if factor.curvature > 0:
        return np.square(np.arccos((x @ y.T).clip(-1, 1)))
    return np.maximum(np.einsum("ij,ij->i", y, y) + np.square(x).sum(1, keepdims=True) - 2 * x @ y.T, 0)


def _in_slices(
    measure: Callable[[np.ndarray], np.ndarray], anchors: Rows, candidates: np.ndarray
) -> np.ndarray:
    step = max(1, _NUMBERS_IN_CACHE // max(anchors["embedding"].shape))
    return np.concatenate(
        [measure(some) for some in np.split(candidates, range(step, len(candidates), step))], 1
    )
