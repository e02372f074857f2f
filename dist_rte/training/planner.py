"""This worker's rounds, from any place in the run to its end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.checkpoint.manifest import Deal, Position
from dist_rte.data.prepared import PreparedGraph
from dist_rte.kernels.sampling import SAMPLERS, Plan, Pool, Sampler
from dist_rte.settings import Settings
from dist_rte.store.group import Group
from partitioning import SCHEDULES, Assignment, Grid, Limits, regroup

# Negatives that are not shared take more memory than the triples do.
_MOST_NEGATIVES = 1 << 24
_SCHEDULE, _PLAN = range(2)


class PlannedRound(NamedTuple):
    plan: Plan
    start: float  # in epochs
    end: float
    position: Position  # after it


def grid_of(graph: PreparedGraph) -> Grid:
    return Grid(graph.bucket_sizes, graph.partition_size, graph.entities)


class Planner:
    def __init__(self, graph: PreparedGraph, settings: Settings, group: Group) -> None:
        self._graph, self._grid, self._settings, self._group = graph, grid_of(graph), settings, group
        counts = graph.relation_counts
        # Tails per head, over that plus heads per tail.
        bernoulli = counts.tails / np.maximum(1, counts.heads + counts.tails)
        head_chance = bernoulli if settings.side_choice == "bernoulli" else np.full(graph.relations, 0.5)
        shared = settings.sharing == "chunk"
        self._sampler = Sampler(
            SAMPLERS[settings.sampler], settings.negatives, shared, settings.chunk_size, head_chance
        )
        self._deal = Deal(
            workers=group.size, **settings.model_dump(include=set(Deal.model_fields) - {"workers"})
        )

    def rounds(self, position: Position) -> Iterator[PlannedRound]:
        """An epoch that has begun is finished as it was dealt, so each triple is still trained once."""
        for epoch in range(position.epoch, self._settings.epochs):
            deal, random = position.deal or self._deal, self._random(_SCHEDULE, epoch)
            schedule = SCHEDULES[deal.partitioning](self._grid, deal.workers, self._limits(deal), random)
            total = len(schedule) * deal.workers
            for places, assignments in regroup(schedule, position.assignments, self._group.size):
                plan = self.plan(
                    assignments[self._group.rank], self._random(_PLAN, epoch, places.start + self._group.rank)
                )
                within = Position(epoch=epoch, assignments=places.stop, deal=deal)
                position = within if places.stop < total else Position(epoch=epoch + 1)
                yield PlannedRound(plan, epoch + places.start / total, epoch + places.stop / total, position)

    def plan(self, assignment: Assignment, random: np.random.Generator) -> Plan:
        pool = Pool(
            assignment.partitions, self._grid.partition_size, self._grid.rows_in(assignment.partitions)
        )
        return self._sampler.plan(self._graph.read_train(assignment.spans), pool, random)

    def _limits(self, deal: Deal) -> Limits:
        most = (
            deal.round_triples
            if self._sampler.shared
            else min(deal.round_triples, _MOST_NEGATIVES // self._sampler.negatives)
        )
        return Limits(most, deal.round_rows, self._sampler.most_triples(deal.round_rows))

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._settings.seed, spawn_key=purpose))
