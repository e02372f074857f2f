"""Plan a worker's rounds: read the triples that the schedule assigns, shuffle them, and draw negatives.

A *round* is the work between two exchanges of rows, and its *plan* holds its shuffled triples and their
negatives.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_rte.checkpoint.manifest import Position, ScheduleParameters
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.hierarchy.sampling import HierarchySampler
from dist_rte.kernels.sampling.sampler import HostSampler, with_inverses
from dist_rte.parameter_server.device import Device
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.plan import SAMPLERS, NegativePool, Plan, Sampling
from dist_rte.settings import Settings
from dist_rte.training.autograd.sampler import DeviceSampler
from dist_rte.training.hierarchy import hierarchy_sampler
from partitioning import SCHEDULES, Assignment, Limits, regroup

# The most negatives in a round if they are not shared, since they then take more memory than the triples.
_MOST_NEGATIVES = 1 << 24
# Keys for the two independent random streams: each epoch's schedule, and each assignment's plan.
_SCHEDULE, _PLAN = range(2)


class PlannedRound(NamedTuple):
    """One round of one worker: its plan, and its place in the run."""

    plan: Plan
    triples: int  # positives in the plan, not counting the inverses of reciprocal relations
    start: float  # epochs done when the round starts, with a fraction
    end: float  # the same when it ends
    position: Position  # from where the run resumes after this round


def _sampling_for(graph: PreparedGraph, settings: Settings) -> Sampling:
    """Return how to draw negatives for this graph under these settings.

    With reciprocal relations only tails are corrupted, and a triple and its inverse each get half of the
    negatives.
    """
    counts, negatives = graph.relation_counts, settings.negatives
    if settings.reciprocal:
        head_chance, negatives = np.zeros(2 * graph.relations), negatives // 2
    elif settings.side_choice == "bernoulli":
        # TransH's rule: tph / (tph + hpt), from the mean tails per head and heads per tail.
        head_chance = counts.tails / np.maximum(1, counts.heads + counts.tails)
    elif settings.side_choice == "even":
        head_chance = np.full(graph.relations, 0.5)
    else:
        raise NotImplementedError(f"there is no side_choice {settings.side_choice}")
    shape = negatives, settings.sharing == "chunk", settings.chunk_size
    return Sampling(
        SAMPLERS[settings.sampler], *shape, head_chance, settings.relation_share, settings.hard_share
    )


def _sampler_for(
    graph: PreparedGraph, settings: Settings, sampling: Sampling, workers: int
) -> HierarchySampler | HostSampler | DeviceSampler:
    """Return the sampler that draws a worker's plans."""
    if settings.task == "hierarchy":
        return hierarchy_sampler(graph.hierarchy(), settings)
    # A GPU draws its own plans, unless the host needs them: to pull their rows from other workers, to compute
    # adaptive margins, or to walk to hard negatives.
    device = Device.named(settings.device)
    is_needed_on_host = workers > 1 or settings.margin_policy != "fixed" or settings.hard_share > 0
    return (
        DeviceSampler(sampling, device) if device.is_gpu and not is_needed_on_host else HostSampler(sampling)
    )


class Planner:
    """Makes one worker's plans.

    Each depends only on the seed and its place in the schedule, so a resumed run repeats them.
    """

    def __init__(self, graph: PreparedGraph, settings: Settings, group: WorkerGroup) -> None:
        self._graph, self._grid, self._settings, self._group = graph, grid_of(graph), settings, group
        self._sampling = _sampling_for(graph, settings)
        self._sampler = _sampler_for(graph, settings, self._sampling, group.size)
        bounds = settings.model_dump(include=set(ScheduleParameters.model_fields) - {"workers"})
        self._parameters = ScheduleParameters(workers=group.size, **bounds)

    def rounds(self, position: Position) -> Iterator[PlannedRound]:
        """Yield this worker's rounds, from `position` to the end of the last epoch.

        An epoch that has begun is finished on the schedule that it began with, even if the number of workers
        has changed since, so each triple is still trained once.
        """
        rank = self._group.rank
        for epoch in range(position.epoch, self._settings.epochs):
            parameters, random = position.schedule or self._parameters, self._random(_SCHEDULE, epoch)
            limits = self._limits(parameters)
            schedule = SCHEDULES[parameters.partitioning](self._grid, parameters.workers, limits, random)
            total = len(schedule) * parameters.workers
            for places, assignments in regroup(schedule, position.assignments, self._group.size):
                plan = self.plan(assignments[rank], self._random(_PLAN, epoch, places.start + rank), limits)
                within = Position(epoch=epoch, assignments=places.stop, schedule=parameters)
                position = within if places.stop < total else Position(epoch=epoch + 1)
                start, end = epoch + places.start / total, epoch + places.stop / total
                yield PlannedRound(plan, assignments[rank].triples, start, end, position)

    def plan(self, assignment: Assignment, random: np.random.Generator, limits: Limits | None = None) -> Plan:
        """Read the triples that one worker trains in one round, and return them shuffled, with negatives.

        Uniform negatives come only from the assignment's partitions of the entities.
        """
        triples = self._graph.read_train_records(assignment.spans, single_worker=self._group.size == 1)
        partitions = assignment.partitions
        pool = NegativePool(partitions, self._grid.partition_size, self._grid.rows_in(partitions))
        # A longer round is scheduled only if all the entities that it can reach are within the limit.
        if limits and self._grid.entities > limits.rows and len(triples) <= limits.triples_within_rows:
            pool = pool._replace(most_draws=limits.rows - 2 * len(triples))
        return self._sampler.plan(
            with_inverses(triples) if self._settings.reciprocal else triples, pool, random
        )

    def _limits(self, parameters: ScheduleParameters) -> Limits:
        """Return the limits on a round's triples and entity rows that the schedule must keep to."""
        most = parameters.round_triples
        if isinstance(self._sampler, HierarchySampler):
            # Ancestors and negatives lie in any partition, so only a bound on the edges can bound the rows.
            is_bounded = parameters.workers > 1 and self._graph.entities > parameters.round_rows
            most = self._sampler.most_edges(min(most, parameters.round_rows) if is_bounded else most)
            return Limits(most, parameters.round_rows, most)
        if not self._sampling.shared:
            most = min(most, _MOST_NEGATIVES // self._settings.negatives)
        within_rows = self._sampling.most_triples(parameters.round_rows) // (1 + self._settings.reciprocal)
        return Limits(most, parameters.round_rows, max(1, within_rows))

    def _random(self, *purpose: int) -> np.random.Generator:
        """Return a generator that depends only on the run's seed and the integers in `purpose`."""
        return np.random.default_rng(np.random.SeedSequence(self._settings.seed, spawn_key=purpose))
