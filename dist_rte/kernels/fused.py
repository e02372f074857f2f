"""A model in the form that the fused training and ranking kernels take: its transform,
metric and manifold.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dist_rte.geometry import Euclidean, FarHyperboloid, Hyperboloid, Product, Sphere
from dist_rte.kernels.jit import routine
from dist_rte.kernels.simd.tiles import BlockTable, Factor, broadcast_row, tile_at
from dist_rte.kernels.transforms import RelationTiles

# The kernels implement these spaces and no others. A subclass may add a constraint that they would ignore.
_KERNEL_SPACES = (Euclidean, Sphere, Hyperboloid, FarHyperboloid)


class Regulariser(NamedTuple):
    """The penalty on each positive triple's parameters: the sum of their squares (L2) or cubes (N3)."""

    weight: float = 0.0
    is_cubic: bool = False
    is_complex: bool = False  # whether a row is complex numbers, real parts first, whose moduli count


class FusedModel(NamedTuple):
    """What the kernels need to score a triple as metric(transform(head), transform(tail)).

    numba compiles a kernel once for each pair of a transform's class and a metric's class, in each precision.
    """

    transform: Any  # a `Transform`; for ranking alone, `prepare` and `forward` are enough
    metric: Any  # a `Metric`
    # The manifold on which points are transformed and compared, from `factor_array`. The stored rows may be
    # constrained to less, such as a sphere within it.
    space: np.ndarray
    regulariser: Regulariser = Regulariser()


def has_kernels(manifold: Product) -> bool:
    """Return whether the kernels implement the geometry of every factor of a manifold."""
    return all(type(factor) in _KERNEL_SPACES for factor in manifold.factors)


def factor_array(manifold: Product) -> np.ndarray:
    """Return a manifold as an array with a row (start, stop, curvature) for each factor.

    Raises NotImplementedError for a space that the kernels do not implement.
    """
    if not has_kernels(manifold):
        spaces = ", ".join(type(factor).__name__ for factor in manifold.factors)
        raise NotImplementedError(f"the kernels do not implement the manifold with the factors {spaces}")
    stops = accumulate(factor.width for factor in manifold.factors)
    pairs = zip(manifold.factors, stops, strict=True)
    return np.array([Factor(stop - factor.width, stop, factor.curvature) for factor, stop in pairs], np.int64)


def relation_tables(tables: Iterable[BlockTable], dtype: DTypeLike) -> tuple[BlockTable, ...]:
    """Return a model's relation tables as the kernels take them.

    numba cannot index an empty tuple, so a model with no such table gets one that has no columns.
    """
    return tuple(tables) or (BlockTable(np.empty((0, 0), dtype), factor_array(Product(Euclidean(1)))),)


@routine
def load_relation(
    model: FusedModel, tables: tuple[BlockTable, ...], relation_id: int, relation: RelationTiles
) -> None:
    """Copy one relation's row of each table into `relation.values`, once for every SIMD lane,
    and prepare the transform for it.
    """
    for block in range(len(tables)):
        broadcast_row(tile_at(relation.values, block), tables[block].rows, relation_id)
    model.transform.prepare(relation)
