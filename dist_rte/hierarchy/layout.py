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

# A child starts this far from its parent's direction, times the geometric mean of their cones' angles.
# That is inside the parent's cone, with the parent outside the child's.
_TURN = 0.7
# Each level lies this much further out than the one above, before the room for its branches is added.
_LEVEL = 0.8
# An entity also lies further out by the log of how small a share of all entities it covers, times
# _ROOM + _ROOM_PER_DIRECTION / (dim - 1): with fewer directions, siblings' cones must be narrower.
_ROOM, _ROOM_PER_DIRECTION = 0.0, 2.2
# The outermost entity starts at no more than this share of the greatest radius, so that it can still move.
_OUTERMOST = 0.93
# A parent whose cone is wider than this is at the origin, so its children may take any direction.
_WHOLE_SPACE = 0.999
# In flat space, an entity with a share s of all entities starts step / s^growth from its parents.
_FLAT_STEP, _FLAT_GROWTH = 1.0, 0.0


def hyperbolic_layout(hierarchy: Hierarchy, ids: range, dim: int, max_radius: float, seed: int) -> np.ndarray:
    """Return the ambient coordinates, [len(ids), 1 + dim], at which these entities start on the hyperboloid.

    Each lies further out than its parents, and a random turn away from the mean of their directions.
    """
    room = _ROOM + _ROOM_PER_DIRECTION / (dim - 1)
    radii = (_LEVEL + room / 2) * hierarchy.depths - room * np.log(_covered_shares(hierarchy))
    radii = np.maximum(radii * min(1, _OUTERMOST * max_radius / radii.max()), LEAST_RADIUS)
    top_down, rows = _with_ancestors(hierarchy, ids)
    directions = np.zeros((len(top_down), dim))
    widths = cone_width(np.cosh(radii))
    _choose_directions(hierarchy, top_down, rows, widths, _TURN, _stream(seed), directions, np.empty(dim))
    radii = radii[ids.start : ids.stop, None]
    return np.hstack([np.cosh(radii), np.sinh(radii) * directions[: len(ids)]])


def flat_layout(hierarchy: Hierarchy, ids: range, dim: int, seed: int) -> np.ndarray:
    """Return the points, [len(ids), dim], at which these entities start in flat space.

    Each lies a random step away from the mean of its parents.
    """
    steps = _FLAT_STEP * _covered_shares(hierarchy) ** -_FLAT_GROWTH
    top_down, rows = _with_ancestors(hierarchy, ids)
    points = np.zeros((len(top_down), dim))
    _choose_flat_points(hierarchy, top_down, rows, steps, _stream(seed), points, np.empty(dim))
    return points[: len(ids)]


def _covered_shares(hierarchy: Hierarchy) -> np.ndarray:
    """Return, for each entity, the share of all entities that are it or its descendants."""
    return (1 + hierarchy.descendant_counts()) / hierarchy.entities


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
    turn: float,
    seed: np.uint64,
    directions: np.ndarray,
    aside: np.ndarray,
) -> None:
    """Set `directions[rows[e]]`, which starts at zero, to a unit vector for each entity e of `top_down`."""
    for entity in top_down:
        direction, narrowest = directions[rows[entity]], 1.0
        # A narrow cone is easier to miss, so its parent counts for more.
        for edge in range(hierarchy.parent_starts[entity], hierarchy.parent_starts[entity + 1]):
            parent = hierarchy.parents[edge]
            _add(direction, 1 / widths[parent], directions[rows[parent]])
            narrowest = min(narrowest, widths[parent])
        _random_direction(seed, entity, aside)
        if narrowest > _WHOLE_SPACE:
            angle = math.pi / 2
        else:
            _normalise(direction)
            _add(aside, -_dot(aside, direction), direction)
            _normalise(aside)
            angle = turn * math.sqrt(math.asin(narrowest) * math.asin(widths[entity]))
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
