"""Evaluate a model on held-out triples, during training or from a checkpoint."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_rte.data.prepared import HeldOut, PreparedGraph, has_labels, true_triples
from dist_rte.errors import InputError
from dist_rte.evaluation.hierarchy import HierarchyEvaluator
from dist_rte.evaluation.ranking import RANKING_METRICS, Ranker, break_down, sample_of, summarise
from dist_rte.models import Model
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.classification import fit_thresholds, with_drawn_negatives
from dist_rte.scoring.exact import exact_scores, in_batches
from dist_rte.scoring.known import KnownTriples
from dist_rte.scoring.scorers import scorer_for
from dist_rte.settings import EvaluationSettings, Settings
from dist_rte.triples import as_records


class Evaluator:
    """Computes link-prediction and classification metrics from the current parameters in a `shard`.

    All workers must make the same calls, and all get the same results. `also_known` has arrays [n, 3] of true
    triples beyond the graph's, which filtered ranks also leave out. A hierarchy has metrics of its own.
    """

    def __init__(
        self,
        model: Model,
        shard: Shard,
        graph: PreparedGraph,
        settings: Settings,
        also_known: Sequence[np.ndarray] = (),
    ) -> None:
        self._model, self._shard, self._graph, self._settings = model, shard, graph, settings
        self._known, self._valid = KnownTriples(graph, shard.group, also_known), graph.held_out("valid")
        # Not a cached_property: Python 3.11 has one lock for all instances, so workers that are threads
        # of one process would wait for each other for ever.
        self._valid_ranker: Ranker | None = None
        self._of_hierarchy = (
            HierarchyEvaluator(model, shard, graph, settings, also_known)
            if settings.task == "hierarchy"
            else None
        )

    def validate(self) -> tuple[str, float] | None:
        """Return the name and value of the validation metric by which the best epoch is chosen.

        Return None if the metric goes by ranks and there are no validation triples.
        """
        if self._of_hierarchy:
            return self._of_hierarchy.validate()
        if self._settings.select_by == "accuracy":
            return "valid_accuracy", self._accuracy(self._valid, self._valid)
        if self._valid_ranker is None:
            triples = sample_of(true_triples(self._valid), self._settings.valid_triples)
            if not len(triples):
                return None
            self._valid_ranker = self._ranker(triples)
        step = -(-self._graph.entities // self._settings.valid_candidates)
        ranks = self._valid_ranker.among_every(step)
        figure = RANKING_METRICS[self._settings.select_by]
        name = f"valid_{figure}" if step == 1 else f"valid_sampled_{figure}"
        return name, summarise(ranks.filtered)[figure]

    def thresholds(self) -> list[float] | None:
        """Return each relation's classification threshold, or None if validation has no false triples."""
        return self._thresholds(self._valid).tolist() if has_labels(self._valid) else None

    def report(self, split: HeldOut, options: EvaluationSettings) -> dict[str, Any] | None:
        """Return the metrics of `dist-rte evaluate` for a split, or None if it has no true triples."""
        if self._of_hierarchy:
            return self._of_hierarchy.report(split, options)
        triples = sample_of(true_triples(split), options.test_triples)
        if not len(triples):
            return None
        started = time.perf_counter()
        ranker = self._ranker(triples)
        ranks = ranker.among_every(1)
        report: dict[str, Any] = summarise(ranks.filtered)
        report["queries_per_second"] = 2 * len(triples) / (time.perf_counter() - started)
        if len(triples) < len(true_triples(split)):
            report["sampled_triples"] = len(triples)
        if has_labels(split) and has_labels(self._valid):
            report["accuracy"] = self._accuracy(split, self._valid)
        elif has_labels(split) and len(self._valid.triples):
            report["accuracy"] = self._accuracy(split, self._drawn(self._valid))
            report["thresholds_from"] = "drawn negatives"
        if options.drawn_negatives:
            report["accuracy_on_drawn_negatives"] = self._accuracy(
                self._drawn(split), self._drawn(self._valid)
            )
        if options.type_constrained:
            report["type_constrained"] = summarise(ranker.within_domains().filtered)
        if options.details:
            report |= break_down(ranks, as_records(triples)["relation"], self._graph)
        return report

    def _ranker(self, triples: np.ndarray) -> Ranker:
        """Return a `Ranker` for these triples, with the fastest scorer that the run's settings allow."""
        settings, shard = self._settings, self._shard
        scorer = scorer_for(self._model, shard.tables, settings.backend, settings.device)
        return Ranker(triples, self._known, shard, scorer, settings.threads or 1)

    def _drawn(self, split: HeldOut) -> HeldOut:
        """Return the split's true triples, labelled, with one drawn false triple for each."""
        positives = true_triples(split)
        if not len(positives):
            raise InputError(
                "classification needs validation triples to choose its thresholds, and there are none"
            )
        return with_drawn_negatives(positives, self._known)

    def _thresholds(self, examples: HeldOut) -> np.ndarray:
        """Return, for each relation, the threshold that best classifies these labelled examples."""
        assert examples.labels is not None
        scores = self._scores(examples.triples)
        return fit_thresholds(
            scores, examples.labels, as_records(examples.triples)["relation"], self._graph.relations
        )

    def _accuracy(self, split: HeldOut, examples: HeldOut) -> float:
        """Return the share of `split` that is classified correctly by thresholds fitted on `examples`."""
        scores = self._scores(split.triples)
        thresholds = self._thresholds(examples)[as_records(split.triples)["relation"]]
        return float(np.mean((scores >= thresholds) == split.labels))

    def _scores(self, triples: np.ndarray) -> np.ndarray:
        """Return the exact score of each of the triples, [n, 3], fetching entities from their owners."""
        model, shard = self._model, self._shard
        scores = [
            exact_scores(model, shard.look_up(heads), relations, shard.look_up(tails), shard.relation_values)
            for heads, relations, tails in (batch.T for batch in in_batches(model, triples))
        ]
        return np.concatenate(scores)
