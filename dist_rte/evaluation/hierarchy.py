"""Evaluate the embedding of a hierarchy: how well it reconstructs it, and predicts the edges held out of it.

Reconstruction follows Nickel and Kiela (2017), "Poincaré Embeddings for Learning Hierarchical
Representations".
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dist_rte.data.prepared import HeldOut, PreparedGraph, true_triples
from dist_rte.errors import InputError
from dist_rte.evaluation.ancestors import AncestorRanker, AncestorRanks, Closures
from dist_rte.evaluation.ranking import RANKING_METRICS, sample_of, summarise
from dist_rte.hierarchy import Hierarchy
from dist_rte.models import Model
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.known import hierarchy_with
from dist_rte.settings import EvaluationSettings, Settings
from dist_rte.triples import HEAD

# Comparing a query with an entity takes a step for each coordinate, and one for each of the query's
# ancestors. If all queries together would take more steps than this, about a minute, only a sample is ranked.
_MOST_STEPS = 4e11
_SMALLEST_SAMPLE = 2000


class HierarchyEvaluator:
    """Computes a hierarchy's metrics from the current parameters in a `shard`, as `Evaluator` describes."""

    def __init__(
        self,
        model: Model,
        shard: Shard,
        graph: PreparedGraph,
        settings: Settings,
        also_known: Sequence[np.ndarray] = (),
    ) -> None:
        self._shard, self._graph, self._settings, self._also_known = shard, graph, settings, also_known
        self._geometry = model.entity_geometry()
        self._valid = true_triples(graph.held_out("valid"))
        self._valid_questions: tuple[np.ndarray, Closures] | None = None

    def validate(self) -> tuple[str, float] | None:
        """Return the name and value of a metric of the valid edges, or None if there are none."""
        if self._valid_questions is None:
            self._valid_questions = self._questions(self._valid, given=self._valid[:0])
        children, closures = self._valid_questions
        if not len(children):
            return None
        ranks = self._ranker().rank(sample_of(children, self._settings.valid_triples), closures)
        figure = RANKING_METRICS[self._settings.select_by]
        return f"valid_{figure}", summarise(ranks.ranks)[figure]

    def report(self, split: HeldOut, options: EvaluationSettings) -> dict[str, Any] | None:
        """Return the metrics of the ancestors that a split's edges add, and those of reconstruction.

        An empty test split gives those of reconstruction alone, and an empty valid split gives None.
        """
        edges, is_test = true_triples(split), options.split == "test"
        # The valid edges chose the epoch, so the ancestors that they imply are no part of the test.
        children, closures = self._questions(edges, given=self._valid if is_test else edges[:0])
        if not len(children) and (len(edges) or not is_test):
            return None
        ranker, trained = self._ranker(), self._graph.hierarchy()
        depths = {"depth_correlation": _depth_correlation(ranker.radii(), trained)}

        ranked = partial(self._rank, ranker, options.test_triples)
        found, effort = ranked(np.flatnonzero(trained.ancestor_counts), Closures(None, trained, trained))
        figures = {"map": found.mean_average_precision, "mean_rank": float(found.ranks.mean())}
        reconstruction = figures | depths | effort
        if not len(children):
            return reconstruction
        found, effort = ranked(children, closures)
        figures = {"map": found.mean_average_precision, **summarise(found.ranks)}
        return figures | depths | effort | {"reconstruction": reconstruction}

    def _ranker(self) -> AncestorRanker:
        return AncestorRanker(self._geometry, self._shard, self._settings.threads or 1)

    def _questions(self, edges: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, Closures]:
        """Return the children of `edges` that gain an ancestor by them, and which ancestors those are.

        An ancestor is no gain if the trained edges and those in `given` imply it. Both are triples, [n, 3].
        """
        if not len(edges):
            trained = self._graph.hierarchy()
            return np.empty(0, np.int32), Closures(trained, trained, trained)
        before, after = hierarchy_with(self._graph, given), hierarchy_with(self._graph, given, edges)
        known = hierarchy_with(self._graph, edges, self._graph.true_outside_train(), *self._also_known)
        children = np.unique(edges[:, HEAD.column])
        has_gained = after.ancestor_counts[children] > before.ancestor_counts[children]
        return children[has_gained], Closures(before, after, known)

    def _rank(
        self, ranker: AncestorRanker, most: int | None, queries: np.ndarray, closures: Closures
    ) -> tuple[AncestorRanks, dict[str, Any]]:
        """Return the ranks for at most `most` queries, and the metrics that say how many and how fast.

        Without `most`, a first sample is as large as is affordable at worst. All queries are then ranked if
        the sample has shown that enough entities are skipped.
        """
        hierarchy, comparisons_before = closures.asked, ranker.comparisons
        steps = self._geometry.manifold.dim + hierarchy.pairs / hierarchy.entities
        affordable = _MOST_STEPS / steps  # comparisons
        sample = sample_of(queries, most or max(int(affordable / hierarchy.entities), _SMALLEST_SAMPLE))
        started, ranks = time.perf_counter(), ranker.rank(sample, closures)
        expected = (ranker.comparisons - comparisons_before) * len(queries) / len(sample)
        if most is None and len(sample) < len(queries) and expected < affordable:
            sample, started, ranks = queries, time.perf_counter(), ranker.rank(queries, closures)
        speed = {"queries_per_second": len(sample) / (time.perf_counter() - started)}
        return ranks, speed | ({"sampled_entities": len(sample)} if len(sample) < len(queries) else {})


def _depth_correlation(radii: np.ndarray, hierarchy: Hierarchy) -> float | None:
    """Return Spearman's correlation of radius with depth, with tied ranks averaged, or None if undefined."""
    ranks = []
    for values in (radii, hierarchy.depths):
        _, index_of, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((counts.cumsum() - counts / 2)[index_of])
    return float(np.corrcoef(ranks)[0, 1])


def refuse_link_options(options: EvaluationSettings) -> None:
    """Raise InputError if an option is given that the evaluation of a hierarchy would ignore."""
    ignored = [name for name in ("details", "type_constrained", "drawn_negatives") if getattr(options, name)]
    ignored += ["device"] * (options.device != "cpu") + ["backend"] * (options.backend == "torch")
    if ignored:
        raise InputError(
            f"{' and '.join(ignored)} cannot apply to a hierarchy, whose ancestors are ranked by their "
            "distance on the CPU"
        )
