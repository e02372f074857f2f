"""A trained model."""

import logging
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from torch import Tensor

from dist_rte.checkpoint.run import Run
from dist_rte.errors import InputError
from dist_rte.evaluation.classification import exact_scores, in_batches
from dist_rte.evaluation.known import true_triples
from dist_rte.evaluation.names import entity_ids, relation_ids, triple_ids
from dist_rte.inference.parameters import Parameters
from dist_rte.models import HEAD, TAIL, build_model
from dist_rte.training.planner import grid_of

logger = logging.getLogger(__name__)

Names: TypeAlias = str | Sequence[str] | pa.Array | pa.ChunkedArray


class TrainedModel:
    """The best epoch of a run, which answers by name. It needs the run's folder, and nothing else."""

    def __init__(self, run: Run) -> None:
        latest = run.latest_checkpoint()
        if not latest.progress.finished:
            logger.warning(
                "%s has not finished: it is at epoch %d", run.location, latest.progress.position.epoch
            )
        self.run, self.checkpoint = run, latest.model_checkpoint
        self.settings, self.graph = run.settings(), run.graph()
        self.model = build_model(self.settings)
        self.parameters = Parameters(run, self.checkpoint, self.model.blocks())

    def score(self, head: Names, relation: Names, tail: Names) -> np.ndarray:
        """A score for each triple: higher is more likely. A single name goes with all of the others."""
        given = {"head": head, "relation": relation, "tail": tail}
        lists = {role: _column(names) for role, names in given.items() if not isinstance(names, str)}
        lengths = {len(names) for names in lists.values()} or {1}
        if len(lengths) > 1:
            raise InputError("head, relation and tail must be single names, or lists of one length")
        triples = triple_ids(
            self.graph, pa.table({role: _column(names, *lengths) for role, names in (given | lists).items()})
        )
        batches = in_batches(self.model, triples)
        entities, relations = self.parameters.entities, self.parameters.relations
        return np.concatenate(
            [
                exact_scores(self.model, entities(h), r, entities(t), relations)
                for h, r, t in map(np.transpose, batches)
            ]
        )

    def predict(
        self,
        *,
        relation: str,
        head: str | None = None,
        tail: str | None = None,
        top: int = 10,
        known: bool = False,
    ) -> pa.Table:
        """The likeliest tails for a head, or heads for a tail, without the data's own unless `known`."""
        if (head is None) == (tail is None):
            raise InputError("give either a head or a tail")
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}")
        side, name = (TAIL, head) if tail is None else (HEAD, tail)
        anchor_id = entity_ids(self.graph, _column(name))
        relation_id = relation_ids(self.graph, _column(relation))
        anchor = self.parameters.entities(anchor_id)
        left_out = np.empty(0, int) if known else self._known_answers(anchor_id[0], relation_id[0], side)

        best, best_scores = np.empty(0, np.int64), np.empty(0)
        for ids in self.parameters.entity_ranges():
            ids = np.setdiff1d(ids, left_out, assume_unique=True)
            candidates = self.parameters.entities(ids)
            heads, tails = (anchor, candidates) if side == TAIL else (candidates, anchor)
            scores = exact_scores(self.model, heads, relation_id, tails, self.parameters.relations, side)
            scores = np.concatenate([best_scores, scores])
            order = np.argsort(-scores, kind="stable")[:top]
            best, best_scores = np.concatenate([best, ids])[order], scores[order]
        answers, anchors = self.graph.entity_names(best), _column(name, len(best))
        heads, tails = (anchors, answers) if side == TAIL else (answers, anchors)
        return pa.table(
            {"head": heads, "relation": _column(relation, len(best)), "tail": tails, "score": best_scores}
        )

    def embeddings(self, names: Names) -> Tensor:
        """[names, ambient coordinates]"""
        return self.parameters.entities(entity_ids(self.graph, _column(names)))["embedding"]

    def _known_answers(self, anchor: int, relation: int, side: int) -> np.ndarray:
        """In train, they all lie in one row or one column of buckets."""
        graph = self.graph
        own, everything = np.array([anchor // graph.partition_size]), np.arange(graph.partitions)
        spans = grid_of(graph).spans(*((own, everything) if side == TAIL else (everything, own)))
        triples = np.concatenate(
            [
                graph.read_train(spans),
                true_triples(graph.held_out("valid")),
                true_triples(graph.held_out("test")),
            ]
        )
        return np.unique(
            triples[(triples[:, 2 - 2 * side] == anchor) & (triples[:, 1] == relation), 2 * side]
        )


def _column(names: Names, copies: int = 1) -> pa.ChunkedArray:
    try:
        if isinstance(names, pa.ChunkedArray):
            return names.cast(pa.string())
        # A very long list becomes several arrays.
        column = pa.array([names] * copies if isinstance(names, str) else names, pa.string())
        return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"names must be text: {error}") from None
