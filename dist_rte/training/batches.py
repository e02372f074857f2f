"""A plan on the device, and its batches. Their shapes follow from the host's list of chunks alone."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.sampling import Plan, Pool, Sampler
from dist_rte.store.device import Device


class OpenPlan(NamedTuple):
    """A plan whose uniform negatives are left for the device to draw."""

    plan: Plan
    pool: Pool
    seed: int

    @classmethod
    def of(cls, sampler: Sampler, triples: np.ndarray, pool: Pool, random: np.random.Generator) -> "OpenPlan":
        """Chunks are cut alike whatever the sharing, and the few shared negatives cost little to discard."""
        plan = sampler._replace(shared=True).plan(triples, pool, random)
        plan = plan._replace(negatives=plan.negatives[:0], shared=sampler.shared)
        return cls(plan, pool, int(random.integers(2**63)))

    def draw(self, device: Device) -> Tensor:
        plan, pool = self.plan, self.pool
        count = plan.per_positive * len(plan.chunks if plan.shared else plan.triples)
        generator = torch.Generator(device.name).manual_seed(self.seed)
        places = torch.randint(max(1, pool.size), (count,), generator=generator, device=device.name)
        starts = device.receive(pool.partitions).long() * pool.partition_size
        return starts[places // pool.partition_size] + places % pool.partition_size


def host_plan(plan: Plan | OpenPlan) -> Plan:
    return plan.plan if isinstance(plan, OpenPlan) else plan


class Batch(NamedTuple):
    """Chunks padded to one size. Padding repeats rows that the chunk holds anyway, and never counts."""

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
        return Batch._make(
            [side[chunks] for side in field] if isinstance(field, list) else field[chunks] for field in self
        )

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
    """Everything is copied to the device here, once for the round."""

    def __init__(self, plan: Plan | OpenPlan, margins: np.ndarray | None, device: Device) -> None:
        self.host = host = host_plan(plan)
        self._chunks = device.receive(host.chunks)
        heads, self._relations, tails = device.receive(host.triples).long().unbind(1)
        self._ends = [heads, tails]
        self._negatives = (
            plan.draw(device) if isinstance(plan, OpenPlan) else device.receive(host.negatives).long()
        )
        self._boosts, self._answer_boosts = map(device.receive, (host.negative_boosts, host.answer_boosts))
        self._margins = [] if margins is None else list(device.receive(margins))

    def renumber(self) -> Tensor:
        """Return the entities that the plan touches, and refer to them by their places from now on."""
        columns = [*self._ends, self._negatives]
        touched, places = torch.cat(columns).unique(return_inverse=True)
        *self._ends, self._negatives = places.split([len(column) for column in columns])
        return touched

    def batch(self, chosen: slice) -> Batch:
        chunks, count, device = self.host.chunks[chosen], self.host.per_positive, self._chunks.device

        def counting(*bounds: Any) -> Tensor:
            return torch.arange(*map(int, bounds), device=device)

        starts, stops, for_head = self._chunks[chosen].T[:, :, None, None]
        sizes, offsets = stops - starts, counting((chunks[:, 1] - chunks[:, 0]).max())[:, None]
        is_positive = offsets < sizes
        offsets = offsets * is_positive
        places = (starts + offsets)[..., 0]

        slots, is_drawn = [], []
        sides = (0, for_head, chunks[:, 2].max()), (for_head, count, count - chunks[:, 2].min())
        for first, last, most in sides:
            j = first + counting(most)
            is_drawn.append((j < last).view(len(chunks), 1, most))
            j = j * is_drawn[-1]
            if self.host.shared:
                slots.append(counting(chosen.start, chosen.start + len(chunks))[:, None, None] * count + j)
            else:
                slots.append(starts * count + j * sizes + offsets)
        is_mixed = len(self._boosts) > 0
        return Batch(
            self._relations[places[:, :1]],
            [ends[places] for ends in self._ends],
            is_positive[..., 0],
            [self._negatives[side] for side in slots],
            is_drawn,
            [self._boosts[side] for side in slots if is_mixed],
            [boosts[places, None] for boosts in self._answer_boosts if is_mixed],
            [margins[places, None] for margins in self._margins],
        )
