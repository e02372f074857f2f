"""A few queries with the model's answers."""

from typing import Any

import numpy as np

from dist_rte.inference.known import Known
from dist_rte.inference.trained import TrainedModel
from dist_rte.models import HEAD

_TOP = 5


def example_predictions(trained: TrainedModel, triples: np.ndarray, count: int) -> list[dict[str, Any]]:
    """Of drawn triples, each with another relation. Runs on the same data get the same ones.

    Known triples stay among the answers, or the expected tail could never be one.
    """
    triples = triples[trained.vocabulary.are_trained(triples)]
    drawn = triples[np.random.default_rng(0).choice(len(triples), min(len(triples), 1000), replace=False)]
    _, firsts = np.unique(drawn[:, 1], return_index=True)
    chosen = drawn[np.sort(firsts)[:count]]
    graph = trained.graph
    heads, tails = (graph.entity_names(chosen[:, column]).to_pylist() for column in (0, 2))
    relations = [graph.relation_names[relation] for relation in chosen[:, 1]]
    examples: list[dict[str, Any]] = [
        {"head": head, "relation": relation, "tail": tail, "answers": []}
        for head, relation, tail in zip(heads, relations, tails, strict=True)
    ]
    answers = trained.predict(head=heads, relation=relations, top=_TOP, known=True)
    known = Known(graph).triples_with(chosen[:, 0], HEAD)
    for row, tail in zip(answers.to_pylist(), graph.entity_ids(answers["tail"]), strict=True):
        is_known = bool((known == [*chosen[row["query"], :2], tail]).all(1).any())
        examples[row["query"]]["answers"].append(
            {"name": row["tail"], "score": row["score"], "known": is_known}
        )
    return examples
