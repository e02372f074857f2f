"""The starting points of a hierarchy's entities, laid out from the roots downwards.

An entity's point depends only on the seed and on the structure, so each worker lays out its own entities and
their ancestors, and the result does not depend on the number of workers.
"""

import math

import numpy as np

from dist_rte.hierarchy.cones import LEAST_RADIUS, cone_width
from dist_rte.hierarchy.structure import Hierarchy
from dist_rte.kernels.hashing import random_below
from dist_rte.kernels.jit import inlined, kernel

# An entity starts at the radius (_LEVEL + room / 2) · depth + room · log(1 / its share of all entities).
# The room falls from the plane to dimension 10, because with fewer directions siblings need narrower cones.
_LEVEL, _ROOM, _ROOM_DECAY = 0.55, 2.2, 0.76
# If that is too far, all radii shrink until the outermost is this share of the greatest radius.
_OUTERMOST = 0.93
# Outside the plane, a child turns by at least this times the geometric mean of its and its parent's angles.
_TURN = 0.6
# Siblings are spread over this share of their parent's cone.
_FILL = 0.8
# A parent whose cone is wider than this is at the origin, so its children may take any direction.
_WHOLE_SPACE = 0.999
# In flat space, an entity's distance from its parents is its share of all entities to this power.
_FLAT_POWER = 0.17


def hyperbolic_layout(hierarchy: Hierarchy, ids: range, dim: int, max_radius: float, seed: int) -> np.ndarray:
    """Return the ambient coordinates, [len(ids), 1 + dim], at which these entities start on the hyperboloid.

    Each lies further out than its parents, and a random turn away from the mean of their directions.
    """
    room = _ROOM * _ROOM_DECAY ** (min(dim, 10) - 2)
    radii = (_LEVEL + room / 2) * hierarchy.depths - room * np.log(_covered_shares(hierarchy))
    radii = np.maximum(radii * min(1, _OUTERMOST * max_radius / radii.max()), LEAST_RADIUS)
    top_down, rows = _with_ancestors(hierarchy, ids)
    directions = np.zeros((len(top_down), dim))
    widths = cone_width(np.cosh(radii))
    turns = _turns(hierarchy, widths, dim, seed)
    _choose_directions(hierarchy, top_down, rows, widths, turns, _stream(seed), directions, np.empty(dim))
    radii = radii[ids.start : ids.stop, None]
    return np.hstack([np.cosh(radii), np.sinh(radii) * directions[: len(ids)]])


def flat_layout(hierarchy: Hierarchy, ids: range, dim: int, seed: int) -> np.ndarray:
    """Return the points, [len(ids), dim], at which these entities start in flat space.

    Each lies a random step away from the mean of its parents.
    """
    steps = _covered_shares(hierarchy) ** _FLAT_POWER
    top_down, rows = _with_ancestors(hierarchy, ids)
    points = np.zeros((len(top_down), dim))
    _choose_flat_points(hierarchy, top_down, rows, steps, _stream(seed), points, np.empty(dim))
    return points[: len(ids)]


def _covered_shares(hierarchy: Hierarchy) -> np.ndarray:
    """Return, for each entity, the share of all entities that are it or its descendants."""
    return (1 + hierarchy.descendant_counts()) / hierarchy.entities


def _turns(hierarchy: Hierarchy, widths: np.ndarray, dim: int, seed: int) -> np.ndarray:
    """Return the angle by which each entity turns from its parents' direction.

    Siblings are spread evenly over their parent's cone, since those that start together are hard to pull
    apart. In the plane an angle's sign gives its side. Otherwise the side is left to chance.
    """
    deepest = hierarchy.parents.take(hierarchy.parent_starts[:-1], mode="clip")
    parents, own = np.where(hierarchy.depths > 0, deepest, -1), np.arcsin(widths)
    is_free = (parents < 0) | (widths[parents] > _WHOLE_SPACE)
    places = _places_among_siblings(parents, own, seed)
    if dim == 2:
        return (2 * places - 1) * np.where(is_free, math.pi, _FILL * own[parents])
    least, most = _TURN * np.sqrt(own * own[parents]), _FILL * (own[parents] - own)
    return np.where(is_free, math.pi / 2, np.maximum(least, most * places ** (1 / (dim - 1))))


def _places_among_siblings(parents: np.ndarray, sizes: np.ndarray, seed: int) -> np.ndarray:
    """Divide [0, 1] among each parent's children by size, in a random order, and return the middles."""
    order = np.lexsort([np.random.default_rng(seed).random(len(sizes)), parents])
    shares = (sizes / np.bincount(parents + 1, sizes)[parents + 1])[order]
    middles = np.empty(len(sizes))
    # Each parent's shares add up to one, so the earlier parents add a whole number.
    middles[order] = (shares.cumsum() - shares / 2) % 1
    return middles


def _with_ancestors(hierarchy: Hierarchy, ids: range) -> tuple[np.ndarray, np.ndarray]:
    """Return the entities `ids` and their ancestors with parents first, and a row for each, by id.

    `ids` have the first rows, in order.
    """
    own = np.arange(ids.start, ids.stop, dtype=np.int32)
    members = np.concatenate([own, np.setdiff1d(hierarchy.with_ancestors(own), own, assume_unique=True)])
    rows = np.empty(hierarchy.entities, np.int32)
    rows[members] = np.arange(len(members))
    return members[np.argsort(hierarchy.depths[members], kind="stable")], rows


def _stream(seed: int) -> np.uint64:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]


@kernel
def _choose_directions(
    hierarchy: Hierarchy,
    top_down: np.ndarray,
    rows: np.ndarray,
    widths: np.ndarray,
    turns: np.ndarray,
    seed: np.uint64,
    directions: np.ndarray,
    aside: np.ndarray,
) -> None:
    """Set `directions[rows[e]]`, which starts at zero, to a unit vector for each entity e of `top_down`.

    It is `turns[e]` from the mean of the parents' directions. Outside the plane, π / 2 means any direction.
    """
    for entity in top_down:
        direction = directions[rows[entity]]
        # A narrow cone is easier to miss, so its parent counts for more.
        for edge in range(hierarchy.parent_starts[entity], hierarchy.parent_starts[entity + 1]):
            parent = hierarchy.parents[edge]
            _add(direction, 1 / widths[parent], directions[rows[parent]])
        if _dot(direction, direction) == 0:  # a root, or a child of opposite parents
            direction[0] = 1
        _normalise(direction)
        if len(direction) == 2:
            aside[0], aside[1] = -direction[1], direction[0]
        else:
            _random_direction(seed, entity, aside)
            if turns[entity] < math.pi / 2:
                _add(aside, -_dot(aside, direction), direction)
                _normalise(aside)
        angle = turns[entity]
        for c in range(len(direction)):
            direction[c] = math.cos(angle) * direction[c] + math.sin(angle) * aside[c]


@kernel
def _choose_flat_points(
    hierarchy: Hierarchy,
    top_down: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    seed: np.uint64,
    points: np.ndarray,
    aside: np.ndarray,
) -> None:
    """Set `points[rows[e]]`, which starts at zero, for each entity e of `top_down`."""
    for entity in top_down:
        first, stop = hierarchy.parent_starts[entity], hierarchy.parent_starts[entity + 1]
        for edge in range(first, stop):
            _add(points[rows[entity]], 1 / (stop - first), points[rows[hierarchy.parents[edge]]])
        _random_direction(seed, entity, aside)
        _add(points[rows[entity]], steps[entity], aside)


@inlined
def _random_direction(seed: np.uint64, entity: int, out: np.ndarray) -> None:
    """Fill `out` with an entity's own uniformly random unit vector, from Box and Muller's normal numbers."""
    for c in range(len(out)):
        counter = 2 * (entity * len(out) + c)
        size = (random_below(1 << 32, seed, counter) + 0.5) / (1 << 32)
        phase = random_below(1 << 32, seed, counter + 1) / (1 << 32)
        out[c] = math.sqrt(-math.log(size)) * math.cos(2 * math.pi * phase)
    _normalise(out)


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@inlined
def _add(total: np.ndarray, weight: float, term: np.ndarray) -> None:
    for c in range(len(total)):
        total[c] += weight * term[c]


@inlined
def _normalise(vector: np.ndarray) -> None:
    scale = 1 / math.sqrt(_dot(vector, vector))
    for c in range(len(vector)):
        vector[c] *= scale
