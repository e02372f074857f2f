"""The losses in torch. A triple's loss is the sum over its two sides."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dist_rte.formulas.losses import HIDDEN, hinge
from dist_rte.models import HEAD, TAIL, Model, Rows
from dist_rte.settings import LossSettings, Settings
from dist_rte.training.batches import Batch


def batch_loss(
    model: Model, settings: Settings, batch: Batch, entities: Sequence[Rows], relation: Rows
) -> Tensor:
    """`entities` has the values of `batch.entities(side)`, by side."""
    size, temperature = batch.is_positive.shape[1], settings.temperature
    ends = [{name: values[:, :size] for name, values in rows.items()} for rows in entities]
    points, others = [], []
    for side in (HEAD, TAIL):
        launched = model.launch(side, entities[side], relation)
        true, drawn = launched.split([size, launched.shape[1] - size], 1)
        points.append(true)
        others.append(drawn)
    positive = model.dissimilarity(*points)[..., None]
    total = positive.new_zeros(())
    if weight := settings.regularisation / model.directions:
        total = weight * (sum(model.penalty(rows) for rows in (*ends, relation)) * batch.is_positive).sum()
    for side in (HEAD, TAIL):
        (_, copies, count), anchors = batch.negatives[side].shape, points[1 - side]
        if not count:
            continue
        if copies == 1:
            negatives = model.cross_dissimilarity(anchors, others[side])
        else:
            negatives = model.dissimilarity(anchors[:, :, None], others[side].unflatten(1, (copies, count)))
        negatives = negatives.add(batch.is_in_chunk(side) | ~batch.is_negative[side], alpha=HIDDEN)
        if batch.boosts:
            negatives = negatives + temperature * (batch.boosts[side] - batch.answer_boosts[side])
        if settings.own_weight:
            own = model.dissimilarity(anchors, model.launch(side, ends[1 - side], relation))
            own = (own + HIDDEN * (batch.positives[HEAD] == batch.positives[TAIL]))[..., None]
            boost = -math.log(settings.own_weight) - (batch.answer_boosts[side] if batch.boosts else 0)
            negatives = torch.cat([negatives, own + temperature * boost], -1)
        losses = side_loss(settings, positive, negatives, batch.margins[side] if batch.margins else None)
        total = total + (losses * (batch.is_positive & batch.is_negative[side].any(-1))).sum()
    return total


def side_loss(
    settings: LossSettings, positive: Tensor, negatives: Tensor, margins: Tensor | None = None
) -> Tensor:
    """From dissimilarities: [..., 1] and [..., negatives on this side] -> [...]."""
    if settings.loss == "margin":
        return (
            hinge(positive, negatives, settings.margin if margins is None else margins).sum(-1)
            / settings.negatives
        )
    if settings.loss == "softmax":
        return -(torch.cat([positive, negatives], -1) / -settings.temperature).log_softmax(-1)[..., 0]
    attention = (negatives.detach() / -settings.temperature).softmax(-1)
    return softplus(positive[..., 0] - settings.margin) + (
        attention * softplus(settings.margin - negatives)
    ).sum(-1)
