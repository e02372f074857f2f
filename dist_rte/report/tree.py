"""The data for a report's picture of a hierarchy: which entities it shows, their radii, and their order.

A true Poincaré disk would have nearly all entities on its rim, and a projection would mix the branches. So
the page is given each entity's radius and its turn in an order round the origin, and spreads them out itself.
"""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from dist_rte.data.prepared import PreparedGraph
from dist_rte.hierarchy import Hierarchy
from dist_rte.hierarchy.ranking import radii_of
from dist_rte.inference.trained import TrainedModel

_DIGITS = 3


def tree(trained: TrainedModel, most: int, also: np.ndarray) -> dict[str, Any]:
    """Return what the page's script needs to draw the `most` largest branches, and the entities of `also`.

    Each list has an item for each entity that is drawn. Entities are given by their index in these lists, in
    which they follow all their ancestors.
    """
    hierarchy, manifold = trained.hierarchy(), trained.space.manifold
    descendants = hierarchy.descendant_counts()
    ids = _largest_branches(hierarchy, descendants, most, also)
    index_of = dict(zip(ids.tolist(), range(len(ids)), strict=True))
    parents = [[index_of[parent] for parent in hierarchy.parents_of(entity).tolist()] for entity in ids]
    points = trained.space.points(trained.parameters.entities(ids)["embedding"].double())
    directions = normalize(points[:, -manifold.dim :], dim=-1)
    is_hyperbolic = manifold.factors[0].curvature < 0
    # In flat space a branch does not keep to a range of directions, even in two dimensions.
    has_own_order = is_hyperbolic and manifold.dim == 2
    return {
        "names": trained.graph.entity_names(ids).to_pylist(),
        "labels": _labels(trained.graph, ids),
        "parents": parents,
        "child_counts": np.diff(hierarchy.child_starts)[ids].tolist(),
        "descendant_counts": descendants[ids].tolist(),
        "radii": radii_of(points.numpy(), manifold).round(_DIGITS).tolist(),
        "order": _by_angle(directions) if has_own_order else _branch_by_branch(parents, directions),
        "has_own_order": has_own_order,
        "is_hyperbolic": is_hyperbolic,
    }


def _largest_branches(
    hierarchy: Hierarchy, descendants: np.ndarray, most: int, also: np.ndarray
) -> np.ndarray:
    """Return the `most` entities with the most descendants, and `also` with its ancestors, largest first.

    An entity has more descendants than any of its children, so every ancestor of one of these is among them.
    """
    ranked = np.lexsort([hierarchy.depths, -descendants])
    is_shown = np.zeros(hierarchy.entities, bool)
    is_shown[ranked[:most]] = is_shown[hierarchy.with_ancestors(also)] = True
    return ranked[is_shown[ranked]]


def _labels(graph: PreparedGraph, ids: np.ndarray) -> list[str | None] | None:
    """Return each entity's label or None, or just None if the graph has no labels."""
    labels = graph.entity_labels(ids)
    return None if labels is None else labels.to_pylist()


def _by_angle(directions: Tensor) -> list[int]:
    """Return the indices of directions in the plane, in counterclockwise order."""
    return directions[:, 1].atan2(directions[:, 0]).argsort(stable=True).tolist()


def _branch_by_branch(parents: list[list[int]], directions: Tensor) -> list[int]:
    """Return the entities depth first, each under its first parent, and siblings by their directions."""
    children: dict[int | None, list[int]] = {}
    for child, own in enumerate(parents):
        children.setdefault(own[0] if own else None, []).append(child)
    order, vectors = [], directions.numpy()
    waiting = _along_main_axis(children[None], vectors)
    while waiting:
        order.append(entity := waiting.pop())
        waiting += _along_main_axis(children.get(entity, []), vectors)
    return order


def _along_main_axis(siblings: list[int], directions: np.ndarray) -> list[int]:
    """Return the siblings, sorted along the axis in which their directions differ most."""
    if len(siblings) < 3:
        return list(siblings)
    offsets = directions[siblings] - directions[siblings].mean(0)
    positions = np.linalg.svd(offsets, full_matrices=False).U[:, 0]
    return [siblings[index] for index in positions.argsort(kind="stable")]
