"""Draw a plan on a device, by the same laws as `kernels.sampling`. The host only cuts the chunks."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.grouping import relation_bounds
from dist_rte.kernels.plan import Plan
from dist_rte.kernels.sampling import DEGREE, MIXED, RELATION, Pool, Sampler, boost_of
from dist_rte.store.device import Device, numbers_at_once

# A negative takes about so many numbers while it is being drawn.
_TEMPORARIES = 16


class DeviceSampler(NamedTuple):
    sampler: Sampler
    device: Device

    def plan(self, triples: np.ndarray, pool: Pool, random: np.random.Generator) -> Plan:
        """All its arrays but the chunks are tensors on the device."""
        sampler, device = self
        bounds = relation_bounds(triples, len(sampler.head_chance))
        chunks = sampler.cut(bounds, random)
        generator = torch.Generator(device.name).manual_seed(int(random.integers(2**63)))
        shuffled = device.receive(triples)[
            torch.randperm(len(triples), generator=generator, device=device.name)
        ]
        grouped = shuffled[shuffled[:, 1].argsort(stable=True)]
        urn = _Urn(sampler, device, generator, grouped, pool, bounds, chunks)

        count = sampler.negatives * len(chunks if sampler.shared else triples)
        negatives = grouped.new_empty(count)
        boosts = grouped.new_empty(count * (sampler.kind == MIXED), dtype=torch.float32)
        step = numbers_at_once(device.name) // _TEMPORARIES
        for first in range(0, count, step):
            slots = torch.arange(first, min(first + step, count), device=device.name)
            negatives[first : first + step], boosts[first : first + step] = urn.draw(slots)
        return Plan(
            grouped, chunks, negatives, sampler.negatives, sampler.shared, boosts, urn.answer_boosts()
        )


class _Urn:
    """What a round's negatives are drawn from. A slot is a place in `Plan.negatives`."""

    def __init__(
        self,
        sampler: Sampler,
        device: Device,
        generator: torch.Generator,
        triples: Tensor,
        pool: Pool,
        bounds: np.ndarray,
        chunks: np.ndarray,
    ) -> None:
        self._sampler, self._pool = sampler, pool
        self._random = partial(torch.rand, generator=generator, dtype=torch.float64, device=device.name)
        self._ends, self._relations = triples[:, ::2].T, triples[:, 1].long()
        self._partitions = device.receive(pool.partitions)
        self._lows, highs = device.receive(bounds).T
        self._counts = highs - self._lows

        # From here on, the chunks are in the order of their slots.
        starts, stops, for_head = device.receive(
            chunks if sampler.shared else chunks[chunks[:, 0].argsort()]
        ).T
        copies = torch.ones_like(starts) if sampler.shared else stops - starts
        self._slot_stops = sampler.negatives * copies.cumsum(0)
        self._tails_from = self._slot_stops - (sampler.negatives - for_head) * copies
        self._chunk_relations, self._phases = self._relations[starts], self._random(len(chunks))
        if sampler.kind == MIXED:
            self._sides = torch.arange(2, device=device.name)[:, None]
            self._answers = _keys(self._relations, self._sides, self._ends).flatten().sort().values

    def draw(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Negatives, and their boosts if the sampler is mixed."""
        kind, share, spins = self._sampler.kind, self._sampler.relation_share, self._random(len(slots))
        no_boosts = spins[:0]
        if kind == DEGREE:
            ends = (spins * self._ends.numel()).long()
            return self._ends[ends % 2, ends // 2], no_boosts
        if kind not in (RELATION, MIXED):
            return self._from_pool(spins), no_boosts
        chunks = torch.searchsorted(self._slot_stops, slots, right=True)
        relations, sides = self._chunk_relations[chunks], (slots >= self._tails_from[chunks]).long()
        answers = self._ends[sides, self._lows[relations] + (spins * self._counts[relations]).long()]
        if kind == RELATION:
            return answers, no_boosts
        is_answer = (self._phases[chunks] + slots.double() * share).frac() < share
        negatives = torch.where(is_answer, answers, self._from_pool(spins))
        return negatives, self._boosts(relations, sides, negatives)

    def answer_boosts(self) -> Tensor:
        if self._sampler.kind != MIXED:
            return self._ends.new_empty(2, 0, dtype=torch.float32)
        return self._boosts(self._relations, self._sides, self._ends).float()

    def _from_pool(self, spins: Tensor) -> Tensor:
        places, size = (spins * self._pool.size).long(), self._pool.partition_size
        return self._partitions[places // size] * size + places % size

    def _boosts(self, relations: Tensor, sides: Tensor, entities: Tensor) -> Tensor:
        keys = _keys(relations, sides, entities).contiguous()
        times = torch.searchsorted(self._answers, keys, right=True) - torch.searchsorted(self._answers, keys)
        return boost_of(times, self._pool.size / self._counts[relations], self._sampler.relation_share).log()


def _keys(relations: Tensor, sides: Tensor, entities: Tensor) -> Tensor:
    return ((2 * relations + sides) << 31) + entities
