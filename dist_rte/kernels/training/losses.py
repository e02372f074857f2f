"""The losses of the fused step with their gradients, the corrections to negatives' scores,
and the regulariser.

`training.autograd.losses` has the same losses in torch, and the tests hold these to its gradients. All take
dissimilarities, so low means likely. Each SIMD lane is one positive triple, and a *tile* holds WIDTH of them.

A *chunk* is a mini-batch of triples with the same relation. A *self-negative* corrupts a triple with its own
other entity: (t, r, t) or (h, r, h). Q is the sampler's probability of drawing an entity.
"""

import math
from typing import NamedTuple

from dist_rte.formulas.curvature import root
from dist_rte.formulas.losses import MASKED, hinge, softplus
from dist_rte.kernels.fused import Regulariser
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.simd.lanes import WIDTH, Lanes, full_like, splat, where
from dist_rte.kernels.simd.memory import Tile, address, as_floats, load_some
from dist_rte.kernels.simd.tiles import Factors, factor_at, time_sign
from dist_rte.kernels.training.chunk import UNUSED, ChunkLayout, Slots, negative_slot
from dist_rte.plan import Plan, negatives_start
from dist_rte.settings import LossSettings
from dist_rte.triples import HEAD

MARGIN, SOFTMAX, LOGISTIC = range(3)
LOSSES = {"margin": MARGIN, "softmax": SOFTMAX, "logistic": LOGISTIC}


class Loss(NamedTuple):
    """The loss and its settings, in the form that the training kernel takes."""

    kind: int  # a value of `LOSSES`
    margin: float
    temperature: float
    negatives: int  # for each positive, both sides together
    has_self_negative: bool  # whether a triple is also corrupted with its own other entity
    self_negative_log_q: float

    @classmethod
    def of(cls, settings: LossSettings) -> "Loss":
        """Return the loss that the settings describe.

        Raises NotImplementedError if the kernels do not have it.
        """
        if settings.loss not in LOSSES:
            raise NotImplementedError(f"the fused kernels have no {settings.loss} loss")
        scalars = float(settings.margin), float(settings.temperature)
        # To weight a negative by w is to correct it as if it were sampled 1 / w times as often.
        self_negative = settings.own_weight > 0, -math.log(settings.own_weight or 1)
        return cls(LOSSES[settings.loss], *scalars, settings.negatives, *self_negative)


@routine
def side_loss(
    loss: Loss, margin: Lanes, positive: Lanes, negatives: Tile, count: int, weight: Lanes
) -> tuple[Lanes, Lanes]:
    """Return each triple's loss against `count` negatives on one side,
    and its derivative with respect to `positive`.

    `positive` and `negatives[j]` are dissimilarities, and each `negatives[j]` is overwritten with the loss's
    derivative with respect to it. All results are multiplied by `weight`, which is zero in lanes that are
    only padding.
    """
    if loss.kind == MARGIN:
        return _margin(margin, positive, negatives, count, weight / loss.negatives)
    if loss.kind == SOFTMAX:
        return _softmax(loss, positive, negatives, count, weight)
    if loss.kind == LOGISTIC:
        return _logistic(loss, positive, negatives, count, weight)
    raise NotImplementedError("the fused kernels have no loss of this kind")


@inlined
def _margin(
    margin: Lanes, positive: Lanes, negatives: Tile, count: int, weight: Lanes
) -> tuple[Lanes, Lanes]:
    """Return the margin ranking loss, the sum of max(0, margin + positive - negative),
    and its derivative in `positive`.

    Each negative is overwritten with its own derivative.
    """
    total = d_positive = full_like(positive, 0)
    for j in range(count):
        excess = hinge(positive, negatives[j], margin)
        negatives[j] = where(excess > 0, -weight, 0)
        total += excess
        d_positive -= negatives[j]
    return total * weight, d_positive


@inlined
def _softmax(loss: Loss, positive: Lanes, negatives: Tile, count: int, weight: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cross-entropy of the positive among its negatives, and its derivative in `positive`.

    The logits are -dissimilarity / temperature. Each negative is overwritten with its own derivative.
    """
    inverse_temperature, nearest = 1 / loss.temperature, _smallest(positive, negatives, count)
    others = full_like(positive, 0)
    for j in range(count):
        negatives[j] = ((nearest - negatives[j]) * inverse_temperature).exp()
        others += negatives[j]
    positive_logit = (nearest - positive) * inverse_temperature
    beyond_one = others + positive_logit.expm1()
    scale = weight * inverse_temperature / (1 + beyond_one)
    for j in range(count):
        negatives[j] *= -scale
    return (beyond_one.log1p() - positive_logit) * weight, others * scale


@inlined
def _logistic(loss: Loss, positive: Lanes, negatives: Tile, count: int, weight: Lanes) -> tuple[Lanes, Lanes]:
    """Return RotatE's self-adversarial logistic loss, and its derivative in `positive`.

    Negatives are weighted by a softmax of -dissimilarity / temperature, which is a constant to the gradient.
    Each negative is overwritten with its own derivative.
    """
    inverse_temperature = 1 / loss.temperature
    nearest = _smallest(full_like(positive, 2 * MASKED), negatives, count)
    total = total_emphasis = full_like(positive, 0)
    for j in range(count):
        emphasis, logit = ((nearest - negatives[j]) * inverse_temperature).exp(), loss.margin - negatives[j]
        negatives[j] = emphasis * _sigmoid(logit)
        total += emphasis * softplus(logit)
        total_emphasis += emphasis
    scale = weight / total_emphasis
    for j in range(count):
        negatives[j] *= -scale
    logit = positive - loss.margin
    return softplus(logit) * weight + total * scale, _sigmoid(logit) * weight


@inlined
def _smallest(smallest: Lanes, values: Tile, count: int) -> Lanes:
    """Return, for each lane, the minimum of `smallest` and the first `count` registers of `values`."""
    for j in range(count):
        smallest = smallest.clamp_max(values[j])
    return smallest


@inlined
def _sigmoid(logit: Lanes) -> Lanes:
    small = (-logit.abs()).exp()
    return where(logit > 0, 1, small) / (1 + small)


@routine
def write_log_q_corrections(
    plan: Plan, chunk: int, layout: ChunkLayout, side: int, loss: Loss, corrections: Tile
) -> None:
    """Write the logQ correction that will be added to the dissimilarity of each
    negative on one side of a chunk.

    It is temperature · (log Q(negative) - log Q(true entity)), and zero unless the sampler is the mixed one.
    Lane i of `corrections[j * layout.triple_tiles + t]` is for negative j of triple i of tile t. The
    self-negative's correction follows those of the drawn negatives.
    """
    count, copies, is_mixed = layout.negatives[side], layout.copies, len(plan.negative_log_q)
    drawn = address(plan.negative_log_q) + (
        negatives_start(plan, chunk) + side * layout.negatives[HEAD.value] * copies
    )
    positives = address(plan.positive_log_q) + (side * len(plan.triples) + plan.chunks[chunk].start)
    for tile in range(layout.triple_tiles):
        start = tile * WIDTH
        log_q = positive_log_q = load_some(positives + start, layout.size - start) if is_mixed else splat(0)
        for j in range(count):
            if is_mixed:
                log_q = (
                    splat(drawn[j])
                    if layout.shared
                    else load_some(drawn + (j * copies + start), copies - start)
                )
            corrections[j * layout.triple_tiles + tile] = loss.temperature * (log_q - positive_log_q)
        corrections[count * layout.triple_tiles + tile] = loss.temperature * (
            loss.self_negative_log_q - positive_log_q
        )


@routine
def mask_false_negatives(layout: ChunkLayout, slots: Slots, side: int, corrections: Tile) -> None:
    """Apply the false-negative mask: set the correction to `MASKED` wherever a
    negative on this side gives a triple of the chunk.

    `corrections` has a register for each negative and each tile of triples, negative by negative.
    """
    span = layout.triple_tiles * WIDTH
    # A chunk stores its heads and then its tails. These are where the corrupted side and the other one begin.
    answers, anchors = side * span, (1 - side) * span
    for slot in range(2 * span):
        slots.marks[slot] = UNUSED
    for j in range(layout.negatives[side]):
        by_triple = as_floats(corrections + j * layout.triple_tiles)
        for copy in range(layout.copies):
            slot = negative_slot(layout, side, j) + copy
            if slots.first[slot] >= 2 * span:
                continue  # the usual case: the entity is in none of the chunk's triples
            # Mark the entities that have this negative as a true answer, and then mask it in their triples.
            for i in range(layout.size):
                if slots.first[answers + i] == slots.first[slot]:
                    slots.marks[slots.first[anchors + i]] = slot
            for i in range(copy, layout.size if layout.shared else copy + 1):
                if slots.marks[slots.first[anchors + i]] == slot:
                    by_triple[i] = MASKED


@routine
def regularise(regulariser: Regulariser, factors: Factors, row: Tile, weight: Lanes, gradient: Tile) -> Lanes:
    """Return each row's L2 or N3 penalty times `weight`, and add the gradient of that to `gradient`.

    Coordinates count from the origin, which is (1, 0, ..., 0) in a curved factor.
    """
    total, half = full_like(row, 0), factors.width // 2
    for index in range(factors.size):
        factor = factor_at(factors, index)
        for c in range(factor.start, factor.stop):
            is_x0 = c == factor.start and factor.curvature != 0
            offset, scale = row[c] - int(is_x0), weight
            if regulariser.is_cubic and regulariser.is_complex:
                partner = row[c + half if c < half else c - half]
                scale *= root(offset * offset + partner * partner)
            elif regulariser.is_cubic:
                scale *= offset.abs()
            total += scale * offset * offset
            gradient[c] += (2 + regulariser.is_cubic) * (time_sign(factor) if is_x0 else 1) * scale * offset
    return total
