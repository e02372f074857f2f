"""Evaluate the parameters in a shard on held-out triples. All workers call it together."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dist_rte.data.prepared import HeldOut, PreparedGraph, has_labels, true_triples
from dist_rte.errors import InputError
from dist_rte.evaluation.classification import fit_thresholds, score_triples, with_drawn_negatives
from dist_rte.evaluation.metrics import break_down, summarise
from dist_rte.evaluation.ranking import Ranker
from dist_rte.models import Model
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.known import KnownTriples, Lists
from dist_rte.scoring.scorers import scorer_for
from dist_rte.settings import EvaluationSettings, Settings


class Evaluator:
    def __init__(
        self,
        model: Model,
        shard: Shard,
        graph: PreparedGraph,
        settings: Settings,
        also_known: Sequence[np.ndarray] = (),
    ) -> None:
        self._model, self._shard, self._graph, self._settings = model, shard, graph, settings
        self._known, self._valid = KnownTriples(graph, shard, also_known), graph.held_out("valid")
        # Not a cached_property: Python 3.11 has one lock for all instances, so workers that are threads
        # of one process would wait for each other for ever.
        self._valid_ranker: Ranker | None = None

    def validate(self) -> tuple[str, float] | None:
        """The name and value of the figure by which the best epoch is chosen, if there is any to be had."""
        if self._settings.select_by == "accuracy":
            return "valid_accuracy", self._accuracy(self._valid, self._valid)
        if self._valid_ranker is None:
            triples = self._sample(true_triples(self._valid), self._settings.valid_triples)
            if not len(triples):
                return None
            self._valid_ranker = self._ranker(triples)
        step = -(-self._graph.entities // self._settings.valid_candidates)
        ranks = self._valid_ranker.among_every(step)
        figure = "mean_rank" if self._settings.select_by == "mean-rank" else "mrr"
        name = f"valid_{figure}" if step == 1 else f"valid_sampled_{figure}"
        return name, summarise(ranks.filtered)[figure]

    def thresholds(self) -> list[float] | None:
        return self._thresholds(self._valid).tolist() if has_labels(self._valid) else None

    def report(self, split: HeldOut, options: EvaluationSettings) -> dict[str, Any] | None:
        triples = self._sample(true_triples(split), options.test_triples)
        if not len(triples):
            return None
        started = time.perf_counter()
        ranker = self._ranker(triples)
        ranks = ranker.among_every(1)
        report: dict[str, Any] = summarise(ranks.filtered)
        report["queries_per_second"] = 2 * len(triples) / (time.perf_counter() - started)
        if len(triples) < len(true_triples(split)):
            report["sampled_triples"] = len(triples)
        domains = cache(self._known.domains)
        if has_labels(split) and has_labels(self._valid):
            report["accuracy"] = self._accuracy(split, self._valid)
        elif has_labels(split) and len(self._valid.triples):
            report["accuracy"] = self._accuracy(split, self._drawn(self._valid, domains()))
            report["thresholds_from"] = "drawn negatives"
        if options.drawn_negatives:
            report["accuracy_on_drawn_negatives"] = self._accuracy(
                self._drawn(split, domains()), self._drawn(self._valid, domains())
            )
        if options.type_constrained:
            report["type_constrained"] = summarise(ranker.within(domains()).filtered)
        if options.details:
            report |= break_down(ranks, triples[:, 1], self._graph)
        return report

    def _ranker(self, triples: np.ndarray) -> Ranker:
        settings, shard = self._settings, self._shard
        scorer = scorer_for(self._model, shard, settings.backend, settings.device)
        return Ranker(triples, self._known, shard, scorer, settings.threads or 1)

    def _sample(self, triples: np.ndarray, most: int | None) -> np.ndarray:
        """The same whatever the run's seed, so that runs can be compared."""
        if most is None or len(triples) <= most:
            return triples
        return triples[np.random.default_rng(0).choice(len(triples), most, replace=False)]

    def _drawn(self, split: HeldOut, domains: Lists) -> HeldOut:
        positives = true_triples(split)
        if not len(positives):
            raise InputError(
                "classification needs validation triples to choose its thresholds, and there are none"
            )
        random = np.random.default_rng(len(positives))
        return with_drawn_negatives(positives, self._known, domains, self._shard, random)

    def _thresholds(self, examples: HeldOut) -> np.ndarray:
        assert examples.labels is not None
        scores = score_triples(self._model, self._shard, examples.triples)
        return fit_thresholds(scores, examples.labels, examples.triples[:, 1], self._graph.relations)

    def _accuracy(self, split: HeldOut, examples: HeldOut) -> float:
        scores = score_triples(self._model, self._shard, split.triples)
        return float(np.mean((scores >= self._thresholds(examples)[split.triples[:, 1]]) == split.labels))
