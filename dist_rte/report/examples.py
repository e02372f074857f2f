"""A few queries with the model's answers, for a report."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dist_rte.data.prepared import PreparedGraph
from dist_rte.inference.trained import TrainedModel
from dist_rte.scoring.arrays import role_of
from dist_rte.scoring.known import KnownTriples
from dist_rte.triples import HEAD, TAIL, as_records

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


def example_parents(
    trained: TrainedModel, edges: np.ndarray, count: int, *, are_held_out: bool
) -> list[dict[str, Any]]:
    """Return up to `count` of a hierarchy's `edges`, [n, 3], with the likeliest parents of each one's child.

    They have the form of `example_predictions`, and an answer is known if the data has it as an ancestor. For
    held-out edges the trained ancestors are left out, since they would fill every place.
    """
    graph = trained.graph
    drawn = edges[np.random.default_rng(0).choice(len(edges), min(len(edges), count), replace=False)]
    starts, ancestors = graph.hierarchy().closure_of(drawn[:, HEAD.column])
    names = graph.entity_names(ancestors).to_pylist()
    left_out = [set(names[start:stop] if are_held_out else ()) for start, stop in pairwise(starts)]
    examples = [edge | {"answers": []} for edge in graph.by_name(drawn).to_pylist()]
    found = trained.parents([example["head"] for example in examples], top=_TOP + max(map(len, left_out)))
    for row in found.to_pylist():
        answers = examples[row["query"]]["answers"]
        if len(answers) < _TOP and row["name"] not in left_out[row["query"]]:
            is_known = row["known"] in ("parent", "ancestor")
            answers.append({"name": row["name"], "score": row["score"], "known": is_known})
    return examples


def entities_in(examples: list[dict[str, Any]], graph: PreparedGraph) -> np.ndarray:
    """Return the ids of the entities that some examples name, which a picture must show."""
    names = [
        name
        for example in examples
        for name in (example["head"], example["tail"], *(answer["name"] for answer in example["answers"]))
    ]
    return graph.entity_ids(pa.array(names, pa.string()))
