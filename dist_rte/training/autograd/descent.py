"""One sparse optimizer step on a batch, by autograd.

A batch is several *chunks*, each a mini-batch of one relation. Each row that it touches moves once, on the
sum of its gradients. A *block* is a named parameter table, and its *scope* says whether its rows belong to
entities, to relations, or to all triples.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dist_rte.formulas import optimizers
from dist_rte.formulas.optimizers import Optimizer
from dist_rte.geometry import Product
from dist_rte.models import Block, Model, Scope
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.parameter_server.device import numbers_at_once
from dist_rte.settings import Settings
from dist_rte.training.autograd.batches import Batch
from dist_rte.training.autograd.losses import batch_loss
from dist_rte.triples import HEAD, TAIL


class DistinctRows(NamedTuple):
    """The distinct ids in some tensors, like `torch.unique` with its inverse, but found without a sort."""

    rows: Tensor  # the distinct ids, in no particular order
    places: list[Tensor]  # for each tensor of ids, the position in `rows` of each id
    # With static shapes, `rows` has the greatest length that it could need, and is padded with repeats of its
    # last id. This gives, for each entry of `rows`, the position of the entry that is not padding. Otherwise
    # it is None.
    originals: Tensor | None

    @classmethod
    def among(cls, ids: list[Tensor], scratch: Tensor, is_static: bool) -> "DistinctRows":
        """Return the distinct ids in these tensors. `scratch` has an int64 for each row of their table.

        Its values do not matter. With `is_static`, no shape depends on the ids, so the host does not have to
        wait for a GPU to count them.
        """
        flat = torch.cat([part.flatten() for part in ids])
        slots = torch.arange(len(flat), device=flat.device)
        # Of all positions that hold the same id, any one may win this write, and then represents them all.
        # Under torch.compile, `scatter_` would copy the whole scratch tensor twice.
        winners = scratch.index_copy_(0, flat, slots).index_select(0, flat)
        ranks = (winners == slots).cumsum(0) - 1
        places = ranks.index_select(0, winners)
        count = min(len(flat), len(scratch)) if is_static else int(ranks[-1]) + 1
        rows = flat.new_empty(count).scatter_(0, places, flat)
        originals = slots[:count].minimum(ranks[-1]) if is_static else None
        parts = places.split([part.numel() for part in ids])
        by_part = [flat_part.view_as(part) for flat_part, part in zip(parts, ids, strict=True)]
        return cls(rows if originals is None else rows[originals], by_part, originals)

    def write(self, table: Tensor, values: Tensor) -> None:
        """Write `values`, which has a row for each entry of `rows`, into the table.

        Padding writes the same as the entry that it repeats.
        """
        table.index_copy_(
            0, self.rows, values if self.originals is None else values.index_select(0, self.originals)
        )


class TouchedRows(NamedTuple):
    """The entity rows, relation rows or global row that a batch uses."""

    # Tensors [chunks, count]: one for each side for entities, and otherwise just one. The global row's is [1,
    # 1], and broadcasts.
    ids: list[Tensor]
    distinct: DistinctRows | None  # None if none of these rows is being trained


class Descent:
    """A callable that takes one optimizer step on a batch, updating the `learning` blocks in place.

    With `is_static`, no shape depends on the data, so a step neither waits for a GPU nor copies to it.
    """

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
        # The parts before and after autograd are compiled apart. torch derives and compiles the loss's
        # backward pass itself.
        compiled: Callable[[Any], Any] = torch.compile if settings.torch_compile else lambda part: part
        self._touched, self._loss, self._update = map(compiled, (_touched, batch_loss, _update))

    def __call__(self, batch: Batch, optimizer: Optimizer) -> Tensor:
        """Take one step, and return the batch's summed loss as a 0-d tensor."""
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

    def _pieces(self, batch: Batch, touched: Mapping[Scope, TouchedRows]) -> list[slice]:
        """Return slices that split a batch evenly, into pieces that bound autograd's temporary memory."""
        count, size = batch.is_positive.shape
        per_chunk = max(
            *(
                ids.shape[1] * block.manifold.width
                for block in self._blocks
                for ids in touched[block.scope].ids
            ),
            *(size * side.shape[-1] * len(self._model.manifold.factors) for side in batch.negatives),
        )
        per_chunk *= self._model.block("embedding").dtype.itemsize // torch.float32.itemsize or 1
        pieces = -(-count // max(1, numbers_at_once(batch.relations.device) // per_chunk))
        return [slice(count * index // pieces, count * (index + 1) // pieces) for index in range(pieces)]

    @torch.enable_grad()
    def _add_gradients(
        self, batch: Batch, chunks: slice, touched: Mapping[Scope, TouchedRows], sums: Mapping[str, Tensor]
    ) -> Tensor:
        """Backpropagate the loss of a slice of the batch's chunks, and return that loss.

        The gradients are added to `sums`, which has for each block a row for each distinct id of the whole
        batch.
        """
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


def _touched(batch: Batch, scratch: Mapping[Scope, Tensor], is_static: bool) -> dict[Scope, TouchedRows]:
    """Return the rows of each scope that a batch uses.

    Distinct rows are found for the scopes that have `scratch`.
    """
    by_scope: dict[Scope, list[Tensor]] = {
        "entity": [batch.entities(side) for side in (HEAD, TAIL)],
        "relation": [batch.relations],
        "global": [batch.relations.new_zeros(1, 1)],
    }
    return {
        scope: TouchedRows(
            ids, DistinctRows.among(ids, scratch[scope], is_static) if scope in scratch else None
        )
        for scope, ids in by_scope.items()
    }


def _values(block: Block, table: Tensor, ids: Tensor) -> Tensor:
    """Return a copy of a block's values, without optimizer state, for the rows `ids`: [*ids.shape, width]."""
    return table[:, : block.manifold.width].index_select(0, ids.flatten()).unflatten(0, ids.shape)


def _update(
    blocks: list[Block],
    distinct: Mapping[Scope, DistinctRows],
    gradients: Mapping[str, Tensor],
    tables: Mapping[str, Tensor],
    optimizer: Optimizer,
) -> None:
    """Take an optimizer step on each block's distinct rows, and write back those that are not frozen."""
    for block in blocks:
        rows, for_block = distinct[block.scope].rows, optimizer._replace(rate=optimizer.rate * block.rate)
        before = tables[block.name].index_select(0, rows)
        after = updated(for_block, block.manifold, before, gradients[block.name])
        if (flags := FROZEN_FLAGS.get(block.scope, "")) in tables:
            after = torch.where(tables[flags][rows] != 0, before, after)
        distinct[block.scope].write(tables[block.name], after)


def updated(optimizer: Optimizer, manifold: Product, rows: Tensor, euclidean_gradient: Tensor) -> Tensor:
    """Return rows of values and optimizer state after one step of Riemannian SGD, Adagrad or Adam."""
    points, state = rows[:, : manifold.width], rows[:, manifold.width :]
    gradient = manifold.egrad2rgrad(points, euclidean_gradient)
    norm_squared = manifold.norm_squared(points, gradient)[:, None]
    if optimizer.kind == optimizers.SGD:
        return manifold.expmap(
            points, -optimizer.rate * optimizers.clipped_scale(norm_squared, optimizer.clip) * gradient
        )
    if optimizer.kind == optimizers.ADAGRAD:
        state = state + norm_squared
        return torch.cat(
            [manifold.expmap(points, -optimizer.rate * optimizers.adagrad_scale(state) * gradient), state], 1
        )
    if optimizer.kind != optimizers.ADAM:
        raise NotImplementedError(f"the torch backend has no optimizer of kind {optimizer.kind}")
    norm_mean, count = (
        optimizers.running_mean(state[:, :1], norm_squared, optimizers.ADAM_BETA2),
        state[:, 1:2] + 1,
    )
    mean = optimizers.running_mean(state[:, optimizers.ADAM_SCALARS :], gradient, optimizers.ADAM_BETA1)
    moved = manifold.expmap(points, -optimizer.rate * optimizers.adam_scale(norm_mean, count) * mean)
    return torch.cat([moved, norm_mean, count, manifold.transp(points, moved, mean)], 1)
