"""Summaries of ranks."""

from typing import Any

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import mapping_classes
from dist_rte.evaluation.ranking import Ranks
from dist_rte.models import HEAD, TAIL
from dist_rte.scoring.arrays import places_of


def summarise(ranks: np.ndarray) -> dict[str, float]:
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), "mean_rank": float(np.mean(ranks)), **hits}


def break_down(ranks: Ranks, relations: np.ndarray, graph: PreparedGraph) -> dict[str, Any]:
    def by(labels: np.ndarray) -> dict[Any, Any]:
        return {
            label: {"triples": len(rows), **summarise(ranks.filtered[:, rows])}
            for label, rows in places_of(labels)
        }

    return {
        "raw": summarise(ranks.raw),
        "by_side": {"head": summarise(ranks.filtered[HEAD]), "tail": summarise(ranks.filtered[TAIL])},
        "by_mapping": by(mapping_classes(graph)[relations]),
        "by_relation": {
            graph.relation_names[relation]: metrics for relation, metrics in by(relations).items()
        },
    }
