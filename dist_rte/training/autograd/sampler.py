"""Draw a plan on a GPU, from the same distributions as `kernels.sampling.sampler` draws from on the host.

The host only cuts the triples into chunks, which are mini-batches of one relation. The *mixed* sampler draws
some negatives from the relation's own heads or tails, and the rest uniformly.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from torch import Tensor

from dist_rte.kernels.sampling.sampler import relation_spans
from dist_rte.parameter_server.device import Device, numbers_at_once
from dist_rte.plan import DEGREE, MIXED, RELATION, UNIFORM, NegativePool, Plan, Sampling, mixed_over_uniform
from dist_rte.training.autograd.batches import triple_columns
from dist_rte.triples import as_rows

# While it is being drawn, each negative takes about so many numbers of temporary memory.
_TEMPORARIES = 16


class DeviceSampler(NamedTuple):
    """Shuffles a round's triples and draws their negatives with torch, on the device that will train them."""

    sampling: Sampling
    device: Device

    def plan(self, triples: np.ndarray, pool: NegativePool, random: np.random.Generator) -> Plan:
        """Return a plan that trains each of these `TRIPLE` records once.

        All of it but the chunks is on the device.
        """
        sampling, device = self
        spans = relation_spans(triples, len(sampling.head_chance))
        chunks = sampling.cut_chunks(spans, random)
        generator = torch.Generator(device.name).manual_seed(int(random.integers(2**63)))
        shuffled = device.receive(as_rows(triples))[
            torch.randperm(len(triples), generator=generator, device=device.name)
        ]
        by_relation = triple_columns(shuffled, triples.dtype)["relation"].argsort(stable=True)
        grouped = triple_columns(shuffled[by_relation], triples.dtype)
        source = _NegativeSource(sampling, device, generator, grouped, pool, spans, chunks)

        count = sampling.negatives * len(chunks if sampling.shared else triples)
        negatives = shuffled.new_empty(count)
        log_q = shuffled.new_empty(count * (sampling.kind == MIXED), dtype=torch.float32)
        step = numbers_at_once(device.name) // _TEMPORARIES
        for first in range(0, count, step):
            slots = torch.arange(first, min(first + step, count), device=device.name)
            negatives[first : first + step], log_q[first : first + step] = source.draw(slots)
        return Plan(
            grouped, chunks, negatives, sampling.negatives, sampling.shared, log_q, source.positive_log_q()
        )


class _NegativeSource:
    """Draws a round's negatives from its triples, grouped by relation, and from its pool of entities.

    A *slot* is an index into the round's flat array of negatives.
    """

    def __init__(
        self,
        sampling: Sampling,
        device: Device,
        generator: torch.Generator,
        triples: Mapping[str, Tensor],
        pool: NegativePool,
        spans: np.ndarray,
        chunks: np.ndarray,
    ) -> None:
        self._sampling, self._pool = sampling, pool
        self._random = partial(torch.rand, generator=generator, dtype=torch.float64, device=device.name)
        self._ends, self._relations = (
            torch.stack([triples["head"], triples["tail"]]),
            triples["relation"].long(),
        )
        self._partitions = device.receive(pool.partitions)
        self._lows, highs = device.receive(structured_to_unstructured(spans)).T
        self._counts = highs - self._lows

        # From here on, the chunks are in the order of their slots.
        in_order = chunks if sampling.shared else chunks[chunks["start"].argsort()]
        starts, stops, for_head = device.receive(structured_to_unstructured(in_order)).T
        copies = torch.ones_like(starts) if sampling.shared else stops - starts
        self._slot_stops = sampling.negatives * copies.cumsum(0)
        self._tails_from = self._slot_stops - (sampling.negatives - for_head) * copies
        self._chunk_relations, self._phases = self._relations[starts], self._random(len(chunks))
        slots = sampling.negatives * len(chunks if sampling.shared else self._relations)
        self._repeated = self._random(pool.most_draws) if slots > pool.most_draws else None
        if sampling.kind == MIXED:
            self._sides = torch.arange(2, device=device.name)[:, None]
            self._answers = _keys(self._relations, self._sides, self._ends).flatten().sort().values

    def draw(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Return a negative for each slot, and their logQ corrections, which only the mixed sampler has."""
        kind, share, uniforms = self._sampling.kind, self._sampling.relation_share, self._random(len(slots))
        no_log_q = uniforms[:0]
        if kind == DEGREE:
            ends = (uniforms * self._ends.numel()).long()
            return self._ends[ends % 2, ends // 2], no_log_q
        if kind == UNIFORM:
            return self._from_pool(uniforms), no_log_q
        if kind not in (RELATION, MIXED):
            raise NotImplementedError(f"a device has no sampler of kind {kind}")
        chunks = torch.searchsorted(self._slot_stops, slots, right=True)
        relations, sides = self._chunk_relations[chunks], (slots >= self._tails_from[chunks]).long()
        answers = self._ends[sides, self._lows[relations] + (uniforms * self._counts[relations]).long()]
        if kind == RELATION:
            return answers, no_log_q
        is_answer = (self._phases[chunks] + slots.double() * share).frac() < share
        negatives = torch.where(is_answer, answers, self._from_pool(uniforms))
        return negatives, self._log_q(relations, sides, negatives)

    def positive_log_q(self) -> Tensor:
        """Return the logQ corrections of the triples' true entities, as [side, triple].

        Unless the sampler is the mixed one, the result has no columns.
        """
        if self._sampling.kind != MIXED:
            return self._ends.new_empty(2, 0, dtype=torch.float32)
        return self._log_q(self._relations, self._sides, self._ends).float()

    def _from_pool(self, uniforms: Tensor) -> Tensor:
        """Turn uniform random numbers in [0, 1) into uniform random entities of the pool."""
        if self._repeated is not None:
            uniforms = self._repeated[(uniforms * len(self._repeated)).long()]
        places, size = (uniforms * self._pool.size).long(), self._pool.partition_size
        return self._partitions[places // size] * size + places % size

    def _log_q(self, relations: Tensor, sides: Tensor, entities: Tensor) -> Tensor:
        """Return each entity's logQ correction, on one side of a relation.

        That is the log of its probability under the mixed sampler, divided by that under the uniform one.
        """
        keys = _keys(relations, sides, entities).contiguous()
        occurrences = torch.searchsorted(self._answers, keys, right=True) - torch.searchsorted(
            self._answers, keys
        )
        return mixed_over_uniform(
            occurrences, self._pool.size / self._counts[relations], self._sampling.relation_share
        ).log()


def _keys(relations: Tensor, sides: Tensor, entities: Tensor) -> Tensor:
    """Pack each (relation, side, entity) into one int64, so that sorting and searching can count them."""
    return ((2 * relations + sides) << 31) + entities
