"""A few queries with the model's answers, for a report."""

from typing import Any

import numpy as np

from dist_rte.inference.trained import TrainedModel
from dist_rte.scoring.arrays import role_of
from dist_rte.scoring.known import KnownTriples
from dist_rte.triples import TAIL, as_records

_TOP = 5


def example_predictions(trained: TrainedModel, triples: np.ndarray, count: int) -> list[dict[str, Any]]:
    """Return up to `count` of the `triples`, each of another relation, with the tails that are predicted.

    The choice is seeded, so runs on the same data get the same examples. Known triples stay among the answers
    and are marked, since the expected tail is one of them.
    """
    triples = triples[trained.vocabulary.are_trained(triples)]
    drawn = triples[np.random.default_rng(0).choice(len(triples), min(len(triples), 1000), replace=False)]
    _, firsts = np.unique(as_records(drawn)["relation"], return_index=True)
    chosen = as_records(drawn[np.sort(firsts)[:count]])
    graph = trained.graph
    heads, tails = (graph.entity_names(chosen[field]).to_pylist() for field in ("head", "tail"))
    relations = [graph.relation_names[relation] for relation in chosen["relation"]]
    examples: list[dict[str, Any]] = [
        {"head": head, "relation": relation, "tail": tail, "answers": []}
        for head, relation, tail in zip(heads, relations, tails, strict=True)
    ]
    answers = trained.predict(head=heads, relation=relations, top=_TOP, known=True)
    asked = chosen[answers["query"].to_numpy()]
    known = KnownTriples(graph).answers(role_of(asked["relation"], TAIL), asked["head"])
    are_known = known.contain(graph.entity_ids(answers["tail"])).tolist()
    for row, is_known in zip(answers.to_pylist(), are_known, strict=True):
        examples[row["query"]]["answers"].append(
            {"name": row["tail"], "score": row["score"], "known": is_known}
        )
    return examples
