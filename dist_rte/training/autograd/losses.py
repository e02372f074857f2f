"""The losses in torch. A triple's loss is the sum of its losses against corrupted
heads and against corrupted tails.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dist_rte.formulas.losses import MASKED, hinge
from dist_rte.models import Model, Rows
from dist_rte.settings import LossSettings, Settings
from dist_rte.training.autograd.batches import Batch
from dist_rte.triples import HEAD, TAIL


def batch_loss(
    model: Model, settings: Settings, batch: Batch, entities: Sequence[Rows], relation: Rows
) -> Tensor:
    """Return a batch's summed loss, with the false-negative mask, the logQ correction and the regulariser.

    `entities[side]` has the parameters of the ids in `batch.entities(side)`, and `relation` has those of each
    chunk's relation.
    """
    size, temperature = batch.is_positive.shape[1], settings.temperature
    positives = [{name: values[:, :size] for name, values in rows.items()} for rows in entities]
    points, negative_points = [], []
    for side in (HEAD, TAIL):
        transformed = model.launch(side.value, entities[side.value], relation)
        true, drawn = transformed.split([size, transformed.shape[1] - size], 1)
        points.append(true)
        negative_points.append(drawn)
    positive = model.dissimilarity(*points)[..., None]
    total = positive.new_zeros(())
    if weight := settings.regularisation / model.directions:
        total = (
            weight * (sum(model.penalty(rows) for rows in (*positives, relation)) * batch.is_positive).sum()
        )
    for side in (HEAD, TAIL):
        corrupted, kept = side.value, side.other.value
        (_, copies, count), anchors = batch.negatives[corrupted].shape, points[kept]
        if not count:
            continue
        if copies == 1:  # the chunk's triples share their negatives
            negatives = model.cross_dissimilarity(anchors, negative_points[corrupted])
        else:
            by_triple = negative_points[corrupted].unflatten(1, (copies, count))
            negatives = model.dissimilarity(anchors[:, :, None], by_triple)
        negatives = negatives.add(
            batch.false_negative_mask(side) | ~batch.is_negative[corrupted], alpha=MASKED
        )
        positive_log_q = batch.positive_log_q[corrupted] if batch.positive_log_q else 0
        if batch.negative_log_q:
            negatives = negatives + temperature * (batch.negative_log_q[corrupted] - positive_log_q)
        # Also corrupt each triple with its own other entity, unless it is a self-loop.
        if settings.own_weight:
            self_negative = model.dissimilarity(anchors, model.launch(corrupted, positives[kept], relation))
            is_self_loop = batch.positives[corrupted] == batch.positives[kept]
            self_negative = (self_negative + MASKED * is_self_loop)[..., None]
            correction = -math.log(settings.own_weight) - positive_log_q
            negatives = torch.cat([negatives, self_negative + temperature * correction], -1)
        losses = side_loss(settings, positive, negatives, batch.margins[corrupted] if batch.margins else None)
        total = total + (losses * (batch.is_positive & batch.is_negative[corrupted].any(-1))).sum()
    return total


def side_loss(
    settings: LossSettings, positive: Tensor, negatives: Tensor, margins: Tensor | None = None
) -> Tensor:
    """Return each triple's loss against its negatives on one side: [..., 1], [..., negatives] -> [...].

    `positive` and `negatives` are dissimilarities. Adaptive `margins` [..., 1] replace the fixed margin of
    the margin loss.
    """
    if settings.loss == "margin":
        margin = settings.margin if margins is None else margins
        return hinge(positive, negatives, margin).sum(-1) / settings.negatives
    if settings.loss == "softmax":
        return -(torch.cat([positive, negatives], -1) / -settings.temperature).log_softmax(-1)[..., 0]
    if settings.loss == "logistic":
        adversarial_weights = (negatives.detach() / -settings.temperature).softmax(-1)
        of_positive = softplus(positive[..., 0] - settings.margin)
        return of_positive + (adversarial_weights * softplus(settings.margin - negatives)).sum(-1)
    raise NotImplementedError(f"the torch backend has no {settings.loss} loss")
