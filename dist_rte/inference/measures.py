"""The quantities that a top-k search minimises: negated scores, and distances between entities."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Protocol

import numpy as np
from torch import Tensor

from dist_rte.geometry import FarHyperboloid, Space
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.parameters import Parameters
from dist_rte.models import Model, Rows
from dist_rte.scoring.arrays import rows_at, split_roles
from dist_rte.scoring.exact import exact_scores, in_batches
from dist_rte.scoring.scorers import scorer_for
from dist_rte.scoring.scorers.queries import Scorer
from dist_rte.triples import TAIL, Side

_NUMBERS_IN_CACHE = 1 << 19
# Quick values are clipped to this, since a search takes infinity to mean that a candidate is left out.
_LARGEST = np.finfo(np.float32).max

# Takes entity tables and the candidates' rows in them, and returns float32 values [queries, candidates].
Quick = Callable[[Rows, np.ndarray], np.ndarray]


class Measure(Protocol):
    """A value for each pair of a query and a candidate entity, where lower is better.

    A query is given by its role, which is a relation with the side on which the candidates stand, and by the
    parameters of its anchor, the entity on the other side.
    """

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        """Return a function whose float32 values put each query's candidates in nearly the exact order."""

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        """Return float64 values [queries, candidates].

        The tensors of `anchors` are [queries, 1, width], and those of `candidates` [queries, candidates,
        width].
        """


class NegatedScore:
    """The `Measure` of `predict`: minus the score of the triple that a candidate completes."""

    def __init__(self, model: Model, parameters: Parameters) -> None:
        self._model, self._parameters = model, parameters

    @cached_property
    def _scorer(self) -> Scorer:
        """The scorer for the quick pass. It is made on first use, since it reads all relations."""
        return scorer_for(self._model, self._parameters.relation_tables())

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        return self._scorer.prepare(roles, anchors).values

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        values = np.empty(candidates["embedding"].shape[:2])
        relation_of, sides = split_roles(roles)
        for side in Side:
            for some in filter(len, in_batches(self._model, np.flatnonzero(sides == side))):
                ends = rows_at(anchors, some), rows_at(candidates, some)
                heads, tails = ends if side == TAIL else ends[::-1]
                relations = relation_of[some]
                relations = relations[:1] if (relations == relations[0]).all() else relations
                values[some] = -exact_scores(self._model, heads, relations, tails, self._relation_rows, side)
        return values

    def _relation_rows(self, ids: np.ndarray) -> Rows:
        """Return these rows of the relation tables as [rows, 1, width], to broadcast over candidates."""
        return {name: rows[:, None] for name, rows in self._parameters.relations(ids).items()}


class Distance:
    """The `Measure` of `neighbors`: the distance between two entities on their manifold.

    It ignores roles. It uses no kernel, so a first query compiles nothing.
    """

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
        """Return the embeddings' points on the manifold, as one tensor for each of its factors.

        Points in float64 stay so, since they may lie too far from the origin for a product in float32.
        """
        widths = [factor.width for factor in self._space.manifold.factors]
        return self._space.points(embeddings).split(widths, -1)


def _half_chords(factor: Space, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Return [starts, ends]: half the squared chord of each pair, less a term that depends only on the start.

    For each start it grows with the geodesic distance, so it orders the ends correctly.
    """
    if isinstance(factor, FarHyperboloid) and not factor.are_near(starts):
        return factor.cross_chords_squared(starts, ends).numpy() / 2
    values = (-factor.lower(starts)).numpy() @ (y := ends.numpy()).T
    if not factor.curvature:
        values += np.einsum("ij,ij->i", y, y) / 2
    return values


def _squared_arcs(factor: Space, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Return [starts, ends]: each pair's squared distance in one factor, less a term of the start alone.

    It is less precise than `Space.cdist`, and several times as fast.
    """
    if isinstance(factor, FarHyperboloid) and not factor.are_near(starts):
        return factor.cdist(starts, ends).square().numpy()
    values = _half_chords(factor, starts, ends)
    if factor.curvature < 0:
        return np.square(np.arccosh(np.maximum(values, 1)))
    return np.square(np.arccos((-values).clip(-1, 1))) if factor.curvature else 2 * values
