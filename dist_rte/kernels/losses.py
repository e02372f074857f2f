"""The losses of `training.losses`, with their slopes."""

import math
from typing import NamedTuple

from dist_rte.formulas.losses import HIDDEN, LOSSES, MARGIN, SOFTMAX, hinge, softplus
from dist_rte.kernels.jit import inlined, routine
from dist_rte.kernels.lanes import Lanes, splat, where
from dist_rte.kernels.memory import Tile
from dist_rte.settings import LossSettings


class Loss(NamedTuple):
    kind: int
    margin: float
    temperature: float
    negatives: int  # both sides together
    own_negative: bool
    own_boost: float

    @classmethod
    def of(cls, settings: LossSettings) -> "Loss":
        """An own negative of a small weight is like one that the sampler favours."""
        kind, own = LOSSES[settings.loss], settings.own_weight
        scalars = float(settings.margin), float(settings.temperature)
        return cls(kind, *scalars, settings.negatives, own > 0, -math.log(own or 1))


@routine
def side_loss(
    loss: Loss, margin: Lanes, positive: Lanes, negatives: Tile, count: int, weight: Lanes
) -> tuple[Lanes, Lanes]:
    """The weighted loss on one side, and its slope in `positive`. The negatives become their own slopes."""
    if loss.kind == MARGIN:
        return _margin(margin, positive, negatives, count, weight / loss.negatives)
    if loss.kind == SOFTMAX:
        return _softmax(loss, positive, negatives, count, weight)
    return _logistic(loss, positive, negatives, count, weight)


@inlined
def _margin(
    margin: Lanes, positive: Lanes, negatives: Tile, count: int, weight: Lanes
) -> tuple[Lanes, Lanes]:
    total = slope = splat(0)
    for j in range(count):
        excess = hinge(positive, negatives[j], margin)
        negatives[j] = where(excess > 0, -weight, 0)
        total += excess
        slope -= negatives[j]
    return total * weight, slope


@inlined
def _softmax(loss: Loss, positive: Lanes, negatives: Tile, count: int, weight: Lanes) -> tuple[Lanes, Lanes]:
    sharpness, nearest = 1 / loss.temperature, _smallest(positive, negatives, count)
    others = splat(0)
    for j in range(count):
        negatives[j] = ((nearest - negatives[j]) * sharpness).exp()
        others += negatives[j]
    own_logit = (nearest - positive) * sharpness
    beyond_one = others + own_logit.expm1()
    scale = weight * sharpness / (1 + beyond_one)
    for j in range(count):
        negatives[j] *= -scale
    return (beyond_one.log1p() - own_logit) * weight, others * scale


@inlined
def _logistic(loss: Loss, positive: Lanes, negatives: Tile, count: int, weight: Lanes) -> tuple[Lanes, Lanes]:
    sharpness, nearest = 1 / loss.temperature, _smallest(splat(2 * HIDDEN), negatives, count)
    total = all_attention = splat(0)
    for j in range(count):
        attention, logit = ((nearest - negatives[j]) * sharpness).exp(), loss.margin - negatives[j]
        negatives[j] = attention * _sigmoid(logit)
        total += attention * softplus(logit)
        all_attention += attention
    scale = weight / all_attention
    for j in range(count):
        negatives[j] *= -scale
    logit = positive - loss.margin
    return softplus(logit) * weight + total * scale, _sigmoid(logit) * weight


@inlined
def _smallest(smallest: Lanes, values: Tile, count: int) -> Lanes:
    for j in range(count):
        smallest = smallest.clamp_max(values[j])
    return smallest


@inlined
def _sigmoid(logit: Lanes) -> Lanes:
    small = (-logit.abs()).exp()
    return where(logit > 0, 1, small) / (1 + small)
