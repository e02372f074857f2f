"""The quality and cost of `--task hierarchy` with its defaults, beside flat space and gensim.

    python -m benchmarks.hierarchies FOLDER_OF_GRAPHS [--tables reconstruction]

Times and memory are those of the whole command, with kernels that are already compiled.
"""

import json
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cyclopts
import numpy as np

import dist_rte
from benchmarks.common import Cost, cost_of_command, print_table
from benchmarks.peers import train_gensim
from dist_rte.hierarchy import Hierarchy

FILES = {
    "WordNet mammals": "wordnet-mammals/direct.tsv.gz",
    "WordNet nouns": "wordnet-nouns/direct.tsv.gz",
    "HPO": "hpo/hp.obo.gz",
    "GO": "go/direct.tsv.gz",
    "NCBI taxonomy": "ncbi-taxonomy/direct.tsv.gz",
}
RECONSTRUCTED = [
    *(("WordNet mammals", dim) for dim in (2, 5)),
    *(("WordNet nouns", dim) for dim in (5, 10)),
    *((graph, 10) for graph in ("HPO", "GO", "NCBI taxonomy")),
]
_GENSIM_EPOCHS = 50  # as in its documentation


class Outcome(NamedTuple):
    """A finished command's test figures and cost, and the hierarchy that it trained."""

    test: dict[str, Any]
    cost: Cost
    hierarchy: Hierarchy


def trained(file: Path, *flags: object) -> Outcome:
    with tempfile.TemporaryDirectory() as out:
        cost = cost_of_command("train", "--task", "hierarchy", "--data", file, "--out", out, *flags)
        test = json.loads(Path(out, "result.json").read_text())["test"]
        return Outcome(test, cost, dist_rte.load(out).hierarchy())


def ball_map(points: np.ndarray, hierarchy: Hierarchy, sample: int = 5000) -> float:
    """Return the reconstruction MAP of points in the Poincaré ball, by brute force on a sample."""
    children = np.random.default_rng(0).permutation(np.flatnonzero(hierarchy.depths))[:sample]
    starts, ancestors = hierarchy.closure_of(children)
    conformal, precisions = 1 / (1 - np.square(points).sum(1)), []
    for child, own in zip(children, np.split(ancestors, starts[1:-1]), strict=True):
        separations = np.square(points - points[child]).sum(1) * conformal  # which grow with distance
        nearer = (np.delete(separations, [child, *own]) < np.sort(separations[own])[:, None]).sum(1)
        found = np.arange(1, len(own) + 1)
        precisions.append(np.mean(found / (found + nearer)))
    return float(np.mean(precisions))


def _ranks(test: dict[str, Any]) -> list[str]:
    return [f"{test['map']:.3f}", f"{test['mean_rank']:,.2f}"]


def reconstruction_rows(folder: Path) -> Iterator[list[str]]:
    for graph, dim in RECONSTRUCTED:
        curved = trained(folder / FILES[graph], "--dim", dim)
        flat = trained(folder / FILES[graph], "--dim", dim, "--manifold", "euclidean", "--test-triples", 5000)
        cost = f"{curved.cost.seconds:.0f}", f"{curved.cost.peak_bytes / 1e9:.1f}"
        depth = f"{curved.test['depth_correlation']:.2f}"
        yield [graph, str(dim), *_ranks(curved.test), depth, *cost, *_ranks(flat.test)]


def held_out_rows(folder: Path) -> Iterator[list[str]]:
    for graph in ("WordNet nouns", "HPO", "GO"):
        curved, flat = (
            trained(
                folder / FILES[graph], "--holdout", 0.02, "--manifold", manifold, "--test-triples", 5000
            ).test
            for manifold in ("hyperbolic", "euclidean")
        )
        yield [graph, *_ranks(curved), f"{curved['hits_at_10']:.3f}", *_ranks(flat)]


def worker_rows(folder: Path) -> Iterator[list[str]]:
    for graph in ("HPO", "NCBI taxonomy"):
        yield [graph, *_ranks(trained(folder / FILES[graph], "--workers", 4).test)]


def gensim_rows(folder: Path) -> Iterator[list[str]]:
    for graph in ("WordNet mammals", "HPO"):
        hierarchy = trained(folder / FILES[graph], "--epochs", 1).hierarchy
        points, seconds = train_gensim(hierarchy, dim=10, epochs=_GENSIM_EPOCHS)
        theirs = ball_map(points, hierarchy)
        runs = ((epochs, trained(folder / FILES[graph], "--epochs", epochs)) for epochs in count(1))
        epochs, ours = next(run for run in runs if run[1].test["map"] >= theirs)
        ratio = f"{ours.cost.seconds:.1f}", f"{seconds / ours.cost.seconds:.0f}x"
        yield [graph, f"{theirs:.3f}", f"{seconds:,.0f}", str(epochs), f"{ours.test['map']:.3f}", *ratio]


_FIGURES, _FLAT = ["MAP", "mean rank"], ["flat MAP", "flat mean rank"]
TABLES = {
    "reconstruction": (
        ["hierarchy", "D", *_FIGURES, "depth correlation", "seconds", "GB", *_FLAT],
        reconstruction_rows,
    ),
    "held-out": (["hierarchy", *_FIGURES, "Hits@10", *_FLAT], held_out_rows),
    "workers": (["hierarchy, on 4 workers", *_FIGURES], worker_rows),
    "gensim": (
        ["hierarchy", "gensim's MAP", "its seconds", "our epochs", "MAP", "seconds", "sooner"],
        gensim_rows,
    ),
}


def main(folder: Path, *, tables: tuple[str, ...] = tuple(TABLES)) -> None:
    """Print the tables of docs/hierarchies.md, from a folder that has the files of `FILES`."""
    for manifold in ("hyperbolic", "euclidean"):  # This compiles the kernels.
        trained(folder / FILES["WordNet mammals"], "--manifold", manifold, "--epochs", 1)
    for name in tables:
        header, rows = TABLES[name]
        print_table(header, rows(folder))


if __name__ == "__main__":
    cyclopts.run(main)
