"""The training step for a hierarchy, in hyperbolic or flat space.

A chunk is one child with its ancestors and its negatives. With distances d from the child and temperature T,

    loss = Σ over ancestors a of -log( exp(-d_a / T) / (exp(-d_a / T) + Σ over negatives n of exp(-d_n / T)) )

Distances go through the Poincaré ball, where nothing cancels: a point x has the *position* p = x[1:] / λ with
λ = 1 + x₀, and a squared chord is λ λ' ‖p - p'‖². In flat space p = x and λ = 1. The gradient of a distance
with respect to p is a *pull*, λ λ' (p - p') / sinh d, plus a *swell*, chord² / (2 sinh d), times λ p.

Rows take Adagrad steps, which in hyperbolic space are in the cone coordinates of `hierarchy.cones`.
"""

import math
from typing import NamedTuple

import numpy as np

from dist_rte.formulas.curvature import TINY
from dist_rte.hierarchy.cones import LEAST_RADIUS, cone_width
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.simd.memory import address, atomic_exchange, atomic_increment, prefetch
from dist_rte.plan import Plan

inlined(cone_width)

# Added to Adagrad's sum, so that an entity that starts well placed does not take a full step for nothing.
FIRST_SUM = 0.1
# A row whose distance matters less than this to the loss is not updated. That spares most rows.
LEAST_WEIGHT = 1e-3
_CHUNKS_AT_ONCE = 64  # that a thread takes
LOCKED = -1.0  # in place of Adagrad's sum, while a thread writes the row


class Descent(NamedTuple):
    """The settings of one round's steps."""

    is_curved: bool
    max_radius: float
    temperature: float
    rate: float
    radial_rate: float  # a further factor on the rate, for radii


class Scratch(NamedTuple):
    """One thread's memory for a chunk. All but `position` and `pull` have a row for each of the *others*."""

    others: np.ndarray  # the rows of the child's ancestors, and then of its negatives
    offsets: np.ndarray  # the child's position minus the other's
    distances: np.ndarray
    pulls: np.ndarray  # the factor on the offset, in the gradient of the distance
    swells: np.ndarray
    weights: np.ndarray  # the loss's derivative with respect to the distance
    position: np.ndarray  # of the child
    pull: np.ndarray  # on the child, by all the others

    @classmethod
    def allocate(cls, others: int, dim: int) -> "Scratch":
        numbers = (np.empty(others) for _ in range(4))
        return cls(np.empty(others, np.int32), np.empty((others, dim)), *numbers, *np.empty((2, dim)))


@kernel
def train_children(
    table: np.ndarray, plan: Plan, descent: Descent, scratch: Scratch, next_batch: np.ndarray
) -> float:
    """Train chunks of a plan until none is left, and return the sum of their losses.

    A row of `table` is a point and then Adagrad's sum. Threads share `next_batch`, which starts at zero.
    """
    loss = 0.0
    while True:
        first = _CHUNKS_AT_ONCE * atomic_increment(address(next_batch))
        if first >= len(plan.chunks):
            return loss
        for chunk in range(first, min(first + _CHUNKS_AT_ONCE, len(plan.chunks))):
            if chunk + 1 < len(plan.chunks):
                _prefetch_rows(table, plan, chunk + 1)
            loss += _train_child(table, plan, chunk, descent, scratch)


@inlined
def _train_child(table: np.ndarray, plan: Plan, chunk: int, descent: Descent, scratch: Scratch) -> float:
    """Take one step on a chunk's child, ancestors and negatives, and return its loss."""
    start, stop = plan.chunks[chunk].start, plan.chunks[chunk].stop
    child, ancestors = plan.triples[start].head, stop - start
    for index in range(ancestors):
        scratch.others[index] = plan.triples[start + index].tail
    count = ancestors
    for negative in plan.negatives[chunk * plan.per_positive : (chunk + 1) * plan.per_positive]:
        scratch.others[count] = negative
        count += negative != child
    if count == ancestors:
        return 0.0

    _measure(table, child, count, descent.is_curved, scratch)
    loss = _softmax_loss(scratch.distances[:count], ancestors, descent.temperature, scratch.weights)
    scratch.pull[:], swell = 0, 0.0
    for index in range(count):
        weight, offset = scratch.weights[index], scratch.offsets[index]
        if abs(weight) < LEAST_WEIGHT:
            continue
        own_pull, own_swell = weight * scratch.pulls[index], weight * scratch.swells[index]
        for c in range(len(offset)):
            scratch.pull[c] += own_pull * offset[c]
            offset[c] *= -own_pull
        swell += own_swell
        _descend(table[scratch.others[index]], offset, own_swell, descent)
    _descend(table[child], scratch.pull, swell, descent)
    return loss


@inlined
def _measure(table: np.ndarray, child: int, count: int, is_curved: bool, scratch: Scratch) -> None:
    """Fill in the offset, distance, pull and swell between the child and each of the first `count` others."""
    position, first = scratch.position, int(is_curved)
    child_factor = 1 + table[child, 0] if is_curved else 1.0
    for c in range(len(position)):
        position[c] = table[child, first + c] * (1 / child_factor)
    for index in range(count):
        point, offset = table[scratch.others[index]], scratch.offsets[index]
        factor = 1 + point[0] if is_curved else 1.0
        gap_squared = 0.0
        for c in range(len(position)):
            offset[c] = position[c] - point[first + c] * (1 / factor)
            gap_squared += offset[c] * offset[c]
        half_chord = child_factor * factor * gap_squared / 2
        sine = math.sqrt(half_chord * (2 + first * half_chord) + TINY)
        scratch.distances[index] = math.log(1 + half_chord + sine) if is_curved else sine
        scratch.pulls[index], scratch.swells[index] = child_factor * factor / sine, half_chord / sine


@inlined
def _softmax_loss(distances: np.ndarray, ancestors: int, temperature: float, weights: np.ndarray) -> float:
    """Return a chunk's loss, and fill `weights` with its derivatives times the temperature.

    The first `ancestors` of the distances are those of the ancestors, and the rest those of the negatives.
    """
    nearest, total = math.inf, 0.0
    for index in range(ancestors, len(distances)):
        nearest = min(nearest, distances[index])
    for index in range(ancestors, len(distances)):
        weights[index] = math.exp((nearest - distances[index]) / temperature)
        total += weights[index]
    loss, attraction, log_total = 0.0, 0.0, math.log(total)
    for index in range(ancestors):
        # The odds that the softmax picks a negative, and not this ancestor.
        log_odds = log_total + (distances[index] - nearest) / temperature
        lesser = math.exp(-abs(log_odds))
        weights[index] = (1 if log_odds > 0 else lesser) / (1 + lesser)
        loss += max(log_odds, 0) + math.log(1 + lesser)
        attraction += weights[index]
    for index in range(ancestors, len(distances)):
        weights[index] *= -attraction / total
    return loss


@inlined
def _descend(row: np.ndarray, pull: np.ndarray, swell: float, descent: Descent) -> None:
    """Take an Adagrad step on one row, unless another thread is writing it. `pull` is overwritten.

    Plain Hogwild is not safe here: coordinates from two versions of a deep point, whose radii differ a
    little, make a direction far outside its cone.
    """
    lock = address(row) + (len(row) - 1)
    squares = atomic_exchange(lock, LOCKED)
    if squares == LOCKED:
        return
    if descent.is_curved:
        squares = _descend_in_cone(row, squares, pull, swell, descent)
    else:
        for c in range(len(pull)):
            squares += pull[c] * pull[c]
        for c in range(len(pull)):
            row[c] -= descent.rate / math.sqrt(FIRST_SUM + squares) * pull[c]
    atomic_exchange(lock, squares)


@inlined
def _descend_in_cone(
    row: np.ndarray, squares: float, pull: np.ndarray, swell: float, descent: Descent
) -> float:
    """Move a point of the hyperboloid by a step in cone coordinates, and return Adagrad's new sum."""
    height, spatial = row[0], row[1 : 1 + len(pull)]
    length_squared, outward = 0.0, 0.0
    for c in range(len(pull)):
        length_squared += spatial[c] * spatial[c]
        outward += spatial[c] * pull[c]
    length, width = math.sqrt(length_squared), cone_width(height)
    radial = (outward / length + swell * length) / (1 + height)
    turn_squared, outward = 0.0, outward / length_squared
    for c in range(len(pull)):
        pull[c] = (pull[c] - outward * spatial[c]) * (width * length / (1 + height))
        turn_squared += pull[c] * pull[c]

    squares += radial * radial + turn_squared
    rate = descent.rate / math.sqrt(FIRST_SUM + squares)
    radius = math.log(height + length) - descent.radial_rate * rate * radial
    growth = math.exp(min(max(radius, LEAST_RADIUS), descent.max_radius))
    # The turn is at right angles to the direction, which gives the length of their sum.
    scale = (growth - 1 / growth) / 2 / math.sqrt(1 + (rate * width) ** 2 * turn_squared)
    for c in range(len(pull)):
        spatial[c] = scale * (spatial[c] * (1 / length) - rate * width * pull[c])
    row[0] = (growth + 1 / growth) / 2
    return squares


@inlined
def _prefetch_rows(table: np.ndarray, plan: Plan, chunk: int) -> None:
    """Start to load the rows of a chunk's child and negatives. Ancestors are mostly in cache already."""
    _prefetch_row(table[plan.triples[plan.chunks[chunk].start].head])
    for negative in plan.negatives[chunk * plan.per_positive : (chunk + 1) * plan.per_positive]:
        _prefetch_row(table[negative])


@inlined
def _prefetch_row(row: np.ndarray) -> None:
    prefetch(address(row))
    prefetch(address(row) + (len(row) - 1))
