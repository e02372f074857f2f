"""One step of autograd on a batch. Each row that it touches moves once, on the sum of its gradients."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dist_rte.kernels.optimizers import Optimizer
from dist_rte.models import HEAD, TAIL, Block, Model, Scope
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.device import numbers_at_once
from dist_rte.training.batches import Batch
from dist_rte.training.distinct import Distinct
from dist_rte.training.losses import batch_loss
from dist_rte.training.optimizers import updated


class Touched(NamedTuple):
    """The rows of one scope that a batch uses."""

    ids: list[Tensor]  # [chunks, count], by side for entities. The global row's is [1, 1], and broadcasts.
    distinct: Distinct | None  # unless no block of the scope learns


class Descent:
    """With static shapes, nothing in a step waits for the device or copies to it."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        tables: Mapping[str, Tensor],
        learning: list[Block],
        is_static: bool,
    ) -> None:
        self._tables, self._learning = tables, learning
        self._model, self._settings, self._is_static = model, settings, is_static
        self._blocks = [block for block in model.blocks() if block.is_trained]
        self._scratch = {
            block.scope: tables[block.name].new_empty(len(tables[block.name]), dtype=torch.int64)
            for block in learning
        }
        # Compiling ends at autograd's edges: torch derives and compiles the loss's backward pass itself.
        compiled: Callable[[Any], Any] = torch.compile if settings.torch_compile else lambda part: part
        self._touched, self._loss, self._update = map(compiled, (_touched, batch_loss, _update))

    def __call__(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        """Return the loss."""
        touched = self._touched(batch, self._scratch, self._is_static)
        distinct = {scope: rows.distinct for scope, rows in touched.items() if rows.distinct}
        sums = {
            block.name: self._tables[block.name].new_zeros(
                len(distinct[block.scope].rows), block.manifold.width
            )
            for block in self._learning
        }
        losses = [
            self._add_gradients(batch, chunks, touched, sums) for chunks in self._pieces(batch, touched)
        ]
        self._update(self._learning, distinct, sums, self._tables, optimizer)
        return torch.stack(losses).sum()

    def _pieces(self, batch: Batch, touched: Mapping[Scope, Touched]) -> list[slice]:
        """Even runs of chunks, small enough that autograd's temporaries have a bound."""
        count, size = batch.is_positive.shape
        per_chunk = max(
            *(
                ids.shape[1] * block.manifold.width
                for block in self._blocks
                for ids in touched[block.scope].ids
            ),
            *(size * side.shape[-1] * len(self._model.manifold.factors) for side in batch.negatives),
        )
        per_chunk *= self._blocks[0].dtype.itemsize // torch.float32.itemsize or 1
        pieces = -(-count // max(1, numbers_at_once(batch.relations.device) // per_chunk))
        return [slice(count * index // pieces, count * (index + 1) // pieces) for index in range(pieces)]

    @torch.enable_grad()
    def _add_gradients(
        self, batch: Batch, chunks: slice, touched: Mapping[Scope, Touched], sums: Mapping[str, Tensor]
    ) -> Tensor:
        """Add to each distinct row's sum, and return the loss."""
        entities: list[dict[str, Tensor]] = [{}, {}]
        relation: dict[str, Tensor] = {}
        leaves, targets = [], []
        for block in self._blocks:
            ids, distinct = touched[block.scope]
            chosen = slice(None) if block.scope == "global" else chunks
            for side, rows in enumerate(entities if block.scope == "entity" else [relation]):
                rows[block.name] = _values(block, self._tables[block.name], ids[side][chosen])
                if distinct and block.name in sums:
                    leaves.append(rows[block.name].requires_grad_())
                    targets.append((sums[block.name], distinct.places[side][chosen]))
        loss = self._loss(self._model, self._settings, batch.piece(chunks), entities, relation)
        gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
        for (into, places), gradient in zip(targets, gradients, strict=True):
            into.index_add_(0, places.flatten(), gradient.flatten(0, 1))
        return loss.detach()


def _touched(batch: Batch, scratch: Mapping[Scope, Tensor], is_static: bool) -> dict[Scope, Touched]:
    by_scope: dict[Scope, list[Tensor]] = {
        "entity": [batch.entities(side) for side in (HEAD, TAIL)],
        "relation": [batch.relations],
        "global": [batch.relations.new_zeros(1, 1)],
    }
    return {
        scope: Touched(ids, Distinct.among(ids, scratch[scope], is_static) if scope in scratch else None)
        for scope, ids in by_scope.items()
    }


def _values(block: Block, table: Tensor, ids: Tensor) -> Tensor:
    return table[:, : block.manifold.width].index_select(0, ids.flatten()).unflatten(0, ids.shape)


def _update(
    blocks: list[Block],
    distinct: Mapping[Scope, Distinct],
    gradients: Mapping[str, Tensor],
    tables: Mapping[str, Tensor],
    optimizer: Optimizer,
) -> None:
    for block in blocks:
        rows, paced = distinct[block.scope].rows, optimizer._replace(rate=optimizer.rate * block.rate)
        before = tables[block.name].index_select(0, rows)
        after = updated(paced, block.manifold, before, gradients[block.name])
        if (flags := FROZEN_FLAGS.get(block.scope, "")) in tables:
            after = torch.where(tables[flags][rows] != 0, before, after)
        distinct[block.scope].write(tables[block.name], after)
