"""A few queries with the model's answers."""

from typing import Any

import numpy as np

from dist_rte.inference.trained import TrainedModel

_TOP = 5


def example_predictions(trained: TrainedModel, triples: np.ndarray, count: int) -> list[dict[str, Any]]:
    """Of drawn triples, each with another relation. Runs on the same data get the same ones.

    Known triples stay among the answers, or the expected tail could never be one.
    """
    drawn = triples[np.random.default_rng(0).choice(len(triples), min(len(triples), 1000), replace=False)]
    _, firsts = np.unique(drawn[:, 1], return_index=True)
    chosen = drawn[np.sort(firsts)[:count]]
    heads, tails = (trained.graph.entity_names(chosen[:, column]).to_pylist() for column in (0, 2))
    examples = []
    for head, relation_id, tail in zip(heads, chosen[:, 1], tails, strict=True):
        relation = trained.graph.relation_names[relation_id]
        answers = trained.predict(head=head, relation=relation, top=_TOP, known=True)
        new = trained.predict(head=head, relation=relation, top=_TOP)["tail"].to_pylist()
        examples.append(
            {
                "head": head,
                "relation": relation,
                "tail": tail,
                "answers": [
                    {"name": row["tail"], "score": row["score"], "known": row["tail"] not in new}
                    for row in answers.to_pylist()
                ],
            }
        )
    return examples
