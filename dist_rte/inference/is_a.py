"""Scores for pairs of a hierarchy's entities, from their radii and the distance between them.

Training draws an entity towards its ancestors, of which the root lies near the origin, and pushes all others
further away. Its ancestors are therefore about those entities that are nearer to it than the origin is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dist_rte.errors import DivergedError
from dist_rte.geometry import Product
from dist_rte.hierarchy.ranking import radii_of
from dist_rte.inference.measures import Quick
from dist_rte.models import Rows
from dist_rte.triples import TAIL

_PAIRS_IN_CACHE = 1 << 17
_REVERSAL_WEIGHT = 2
# These suit both known and held-out parents, on WordNet's nouns and the Human Phenotype Ontology.
_DEPTH_WEIGHT, _WEIGHT_ABOVE_SURE = 1 / 3, 1 / 4

# Takes the children's radii, the parents' radii and their distances, and returns scores. Higher is likelier.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def is_a_scores(child_radii: np.ndarray, parent_radii: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return by how much each parent is nearer to its child than the origin, less a penalty if deeper."""
    return child_radii - distances - _REVERSAL_WEIGHT * np.maximum(parent_radii - child_radii, 0)


def parent_scores(
    child_radii: np.ndarray, parent_radii: np.ndarray, distances: np.ndarray, *, sure: float
) -> np.ndarray:
    """Return scores that put the deepest of a child's likely ancestors first, since that is its parent.

    All ancestors have much the same is-a score, so an is-a score above `sure` gains little.
    """
    margins = is_a_scores(child_radii, parent_radii, distances) - sure
    return np.minimum(margins, _WEIGHT_ABOVE_SURE * margins) + _DEPTH_WEIGHT * parent_radii


@dataclass(frozen=True)
class PairMeasure:
    """A formula as a `Measure`. A query's role is TAIL if its candidates are parents, and else HEAD."""

    manifold: Product
    formula: Formula

    def scores(self, children: Tensor, parents: Tensor) -> np.ndarray:
        """Return the float64 scores of pairs of points. The two tensors may broadcast."""
        distances = self.manifold.dist(children.double(), parents.double()).numpy()
        scores = self.formula(self._radii(children), self._radii(parents), distances)
        if not np.isfinite(scores).all():
            raise DivergedError("the model gives scores that are not numbers")
        return scores

    def quick(self, roles: np.ndarray, anchors: Rows) -> Quick:
        starts, asks_parent = anchors["embedding"].double(), (roles == TAIL)[:, None]
        own_radii, step = self._radii(starts)[:, None], max(1, _PAIRS_IN_CACHE // len(roles))

        def values(table: Rows, ids: np.ndarray) -> np.ndarray:
            out = np.empty((len(roles), len(ids)), np.float32)
            for first in range(0, len(ids), step):
                ends = table["embedding"][ids[first : first + step]].double()
                radii = self._radii(ends)
                pair = np.where(asks_parent, own_radii, radii), np.where(asks_parent, radii, own_radii)
                out[:, first : first + step] = -self.formula(*pair, self.manifold.cdist(starts, ends).numpy())
            return out

        return values

    def exact(self, roles: np.ndarray, anchors: Rows, candidates: Rows) -> np.ndarray:
        ends = anchors["embedding"], candidates["embedding"]
        return -np.where((roles == TAIL)[:, None], self.scores(*ends), self.scores(*ends[::-1]))

    def _radii(self, points: Tensor) -> np.ndarray:
        return radii_of(points.numpy(), self.manifold)
