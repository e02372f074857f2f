"""What every scorer does, and how it arranges its queries so that few candidates need a launch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from dist_rte.evaluation.arrays import runs_of
from dist_rte.kernels.ranking import STILL
from dist_rte.models import HEAD, TAIL, Model, Rows
from dist_rte.models.biases import WithBiases
from dist_rte.models.bilinear import Analogy, ComplEx, DistMult, HolE, Rescal
from dist_rte.models.energies import BilinearSme, LinearSme, Unstructured
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.rotating import RotatingTransE
from dist_rte.models.transe import TransE
from dist_rte.models.translations import RotatE, TorusE
from dist_rte.store.shard import Shard

# A launch is rigid if it is an isometry, or affine under an inner product: a query can then be moved in the
# candidates' stead. By exact type, since a subclass may compute something else.
_ALWAYS_RIGID = {
    *(TransE, RotatE, TorusE, Unstructured),
    *(DistMult, ComplEx, Analogy, Rescal, HolE, LinearSme, BilinearSme),
}
# The x₀ below which a shift on a sphere is a poor isometry: `shift_bend` magnifies rounding, and clamps.
_NEAR_ANTIPODE = -0.9


class Targets(NamedTuple):
    """For each query, its answer and its known answers. Ids count from the first row of the table."""

    rows: Rows  # the answers' values
    answers: np.ndarray
    known: np.ndarray
    known_bounds: np.ndarray  # of each query's ascending ids in `known`


class Posed(Protocol):
    """Queries that are ready to meet candidates, which are the rows `ids` of a table, ascending."""

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        """[queries, candidates] in float32, which order a query's candidates as their dissimilarities do."""

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        """For some candidates, the counts of `kernels.tallies.Contest`, on the scorer's device."""


class Scorer(Protocol):
    device: str

    def pose(self, roles: np.ndarray, anchors: Rows) -> Posed:
        """A query's role is its relation and the side on which the candidates stand."""


class Arrangement(NamedTuple):
    order: np.ndarray  # the queries by role, and first those whose candidates' launch is rigid
    rigid: int  # how many those are
    runs: np.ndarray  # of one role each, in that order: [start, stop, the relation's row, the side]

    @classmethod
    def of(cls, model: Model, shard: Shard, roles: np.ndarray) -> "Arrangement":
        rows, sides = np.divmod(roles, 2)
        if model.directions == 2:  # every query asks for a tail, of the relation or of its inverse
            rows, sides = 2 * rows + (sides != TAIL), np.full_like(sides, TAIL)
        is_rigid = _is_rigid(without_biases(model), shard, rows, sides)
        order = np.lexsort((roles, ~is_rigid))
        runs = runs_of(roles[order])
        firsts = order[runs[:, 0]]
        return cls(order, int(is_rigid.sum()), np.column_stack([runs, rows[firsts], sides[firsts]]))

    @property
    def groups(self) -> np.ndarray:
        """The runs, with the rigid ones as one, whose relation is STILL."""
        moving = self.runs[self.runs[:, 0] >= self.rigid]
        return np.concatenate([[[0, self.rigid, STILL, TAIL]], moving]) if self.rigid else moving


def without_biases(model: Model) -> Model:
    """Scorers subtract a candidate's bias themselves. An anchor's changes no order."""
    return model.inner if isinstance(model, WithBiases) else model


def _is_rigid(model: Model, shard: Shard, rows: np.ndarray, sides: np.ndarray) -> np.ndarray:
    if type(model) not in (RiemannianTransE, RotatingTransE):
        return np.full(len(rows), type(model) in _ALWAYS_RIGID)
    is_attracted = (shard.tables["length"].numpy()[rows, 0] >= 0) == (sides == HEAD)
    if not isinstance(model, RotatingTransE):
        return ~is_attracted
    is_distorted, start = np.full(len(rows), model.stretches), 0
    for factor in model.manifold.factors:
        if factor.curvature > 0:
            is_distorted |= shard.tables["shift"].numpy()[rows, start] < _NEAR_ANTIPODE
        start += factor.width
    return ~(is_attracted | is_distorted & (sides == HEAD))
