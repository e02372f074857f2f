"""Entity biases, for any model."""

from dataclasses import replace

import torch
from torch import Tensor

from dist_rte.kernels.metrics import Metric
from dist_rte.models.flat import flat
from dist_rte.models.model import Block, EntityGeometry, Model, Rows, without_last

BIAS = Block("bias", "entity", flat(1), penalised=False)


class WithBiases(Model):
    """Wraps a model to subtract a learned bias for each entity: f - b_h - b_t.

    An entity's bias is appended to its transformed point, as a last coordinate.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model.manifold, model.settings)
        self.inner = model

    def blocks(self) -> list[Block]:
        dtype = self.inner.block("embedding").dtype
        return [*self.inner.blocks(), replace(BIAS, dtype=dtype, rate=self.settings.bias_rate)]

    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        point = self.inner.launch(side, entity, relation)
        return torch.cat([point, entity["bias"].expand(*point.shape[:-1], 1)], -1)

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        (x, x_bias), (y, y_bias) = without_last(x), without_last(y)
        return self.inner.dissimilarity(x, y) - x_bias[..., 0] - y_bias[..., 0]

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        (x, x_bias), (y, y_bias) = without_last(x), without_last(y)
        return self.inner.cross_dissimilarity(x, y) - x_bias - y_bias.mT

    def penalty(self, rows: Rows) -> Tensor | float:
        return self.inner.penalty(rows)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return (
            torch.zeros(count, 1)
            if block.name == BIAS.name
            else self.inner.initial_rows(block, count, generator)
        )

    def orient(self, relations: Rows, more_heads: Tensor) -> None:
        self.inner.orient(relations, more_heads)

    def relation_norms(self, relations: Rows) -> Tensor:
        return self.inner.relation_norms(relations)

    def kernel_metric(self) -> Metric:
        return self.inner.kernel_metric()

    def entity_geometry(self) -> EntityGeometry:
        return self.inner.entity_geometry()


def without_biases(model: Model) -> Model:
    """Return the model that `WithBiases` wraps, or the model itself if it has no biases."""
    return model.inner if isinstance(model, WithBiases) else model
