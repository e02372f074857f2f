"""A plan on the device, and its batches. Their shapes follow from the host's list of chunks alone."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.plan import Plan
from dist_rte.store.device import Device, numbers_at_once


class Batch(NamedTuple):
    """Chunks padded to one size. Padding repeats rows that the batch holds anyway, and never counts."""

    relations: Tensor  # [chunks, 1]
    positives: list[Tensor]  # by side, [chunks, size]
    is_positive: Tensor  # [chunks, size]
    negatives: list[Tensor]  # by side, [chunks, 1 if shared or else size, count]
    is_negative: list[Tensor]  # by side, [chunks, 1, count]
    boosts: list[Tensor]  # beside the negatives; empty unless the sampler is mixed
    answer_boosts: list[Tensor]  # by side, [chunks, size, 1]
    margins: list[Tensor]  # by corrupted side, [chunks, size, 1]; empty unless they adapt

    def entities(self, side: int) -> Tensor:
        """[chunks, the positives and then the negatives]"""
        return torch.cat([self.positives[side], self.negatives[side].flatten(1)], 1)

    def piece(self, chunks: slice) -> "Batch":
        return self.changed(itemgetter(chunks))

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch._make(
            list(map(change, field)) if isinstance(field, list) else change(field) for field in self
        )

    def tensors(self) -> list[Tensor]:
        return [tensor for field in self for tensor in (field if isinstance(field, list) else [field])]

    def is_in_chunk(self, side: int) -> Tensor:
        """[chunks, size, count]: whether the corrupted triple is one of its own chunk's."""
        anchors, answers, negatives = self.positives[1 - side], self.positives[side], self.negatives[side]
        if negatives.shape[1] == 1:  # pool the hits of the triples with one anchor, which needs no search
            hits = (answers[..., None] == negatives).float()
            pools = torch.searchsorted(anchors.sort().values, anchors)[..., None].expand_as(hits)
            return torch.zeros_like(hits).scatter_add_(1, pools, hits).gather(1, pools) > 0
        true = ((anchors << 32) + answers).sort().values
        corrupted = (anchors << 32)[..., None] + negatives
        places = torch.searchsorted(true, corrupted.flatten(1)).clamp_max(true.shape[1] - 1)
        return true.gather(1, places).view_as(corrupted) == corrupted


class DevicePlan:
    """Whatever of a plan is still on the host is copied to the device here, once for the round."""

    def __init__(self, plan: Plan, margins: np.ndarray | None, device: Device) -> None:
        self._plan, self._chunks = plan, device.receive(plan.chunks)
        heads, self._relations, tails = device.receive(plan.triples).unbind(1)
        self._ends, self._negatives = [heads, tails], device.receive(plan.negatives)
        self._boosts, self._answer_boosts = map(device.receive, (plan.negative_boosts, plan.answer_boosts))
        self._margins = [] if margins is None else list(device.receive(margins))

        starts, stops, for_head = plan.chunks.T
        self._size = int((stops - starts).max(initial=1))
        self._most_negatives = [int(side.max(initial=0)) for side in (for_head, plan.per_positive - for_head)]

    def renumber(self) -> Tensor:
        """Return the entities that the plan touches, and refer to them by their places from now on."""
        columns = [*self._ends, self._negatives]
        touched, places = torch.cat(columns).unique(return_inverse=True)
        *self._ends, self._negatives = places.split([len(column) for column in columns])
        return touched

    def batches(self, chunks: int, fill_last: bool) -> Iterator[Batch]:
        """Many are made at once, which leaves a step with no calls to make but its own."""
        total = len(self._chunks)
        chunks = min(chunks, max(1, total))
        total += -total % chunks * fill_last
        ids = 2 * self._size + sum(self._most_negatives) * (1 if self._plan.shared else self._size)
        at_once = chunks * max(1, numbers_at_once(self._chunks.device) // (8 * chunks * ids))
        for first in range(0, total, at_once):
            many = self._padded(self._counting(first, min(first + at_once, total)))
            yield from (many.piece(slice(at, at + chunks)) for at in range(0, len(many.relations), chunks))

    def _padded(self, numbers: Tensor) -> Batch:
        """A number past the last chunk's gives that chunk without its triples."""
        count, chunks = self._plan.per_positive, numbers.clamp_max(len(self._chunks) - 1)
        starts, stops, for_head = self._chunks[chunks].T[:, :, None, None]
        sizes, offsets = stops - starts, self._counting(self._size)[:, None]
        is_positive = (offsets < sizes) & (numbers == chunks)[:, None, None]
        offsets = offsets * is_positive
        places = (starts + offsets)[..., 0]

        slots, is_drawn = [], []
        for first, last, most in zip((0, for_head), (for_head, count), self._most_negatives, strict=True):
            j = first + self._counting(most)
            is_drawn.append((j < last).view(len(chunks), 1, most))
            j = j * is_drawn[-1]
            if self._plan.shared:
                slots.append(chunks[:, None, None] * count + j)
            else:
                slots.append(starts * count + j * sizes + offsets)
        is_mixed = len(self._boosts) > 0
        return Batch(
            self._relations[places[:, :1]].long(),
            [ends[places].long() for ends in self._ends],
            is_positive[..., 0],
            [self._negatives[side].long() for side in slots],
            is_drawn,
            [self._boosts[side] for side in slots if is_mixed],
            [boosts[places, None] for boosts in self._answer_boosts if is_mixed],
            [margins[places, None] for margins in self._margins],
        )

    def _counting(self, *bounds: Any) -> Tensor:
        return torch.arange(*bounds, device=self._chunks.device)
