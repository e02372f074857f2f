"""Train a plan with autograd: the path for GPUs and for models without a kernel, and the kernels' oracle."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.optimizers import Optimizer
from dist_rte.kernels.sampling import Plan
from dist_rte.models import HEAD, TAIL, Block, Model, Scope
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.device import Device, numbers_at_once
from dist_rte.store.shard import Shard
from dist_rte.training.batches import Batch, DevicePlan, OpenPlan
from dist_rte.training.distinct import Distinct
from dist_rte.training.losses import batch_loss
from dist_rte.training.optimizers import updated


class TorchStep:
    def __init__(self, model: Model, shard: Shard, settings: Settings, device: Device | None = None) -> None:
        self._model, self._shard, self._settings = model, shard, settings
        self._device = device = device or Device.named(settings.device)
        self._blocks = [
            block for block in shard.blocks if block.is_trained or block.name in FROZEN_FLAGS.values()
        ]
        tables = [shard.tables[block.name] for block in self._blocks]
        # Several workers exchange rows through host memory after each round.
        self._is_resident = shard.group.size == 1 and sum(table.nbytes for table in tables) <= device.room

    def __call__(
        self,
        plan: Plan | OpenPlan,
        optimizer: Optimizer,
        relations_learn: bool,
        margins: np.ndarray | None = None,
    ) -> float:
        on_device = DevicePlan(plan, margins, self._device)
        with self._tables_for(on_device) as tables:
            return self.train(on_device, tables, optimizer, relations_learn).item()

    def train(
        self, plan: DevicePlan, tables: Mapping[str, Tensor], optimizer: Optimizer, relations_learn: bool
    ) -> Tensor:
        """On a device that is apart, nothing in here waits for it or copies to it."""
        shard, device = self._shard, self._device
        learning = shard.trained_blocks if relations_learn else shard.entity_blocks
        if any(name in tables for name in FROZEN_FLAGS.values()):
            # A global row shapes the scores of frozen rows too.
            learning = [block for block in learning if block.scope != "global"]
        scratch = {
            block.scope: torch.empty(len(tables[block.name]), dtype=torch.int64, device=device.name)
            for block in learning
        }
        total = torch.zeros((), dtype=torch.float64, device=device.name)
        step = max(1, self._settings.torch_batch // self._settings.chunk_size)
        for first in range(0, len(plan.host.chunks), step):
            batch = plan.batch(slice(first, first + step))
            ids = _ids_by_scope(batch)
            distinct = {
                scope: Distinct.among(torch.cat(ids[scope], 1), room, device.is_apart)
                for scope, room in scratch.items()
            }
            gradients = self._gradients(batch, ids, distinct, tables, learning, total)
            for block in learning:
                _update(block, distinct[block.scope], gradients[block.name], tables, optimizer)
        return total

    @contextmanager
    def _tables_for(self, plan: DevicePlan) -> Iterator[Mapping[str, Tensor]]:
        tables, device = self._shard.tables, self._device
        if not device.is_apart:
            yield {block.name: tables[block.name] for block in self._blocks}
        elif self._is_resident:
            yield {block.name: tables.lent_to(device, block.name) for block in self._blocks}
        else:
            touched = plan.renumber().cpu()
            rows = {block.name: touched if block.scope == "entity" else slice(None) for block in self._blocks}
            staged = {name: device.receive(tables[name][chosen]) for name, chosen in rows.items()}
            yield staged
            for block in self._shard.trained_blocks:
                tables[block.name][rows[block.name]] = staged[block.name].cpu()

    def _gradients(
        self,
        batch: Batch,
        ids: Mapping[str, list[Tensor]],
        distinct: Mapping[Scope, Distinct],
        tables: Mapping[str, Tensor],
        learning: list[Block],
        total: Tensor,
    ) -> dict[str, Tensor]:
        """Each distinct row's sum of gradients. The loss is added to `total`.

        The batch goes through autograd in pieces, so that its temporaries have a bound.
        """
        shard, factors = self._shard, len(self._model.manifold.factors)
        sums = {
            block.name: tables[block.name].new_zeros(len(distinct[block.scope].rows), block.manifold.width)
            for block in learning
        }
        places = {
            scope: rows.places.split([part.shape[1] for part in ids[scope]], 1)
            for scope, rows in distinct.items()
        }
        per_chunk = max(
            *(
                part.shape[1] * block.manifold.width
                for block in shard.trained_blocks
                for part in ids[block.scope]
            ),
            *(batch.is_positive.shape[1] * side.shape[-1] * factors for side in batch.negatives),
        )
        for chunks in _even_pieces(len(batch.relations), numbers_at_once(total.device) // per_chunk):
            chosen = {"entity": chunks, "relation": chunks, "global": slice(None)}
            values = {
                block.name: [
                    _values(block, tables[block.name], part[chosen[block.scope]]).requires_grad_(
                        block.name in sums
                    )
                    for part in ids[block.scope]
                ]
                for block in shard.trained_blocks
            }
            entities = [
                {block.name: values[block.name][side] for block in shard.entity_blocks}
                for side in (HEAD, TAIL)
            ]
            relation = {block.name: values[block.name][0] for block in shard.replicated_blocks}
            loss = batch_loss(self._model, self._settings, batch.piece(chunks), entities, relation)
            total += loss.detach()
            leaves = [
                (sums[block.name], leaf, where[chosen[block.scope]])
                for block in learning
                for leaf, where in zip(values[block.name], places[block.scope], strict=True)
            ]
            found = torch.autograd.grad(loss, [leaf for _, leaf, _ in leaves], materialize_grads=True)
            for (into, _, where), gradient in zip(leaves, found, strict=True):
                into.index_add_(0, where.flatten(), gradient.flatten(0, 1))
        return sums


def _ids_by_scope(batch: Batch) -> dict[str, list[Tensor]]:
    """Each is [chunks, count], but for the global row, which broadcasts. Entities come by side."""
    entities = [batch.entities(side) for side in (HEAD, TAIL)]
    return {"entity": entities, "relation": [batch.relations], "global": [batch.relations.new_zeros(1, 1)]}


def _even_pieces(count: int, most: int) -> list[slice]:
    pieces = -(-count // max(1, most))
    return [slice(count * index // pieces, count * (index + 1) // pieces) for index in range(pieces)]


def _values(block: Block, table: Tensor, ids: Tensor) -> Tensor:
    return table[:, : block.manifold.width].index_select(0, ids.flatten()).unflatten(0, ids.shape)


def _update(
    block: Block, distinct: Distinct, gradient: Tensor, tables: Mapping[str, Tensor], optimizer: Optimizer
) -> None:
    """Each row takes one step, on the sum of its gradients."""
    before = tables[block.name].index_select(0, distinct.rows)
    after = updated(optimizer._replace(rate=optimizer.rate * block.rate), block.manifold, before, gradient)
    if (flags := FROZEN_FLAGS.get(block.scope, "")) in tables:
        after = torch.where(tables[flags][distinct.rows] != 0, before, after)
    distinct.write(tables[block.name], after)
