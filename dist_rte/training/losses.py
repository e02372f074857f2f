"""The losses in torch. A triple's loss is the sum over its two sides."""

import torch
from torch import Tensor

from dist_rte.formulas.losses import hinge, softplus
from dist_rte.settings import LossSettings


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
