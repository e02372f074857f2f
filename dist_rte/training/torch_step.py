"""Train a plan with autograd: the path for GPUs, and the oracle for the kernels."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.formulas.losses import HIDDEN
from dist_rte.kernels.optimizers import Optimizer
from dist_rte.kernels.sampling import Plan
from dist_rte.models import HEAD, TAIL, Model, Rows
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.shard import Shard
from dist_rte.training.losses import side_loss
from dist_rte.training.optimizers import updated


class Batch(NamedTuple):
    """Chunks padded to one size. Padding repeats rows that the chunk holds anyway, and never counts."""

    places: Tensor  # in the plan, [chunks, size]
    relations: Tensor  # [chunks]
    positives: list[Tensor]  # by side, [chunks, size]
    is_positive: Tensor  # [chunks, size]
    negatives: list[Tensor]  # by side, [chunks, 1 if shared or else size, count]
    is_negative: list[Tensor]  # by side, [chunks, 1, count]
    boosts: list[Tensor]  # beside the negatives; empty unless the sampler is mixed
    answer_boosts: list[Tensor]  # by side, [chunks, size, 1]
    margins: Tensor | None = None  # [corrupted side, chunks, size, 1]


class TorchStep:
    def __init__(self, model: Model, shard: Shard, settings: Settings) -> None:
        self._model, self._shard, self._settings = model, shard, settings

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None = None
    ) -> float:
        """The rows that the plan touches are staged on the device, so the table need not fit there."""
        device, shard = self._settings.device, self._shard
        triples, negatives = (torch.from_numpy(ids).long() for ids in (plan.triples, plan.negatives))
        touched, ids = torch.cat([triples[:, 0], triples[:, 2], negatives]).unique(return_inverse=True)
        triples[:, 0], triples[:, 2], negatives = ids.split([len(triples), len(triples), len(negatives)])
        staged = {
            block.name: touched if block.scope == "entity" else slice(None) for block in shard.trained_blocks
        }
        tables = {name: shard.tables[name][rows].to(device) for name, rows in staged.items()}
        triples, negatives = triples.to(device), negatives.to(device)
        frozen = {
            scope: shard.tables[name][touched if scope == "entity" else slice(None)].to(device) != 0
            for scope, name in FROZEN_FLAGS.items()
            if name in shard.tables
        }
        by_triple = None if margins is None else torch.from_numpy(margins).to(device)

        total = torch.zeros((), dtype=torch.float64, device=device)
        step = max(1, self._settings.torch_batch // self._settings.chunk_size)
        for first in range(0, len(plan.chunks), step):
            batch = _batch(plan, range(first, min(first + step, len(plan.chunks))), triples, negatives)
            if by_triple is not None:
                batch = batch._replace(margins=by_triple[:, batch.places, None])
            total += self._train(batch, tables, frozen, optimizer, relations_learn)
        for name, rows in staged.items():
            shard.tables[name][rows] = tables[name].cpu()
        return total.item()

    def _train(
        self,
        batch: Batch,
        tables: Mapping[str, Tensor],
        frozen: Mapping[str, Tensor],
        optimizer: Optimizer,
        relations_learn: bool,
    ) -> Tensor:
        """Each row takes one step, on the sum of its gradients."""
        parts = [*batch.positives, *batch.negatives]
        entities, places = torch.cat([part.flatten() for part in parts]).unique(return_inverse=True)
        parts = [
            ids.view_as(part)
            for ids, part in zip(places.split([p.numel() for p in parts]), parts, strict=True)
        ]
        relations, relation_places = batch.relations.unique(return_inverse=True)
        ids = {"entity": entities, "relation": relations, "global": relations[:1] * 0}

        blocks = self._shard.trained_blocks
        rows = {block.name: tables[block.name][ids[block.scope]] for block in blocks}
        values = {
            block.name: rows[block.name][:, : block.manifold.width].clone().requires_grad_()
            for block in blocks
        }
        loss = self._loss(
            batch._replace(relations=relation_places, positives=parts[:2], negatives=parts[2:]), values
        )
        learning = blocks if relations_learn else self._shard.entity_blocks
        if frozen:  # a global row shapes the scores of frozen rows too
            learning = [block for block in learning if block.scope != "global"]
        gradients = torch.autograd.grad(
            loss, [values[block.name] for block in learning], materialize_grads=True
        )
        for block, gradient in zip(learning, gradients, strict=True):
            before, pace = rows[block.name], optimizer._replace(rate=optimizer.rate * block.rate)
            after = updated(pace, block.manifold, before, gradient)
            if block.scope in frozen:
                after = torch.where(frozen[block.scope][ids[block.scope]], before, after)
            tables[block.name][ids[block.scope]] = after
        return loss.detach()

    def _loss(self, batch: Batch, values: Mapping[str, Tensor]) -> Tensor:
        model, embedding, temperature = self._model, torch.nn.functional.embedding, self._settings.temperature
        relation = {
            block.name: embedding(batch.relations[:, None] * (block.scope == "relation"), values[block.name])
            for block in self._shard.replicated_blocks
        }

        def entities(ids: Tensor) -> Rows:
            return {block.name: embedding(ids, values[block.name]) for block in self._shard.entity_blocks}

        ends = [entities(ids) for ids in batch.positives]
        points = [model.launch(side, ends[side], relation) for side in (HEAD, TAIL)]
        positive = model.dissimilarity(*points)[..., None]
        total = positive.new_zeros(())
        if weight := self._settings.regularisation / model.directions:
            total = (
                weight * (sum(model.penalty(rows) for rows in (*ends, relation)) * batch.is_positive).sum()
            )
        for side in (HEAD, TAIL):
            ids, anchors = batch.negatives[side], points[1 - side]
            if not ids.shape[-1]:
                continue
            others = model.launch(side, entities(ids.flatten(1)), relation).unflatten(1, ids.shape[1:])
            if others.shape[1] == 1:
                negatives = model.cross_dissimilarity(anchors, others[:, 0])
            else:
                negatives = model.dissimilarity(anchors[:, :, None], others)
            hidden = _is_in_chunk(batch, side) | ~batch.is_negative[side]
            negatives = negatives + HIDDEN * hidden
            if batch.boosts:
                negatives = negatives + temperature * (batch.boosts[side] - batch.answer_boosts[side])
            if self._settings.own_weight:
                own = model.dissimilarity(anchors, model.launch(side, ends[1 - side], relation))
                own = (own + HIDDEN * (batch.positives[HEAD] == batch.positives[TAIL]))[..., None]
                boost = -math.log(self._settings.own_weight) - (
                    batch.answer_boosts[side] if batch.boosts else 0
                )
                negatives = torch.cat([negatives, own + temperature * boost], -1)
            counts = batch.is_positive & batch.is_negative[side].any(-1)
            margins = None if batch.margins is None else batch.margins[side]
            losses = side_loss(self._settings, positive, negatives, margins)
            total = total + (losses * counts).sum()
        return total


def _batch(plan: Plan, chosen: range, triples: Tensor, negatives: Tensor) -> Batch:
    chunks, device, count = plan.chunks[chosen.start : chosen.stop], triples.device, plan.per_positive
    starts, stops, for_head = torch.from_numpy(chunks).to(device).T[:, :, None, None]
    offsets = torch.arange((chunks[:, 1] - chunks[:, 0]).max(), device=device)[:, None]
    is_positive = offsets < stops - starts
    offsets = offsets * is_positive
    places = (starts + offsets)[..., 0]
    heads, relations, tails = triples[places].unbind(-1)

    slots, is_drawn = [], []
    sides = (0, for_head, chunks[:, 2].max()), (for_head, count, count - chunks[:, 2].min())
    for first, last, most in sides:
        j = first + torch.arange(most, device=device)[None, None]
        is_drawn.append(j < last)
        j = j * is_drawn[-1]
        if plan.shared:
            slots.append(torch.arange(chosen.start, chosen.stop, device=device)[:, None, None] * count + j)
        else:
            slots.append(starts * count + j * (stops - starts) + offsets)
    drawn = [negatives[side] for side in slots]
    boosts, answer_boosts = [], []
    if len(plan.negative_boosts):
        boosts = [torch.from_numpy(plan.negative_boosts).to(device)[side] for side in slots]
        answer_boosts = list(torch.from_numpy(plan.answer_boosts).to(device)[:, places, None])
    return Batch(
        places, relations[:, 0], [heads, tails], is_positive[..., 0], drawn, is_drawn, boosts, answer_boosts
    )


def _is_in_chunk(batch: Batch, side: int) -> Tensor:
    """[chunks, size, count]: whether the corrupted triple is one of its own chunk's."""
    anchors = batch.positives[1 - side] << 32
    true = (anchors + batch.positives[side]).sort().values
    corrupted = anchors[..., None] + batch.negatives[side]
    places = torch.searchsorted(true, corrupted.flatten(1)).clamp_max(true.shape[1] - 1)
    return true.gather(1, places).view_as(corrupted) == corrupted
