"""How well a trained hierarchy's scores tell ancestors from other pairs, and put direct parents first.

python -m benchmarks.hierarchy_answers runs/nouns runs/hpo
"""

from pathlib import Path

import cyclopts
import numpy as np
from scipy.stats import mannwhitneyu

import dist_rte
from benchmarks.common import print_table
from dist_rte.data.edges import are_implied
from dist_rte.hierarchy.kinship import example_pairs

PAIRS, QUERIES = 10_000, 1000


def measure(run: str) -> list[str]:
    # The threshold of `classify` is fitted on pairs that are drawn with seed 0.
    model, random = dist_rte.load(run), np.random.default_rng(1)
    hierarchy, names_of = model.hierarchy(), model.graph.entity_names
    true, *others = example_pairs(hierarchy, PAIRS, random)
    false = [pairs[~are_implied(hierarchy, pairs) & (pairs[:, 0] != pairs[:, 1])] for pairs in others]
    positive, *negatives = (model.classify(*map(names_of, pairs.T)).to_pydict() for pairs in (true, *false))
    areas = [
        mannwhitneyu(positive["score"], negative["score"]).statistic / (PAIRS * len(negative["score"]))
        for negative in negatives
    ]
    accuracy = (np.mean(positive["label"]) + 1 - np.mean([np.mean(it["label"]) for it in negatives])) / 2

    children = names_of(random.choice(np.flatnonzero(hierarchy.depths), QUERIES))
    found = model.parents(children, top=3).to_pydict()
    is_parent = (np.array(found["known"]) == "parent").reshape(QUERIES, 3)
    by_is_a = np.array(model.predict(head=children, top=1, known=True)["known"].to_pylist()) == "parent"
    shares = accuracy, is_parent[:, 0].mean(), is_parent.any(1).mean(), by_is_a.mean()
    return [Path(run).name, *(f"{area:.4f}" for area in areas), *(f"{share:.3f}" for share in shares)]


def main(*runs: str) -> None:
    """Print a row for each run, which must be one of `--task hierarchy` with nothing held out."""
    areas = [f"AUC against {kind}" for kind in ("reversed", "related", "random")]
    parents = ["parent first", "parent in the first 3", "parent first by is-a score"]
    print_table(["run", *areas, "balanced accuracy", *parents], map(measure, runs))


if __name__ == "__main__":
    cyclopts.run(main)
