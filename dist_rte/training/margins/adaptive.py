"""The adaptive margins of TransA and hTransA. Their formulas are in docs/models.md.

No gradient flows through a margin. An entity has a *summary* as a head, and another as a tail. It holds the
entity's term of the margin, M_ent, and lists the entity's relations, from whose norms the relation term M_rel
is computed in each round.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dist_rte.checkpoint.manifest import Position
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import rank_among_equals
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.fused import factor_array
from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.kernels.simd.tiles import BlockTable
from dist_rte.kernels.training.margins import (
    MOST_NEIGHBOURS,
    SUMMARY_WIDTH,
    Neighbourhoods,
    entity_margins,
    scratch_for,
    triple_margins,
)
from dist_rte.models import Block, Model
from dist_rte.models.flat import flat
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan
from dist_rte.settings import Settings
from dist_rte.training.margins.neighbourhoods import Edges, hierarchical_relations, joined, sampled_edges

SUMMARIES = Block("margin_summaries", "entity", flat(2 * SUMMARY_WIDTH), is_trained=False)

_IS_LOG_COSINE = {"log-cos": True, "one-minus-cos": False}
_WEIGHS_ANGLES = {"transa": False, "htransa": True}
_EDGES_AT_ONCE = 1 << 19


class _NeighbourhoodBatch(NamedTuple):
    """Neighbourhoods whose embeddings are fetched from their owners in one exchange."""

    entities: np.ndarray  # the ids to fetch; the neighbourhoods refer to them by position
    neighbourhoods: Neighbourhoods
    summaries: np.ndarray  # for each neighbourhood, the index of the summary that gets its M_ent


class AdaptiveMargins:
    """Computes a margin for each triple of a plan and each corrupted side.

    Each worker keeps its own entities' summaries up to date. They are a block of the shard, so they are
    pulled along with the embeddings, and checkpointed.
    """

    def __init__(self, model: Model, shard: Shard, graph: PreparedGraph, settings: Settings) -> None:
        self._model, self._shard, self._settings = model, shard, settings
        self._summaries = shard.tables[SUMMARIES.name].numpy().reshape(-1, SUMMARY_WIDTH)
        weights = np.zeros(graph.relations, np.float32)
        if _WEIGHS_ANGLES[settings.margin_policy]:
            weights[hierarchical_relations(graph, shard.group)] = settings.angle_weight
        pieces = (self._note_relations(edges) for edges in sampled_edges(graph, shard.group))
        self._batches = [
            batch for edges in joined(pieces, _EDGES_AT_ONCE) for batch in _batches(edges, shard, weights)
        ]
        # Fetching rows is a collective, so a worker with fewer batches must join it as often as the others.
        self._most_batches = max(shard.group.all_gather(len(self._batches)))

    def refresh_if_due(self, position: Position) -> None:
        """Recompute M_ent for this worker's entities, if a refresh epoch starts here.

        All workers must call this between rounds.
        """
        if position.schedule is not None or position.epoch % (self._settings.margin_refresh_epochs or 1):
            return
        executor = LocalExecutor(self._settings.threads or 1)
        for batch in self._batches:
            embeddings = self._shard.look_up(batch.entities)["embedding"].numpy()
            points = BlockTable(embeddings, factor_array(self._model.manifold))
            shares = pairwise(np.linspace(0, len(batch.summaries), executor.slots + 1, dtype=int))
            list(executor.map(partial(self._measure, points, batch), shares))
        for _ in range(self._most_batches - len(self._batches)):
            self._shard.look_up(np.empty(0, np.int64))

    def of(self, plan: Plan) -> np.ndarray:
        """Return the margins of a plan's triples, as a float32 array [corrupted side, triple]."""
        settings, shard = self._settings, self._shard
        norms = self._model.relation_norms(shard.relation_values(np.arange(shard.sizes.relations))).numpy()
        margins = np.zeros((2, len(plan.triples)), np.float32)
        triple_margins(
            plan,
            self._summaries,
            norms,
            self._model.directions,
            float(settings.margin_mix),
            float(settings.margin_floor),
            margins,
        )
        return margins

    def _measure(self, points: BlockTable, batch: _NeighbourhoodBatch, share: tuple[int, int]) -> None:
        """Compute and store the entity term of the margin, for the batch's neighbourhoods in `share`."""
        first, last = share
        neighbourhoods = batch.neighbourhoods._replace(
            centres=batch.neighbourhoods.centres[first:last],
            bounds=batch.neighbourhoods.bounds[first : last + 1],
        )
        margins, by_log_cosine = (
            np.empty(last - first, np.float32),
            _IS_LOG_COSINE[self._settings.angle_penalty],
        )
        entity_margins(
            self._model.kernel_metric(), points, neighbourhoods, by_log_cosine, scratch_for(points), margins
        )
        self._summaries[batch.summaries[first:last], 0] = margins

    def _note_relations(self, edges: Edges) -> np.ndarray:
        """List each entity's relations in its summary, and return the edges of entities that have several.

        The result has the four rows side, entity, relation and neighbour. For all other entities, the entity
        term of the margin stays zero.
        """
        is_new = (np.diff(edges.entities, prepend=-1) != 0) | (np.diff(edges.relations, prepend=-1) != 0)
        entities, relations = edges.entities[is_new], edges.relations[is_new]
        slots = 1 + rank_among_equals(entities)
        fits, summaries = slots < SUMMARY_WIDTH, _summary_of(entities, edges.side, self._shard)
        self._summaries[summaries[fits], slots[fits]] = relations[fits] + 1
        columns = np.stack([np.full_like(edges.entities, edges.side), *edges[1:]])
        return columns[:, np.isin(edges.entities, entities[slots == 2])]


def _summary_of(entities: np.ndarray, sides: np.ndarray | int, shard: Shard) -> np.ndarray:
    """Return the index of the summary of each of this worker's entities on the given side: 2 · row + side."""
    return 2 * (entities.astype(np.int64) - shard.owned.start) + sides


def _batches(edges: np.ndarray, shard: Shard, angle_weights: np.ndarray) -> Iterator[_NeighbourhoodBatch]:
    """Cut edges into batches of whole neighbourhoods, which are all of one entity's edges on one side.

    `edges` has the rows side, entity, relation and neighbour. `angle_weights` has hTransA's weight on the
    angle penalty for each relation.
    """
    sides, entities, relations, neighbours = edges
    summaries = _summary_of(entities, sides, shard)
    bounds = np.append(np.flatnonzero(np.diff(summaries, prepend=-1)), len(summaries))
    cuts = np.searchsorted(bounds, range(0, len(summaries) - MOST_NEIGHBOURS, _EDGES_AT_ONCE))
    for first, last in pairwise(np.unique([0, *cuts, len(bounds) - 1])):
        starts, chosen = bounds[first:last], slice(bounds[first], bounds[last])
        ids, rows = np.unique(np.concatenate([entities[starts], neighbours[chosen]]), return_inverse=True)
        kinds = relations[chosen]
        by_neighbour = rows[len(starts) :].astype(np.int32), kinds.astype(np.float32), angle_weights[kinds]
        padded = (np.pad(values, (0, WIDTH)) for values in by_neighbour)
        yield _NeighbourhoodBatch(
            ids,
            Neighbourhoods(rows[: len(starts)], bounds[first : last + 1] - chosen.start, *padded),
            summaries[starts],
        )
