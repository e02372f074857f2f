"""What a search goes by: dissimilarities in a quick form for all candidates, and an exact one for a few."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.classification import exact_scores, in_batches
from dist_rte.formulas.optimizers import SGD
from dist_rte.geometry import Space
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.parameters import Parameters
from dist_rte.models import Model, Rows
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.parameter_server.shard import Shard, Sizes
from dist_rte.scoring.scorers import scorer_for
from dist_rte.scoring.scorers.queries import Scorer
from dist_rte.triples import HEAD, TAIL

_NUMBERS_IN_CACHE = 1 << 19
# A search takes an infinite value for a candidate that is left out.
_LARGEST = np.finfo(np.float32).max

# For the rows `ids` of a table: [queries, candidates] in float32.
Quick = Callable[[Rows, np.ndarray], np.ndarray]


class Measure(Protocol):
    """Lower is better. A role is a relation and the side on which the candidates stand."""

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        """Values that put each query's candidates in about the order of the exact ones."""

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        """In float64, from rows [queries, 1, width] and [queries, candidates, width]."""


class Implausibility:
    """The negated score of the triple that a candidate completes."""

    def __init__(self, model: Model, parameters: Parameters, relations: int) -> None:
        self._model, self._parameters, self._relations = model, parameters, relations

    @cached_property
    def _scorer(self) -> Scorer:
        """Evaluation's scorer, on a shard that holds the relations and no entity."""
        model, sizes = self._model, Sizes(np.zeros(2, int), self._relations * self._model.directions)
        shard = Shard(model.blocks(), SGD, sizes, SoloGroup())
        for block in shard.replicated_blocks:
            shard.values(block)[:] = self._parameters.rows(block, np.array(shard.ids(block.scope)))
        return scorer_for(model, shard)

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        return self._scorer.prepare(roles, anchors).values

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        values = np.empty(candidates["embedding"].shape[:2])
        for side in (HEAD, TAIL):
            for some in filter(len, in_batches(self._model, np.flatnonzero(roles % 2 == side))):
                ends = rows_at(anchors, some), rows_at(candidates, some)
                heads, tails = ends if side == TAIL else ends[::-1]
                relations = roles[some] // 2
                relations = relations[:1] if (relations == relations[0]).all() else relations
                values[some] = -exact_scores(self._model, heads, relations, tails, self._relation_rows, side)
        return values

    def _relation_rows(self, ids: np.ndarray) -> Rows:
        return {name: rows[:, None] for name, rows in self._parameters.relations(ids).items()}


class Distance:
    """Between entities, on their manifold. It needs no kernel, so a first query compiles nothing."""

    def __init__(self, space: EntitySpace) -> None:
        self._space = space

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        factors, starts = self._space.manifold.factors, self._split(anchors["embedding"])
        step = max(1, _NUMBERS_IN_CACHE // max(anchors["embedding"].shape))

        def values(table: Rows, ids: np.ndarray) -> np.ndarray:
            rows, out = table["embedding"], np.empty((len(roles), len(ids)), np.float32)
            for start in range(0, len(ids), step):
                some = ids[start : start + step]
                ends = self._split(
                    rows[some[0] : some[-1] + 1] if some[-1] - some[0] < len(some) else rows[some]
                )
                measure = _squared_arcs if len(factors) > 1 else _half_chords
                total = reduce(np.add, map(measure, factors, starts, ends))
                total.clip(-_LARGEST, _LARGEST, out=out[:, start : start + step])
            return out

        return values

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        return self._space.dist(anchors["embedding"].double(), candidates["embedding"].double()).numpy()

    def _split(self, embeddings: Tensor) -> list[Tensor]:
        """Points in float64 stay so, since they may lie too far out for a product in float32."""
        widths = [factor.width for factor in self._space.manifold.factors]
        return self._space.points(embeddings).split(widths, -1)


def _half_chords(factor: Space, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Of all pairs: half the squared chord, less what only depends on the start. It grows with the arc."""
    values = (-factor.lower(starts)).numpy() @ (y := ends.numpy()).T
    if not factor.curvature:
        values += np.einsum("ij,ij->i", y, y) / 2
    return values


def _squared_arcs(factor: Space, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Likewise less a constant. It is rougher than `Space.cdist`, and several times as quick."""
    values = _half_chords(factor, starts, ends)
    if factor.curvature < 0:
        return np.square(np.arccosh(np.maximum(values, 1)))
    return np.square(np.arccos((-values).clip(-1, 1))) if factor.curvature else 2 * values


def rows_at(table: Rows, places: np.ndarray) -> Rows:
    return {name: torch.from_numpy(values.numpy()[places]) for name, values in table.items()}
