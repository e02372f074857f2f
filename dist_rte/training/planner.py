"""This worker's rounds, from any place in the run to its end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.checkpoint.manifest import Position, ScheduleParameters
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.kernels.grouping import with_inverses
from dist_rte.kernels.plan import Plan
from dist_rte.kernels.sampling import SAMPLERS, Pool, Sampler
from dist_rte.settings import Settings
from dist_rte.store.device import Device
from dist_rte.store.group import Group
from dist_rte.training.device_sampler import DeviceSampler
from partitioning import SCHEDULES, Assignment, Limits, regroup

# Negatives that are not shared take more memory than the triples do.
_MOST_NEGATIVES = 1 << 24
_SCHEDULE, _PLAN = range(2)


class PlannedRound(NamedTuple):
    plan: Plan
    triples: int  # without their inverses
    start: float  # in epochs
    end: float
    position: Position  # after it


def _sampler_for(graph: PreparedGraph, settings: Settings) -> Sampler:
    counts, negatives = graph.relation_counts, settings.negatives
    if settings.reciprocal:
        head_chance, negatives = np.zeros(2 * graph.relations), negatives // 2
    elif settings.side_choice == "bernoulli":
        # Tails per head, over that plus heads per tail.
        head_chance = counts.tails / np.maximum(1, counts.heads + counts.tails)
    else:
        head_chance = np.full(graph.relations, 0.5)
    shape = negatives, settings.sharing == "chunk", settings.chunk_size
    return Sampler(SAMPLERS[settings.sampler], *shape, head_chance, settings.relation_share)


class Planner:
    def __init__(self, graph: PreparedGraph, settings: Settings, group: Group) -> None:
        self._graph, self._grid, self._settings, self._group = graph, grid_of(graph), settings, group
        self._sampler = _sampler_for(graph, settings)
        device = Device.named(settings.device)
        # The host needs the negatives to ask other workers for their rows, and the order to find margins.
        is_for_host = group.size > 1 or settings.margin_policy != "fixed" or not device.is_apart
        self._draw = (self._sampler if is_for_host else DeviceSampler(self._sampler, device)).plan
        bounds = settings.model_dump(include=set(ScheduleParameters.model_fields) - {"workers"})
        self._deal = ScheduleParameters(workers=group.size, **bounds)

    def rounds(self, position: Position) -> Iterator[PlannedRound]:
        """An epoch that has begun is finished as it was dealt, so each triple is still trained once."""
        rank = self._group.rank
        for epoch in range(position.epoch, self._settings.epochs):
            deal, random = position.schedule or self._deal, self._random(_SCHEDULE, epoch)
            schedule = SCHEDULES[deal.partitioning](self._grid, deal.workers, self._limits(deal), random)
            total = len(schedule) * deal.workers
            for places, assignments in regroup(schedule, position.assignments, self._group.size):
                plan = self.plan(assignments[rank], self._random(_PLAN, epoch, places.start + rank))
                within = Position(epoch=epoch, assignments=places.stop, schedule=deal)
                position = within if places.stop < total else Position(epoch=epoch + 1)
                start, end = epoch + places.start / total, epoch + places.stop / total
                yield PlannedRound(plan, assignments[rank].triples, start, end, position)

    def plan(self, assignment: Assignment, random: np.random.Generator) -> Plan:
        triples = self._graph.read_train(assignment.spans, single_worker=self._group.size == 1)
        partitions = assignment.partitions
        pool = Pool(partitions, self._grid.partition_size, self._grid.rows_in(partitions))
        return self._draw(with_inverses(triples) if self._settings.reciprocal else triples, pool, random)

    def _limits(self, deal: ScheduleParameters) -> Limits:
        most = deal.round_triples
        if not self._sampler.shared:
            most = min(most, _MOST_NEGATIVES // self._settings.negatives)
        within_rows = self._sampler.most_triples(deal.round_rows) // (1 + self._settings.reciprocal)
        return Limits(most, deal.round_rows, max(1, within_rows))

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._settings.seed, spawn_key=purpose))
