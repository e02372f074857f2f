"""Copy a plan to a device, and cut it into batches of padded tensors.

The batches' shapes follow from the host's list of chunks alone, so the host never has to wait for a GPU.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from torch import Tensor

from dist_rte.parameter_server.device import Device, numbers_at_once
from dist_rte.plan import Plan
from dist_rte.triples import Side, as_rows


def triple_columns(rows: Tensor, record: np.dtype) -> dict[str, Tensor]:
    """Return the columns, by name and in their own types, of records that are viewed as rows of int32."""
    return {
        name: column.view(getattr(torch, record[name].name))
        for name, column in zip(record.names or (), rows.unbind(1), strict=True)
    }


class Batch(NamedTuple):
    """Several chunks of a plan, each a mini-batch of one relation, as tensors padded to the same size.

    Padding repeats ids that the batch holds anyway, and the masks keep it out of the loss. Each list has an
    entry for each side.
    """

    relations: Tensor  # [chunks, 1] relation ids
    positives: list[Tensor]  # [chunks, size] ids of the heads, and of the tails
    is_positive: Tensor  # [chunks, size], false for padding
    negatives: list[Tensor]  # [chunks, 1 if shared or else size, count] entity ids
    is_negative: list[Tensor]  # [chunks, 1, count], false for padding
    # The terms of the logQ correction, shaped as `negatives` and as [chunks, size, 1]. Both lists are empty
    # unless the sampler is the mixed one.
    negative_log_q: list[Tensor]
    positive_log_q: list[Tensor]
    margins: list[Tensor]  # [chunks, size, 1] by corrupted side; an empty list unless margins are adaptive

    def entities(self, side: Side) -> Tensor:
        """Return the ids of all entities on one side, as [chunks, the positives and then the negatives]."""
        return torch.cat([self.positives[side.value], self.negatives[side.value].flatten(1)], 1)

    def piece(self, chunks: slice) -> "Batch":
        """Return the batch that has only a slice of these chunks."""
        return self.mapped(itemgetter(chunks))

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """Return the batch with `change` applied to each of its tensors."""
        return Batch._make(
            list(map(change, field)) if isinstance(field, list) else change(field) for field in self
        )

    def tensors(self) -> list[Tensor]:
        """Return all of the batch's tensors, always in the same order."""
        return [tensor for field in self for tensor in (field if isinstance(field, list) else [field])]

    def false_negative_mask(self, side: Side) -> Tensor:
        """Return whether putting each negative on this side gives a positive triple of the same mini-batch.

        The result is a boolean tensor [mini-batches, positives, negatives].
        """
        # The anchors are the entities that stay, and the answers are those that the negatives replace.
        anchors, answers = self.positives[side.other.value], self.positives[side.value]
        negatives = self.negatives[side.value]
        # Shared negatives: merge the matches of the triples that keep the same entity.
        if negatives.shape[1] == 1:
            hits = (answers[..., None] == negatives).float()
            pools = torch.searchsorted(anchors.sort().values, anchors)[..., None].expand_as(hits)
            return torch.zeros_like(hits).scatter_add_(1, pools, hits).gather(1, pools) > 0
        true = ((anchors << 32) + answers).sort().values
        corrupted = (anchors << 32)[..., None] + negatives
        places = torch.searchsorted(true, corrupted.flatten(1)).clamp_max(true.shape[1] - 1)
        return true.gather(1, places).view_as(corrupted) == corrupted


class DevicePlan:
    """A round's shuffled triples and their negatives, as tensors on a device.

    Whatever is still on the host is copied there once, by the constructor.
    """

    def __init__(self, plan: Plan, margins: np.ndarray | None, device: Device) -> None:
        self._plan, self._chunks = plan, device.receive(structured_to_unstructured(plan.chunks))
        is_on_host = isinstance(plan.triples, np.ndarray)
        triples = (
            triple_columns(device.receive(as_rows(plan.triples)), plan.triples.dtype)
            if is_on_host
            else plan.triples
        )
        self._relations, self._entities = triples["relation"], [triples[side.field] for side in Side]
        self._negatives = device.receive(plan.negatives)
        self._negative_log_q, self._positive_log_q = map(
            device.receive, (plan.negative_log_q, plan.positive_log_q)
        )
        self._margins = [] if margins is None else list(device.receive(margins))

        starts, stops, for_head = plan.chunks["start"], plan.chunks["stop"], plan.chunks["head_negatives"]
        self._size = int((stops - starts).max(initial=1))
        self._most_negatives = [int(side.max(initial=0)) for side in (for_head, plan.per_positive - for_head)]

    def renumber(self) -> Tensor:
        """Return the round's distinct entity ids, and replace each id by its position among them."""
        columns = [*self._entities, self._negatives]
        touched, places = torch.cat(columns).unique(return_inverse=True)
        *self._entities, self._negatives = places.split([len(column) for column in columns])
        return touched

    def batches(self, chunks: int, fill_last: bool) -> Iterator[Batch]:
        """Yield the round's triples as batches of `chunks` single-relation mini-batches each.

        With `fill_last`, the last batch is padded to that size too. Many batches are built in one go and then
        sliced, so that a step runs few GPU kernels besides its own.
        """
        total = len(self._chunks)
        chunks = min(chunks, max(1, total))
        total += -total % chunks * fill_last
        ids = 2 * self._size + sum(self._most_negatives) * (1 if self._plan.shared else self._size)
        at_once = chunks * max(1, numbers_at_once(self._chunks.device) // (8 * chunks * ids))
        for first in range(0, total, at_once):
            many = self._padded(self._arange(first, min(first + at_once, total)))
            yield from (many.piece(slice(at, at + chunks)) for at in range(0, len(many.relations), chunks))

    def _padded(self, numbers: Tensor) -> Batch:
        """Return the batch of the chunks with these indices.

        An index past the last chunk gives a chunk that is all padding.
        """
        count, chunks = self._plan.per_positive, numbers.clamp_max(len(self._chunks) - 1)
        starts, stops, for_head = self._chunks[chunks].T[:, :, None, None]
        sizes, offsets = stops - starts, self._arange(self._size)[:, None]
        is_positive = (offsets < sizes) & (numbers == chunks)[:, None, None]
        offsets = offsets * is_positive
        places = (starts + offsets)[..., 0]

        slots, is_drawn = [], []
        for first, last, most in zip((0, for_head), (for_head, count), self._most_negatives, strict=True):
            j = first + self._arange(most)
            is_drawn.append((j < last).view(len(chunks), 1, most))
            j = j * is_drawn[-1]
            if self._plan.shared:
                slots.append(chunks[:, None, None] * count + j)
            else:
                slots.append(starts * count + j * sizes + offsets)
        is_mixed = len(self._negative_log_q) > 0
        return Batch(
            self._relations[places[:, :1]].long(),
            [ends[places].long() for ends in self._entities],
            is_positive[..., 0],
            [self._negatives[of_side].long() for of_side in slots],
            is_drawn,
            [self._negative_log_q[of_side] for of_side in slots if is_mixed],
            [log_q[places, None] for log_q in self._positive_log_q if is_mixed],
            [margins[places, None] for margins in self._margins],
        )

    def _arange(self, *bounds: Any) -> Tensor:
        return torch.arange(*bounds, device=self._chunks.device)
