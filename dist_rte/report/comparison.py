"""What a run's figures were measured on, as digests that are equal only where the figures are comparable.

A filtered rank depends on the held-out triples, on the candidate entities, and on the known triples that
are filtered out. All are compared by name, since ids and row order differ between prepared graphs.
"""

import hashlib
from copy import copy
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dist_rte.data.names import hash_names
from dist_rte.data.prepared import PreparedGraph
from dist_rte.evaluation.known import true_triples
from dist_rte.kernels.hashing import scramble

_ROWS_AT_ONCE = 1 << 20

Split = Literal["valid", "test"]


class Basis(NamedTuple):
    """The digests of one split of one graph."""

    triples: str  # with their labels, in any order
    candidates: str
    filter: str
    order: str  # of the true triples as they are stored, which decides what a sample of them holds

    def of_ranks(self, ranked: int, triples: int, in_stored_order: bool = True) -> dict[str, str]:
        """Return all that must be equal to compare the ranks of `ranked` of the split's true `triples`."""
        sample = (
            f"{ranked} of {self.order if in_stored_order else self.triples}" if ranked < triples else "all"
        )
        return {
            "triples": self.triples,
            "candidates": self.candidates,
            "filter": self.filter,
            "sample": sample,
        }


class Comparison:
    """Gives each of some graphs its `Basis`. If they are all the same graph, nothing needs to be read."""

    def __init__(self, graphs: list[PreparedGraph]) -> None:
        self._is_one_graph = len({graph.fingerprint for graph in graphs}) <= 1
        self._graphs = graphs
        self._bases: dict[tuple[str, Split], Basis] = {}

    def basis(self, graph: PreparedGraph, split: Split) -> Basis:
        if self._is_one_graph:
            return Basis(split, "", "", "")
        if (graph.fingerprint, split) not in self._bases:
            self._bases[graph.fingerprint, split] = _NameHashes(graph).basis(split)
        return self._bases[graph.fingerprint, split]

    def common_order(self, graph: PreparedGraph, split: Split) -> np.ndarray | None:
        """Return a permutation of the split's rows that makes all graphs with its triples sample alike.

        It is None if they all store these triples in the same order already.
        """
        own, bases = self.basis(graph, split), [self.basis(each, split) for each in self._graphs]
        if all(basis.order == own.order for basis in bases if basis.triples == own.triples):
            return None
        return np.argsort(_NameHashes(graph).of_triples(graph.held_out(split).triples))


class _NameHashes:
    def __init__(self, graph: PreparedGraph) -> None:
        self._graph = graph = copy(graph)  # so that the triples read here are freed
        self._relations = hash_names(pa.array(graph.relation_names, pa.string()))
        ids = (np.arange(start, stop) for start, stop in _spans(graph.entities))
        self._entities = np.concatenate([hash_names(graph.entity_names(some)) for some in ids])

    def basis(self, split: Split) -> Basis:
        held_out = self._graph.held_out(split)
        hashes = self.of_triples(held_out.triples)
        is_true = np.ones(len(hashes), bool) if held_out.labels is None else held_out.labels
        return Basis(
            triples=split + _digest(np.sort(scramble(hashes + is_true))),
            candidates=_digest(np.sort(self._entities)),
            filter=_digest(self._known_answers(true_triples(held_out))),
            order=_digest(hashes[is_true]),
        )

    def of_triples(self, triples: np.ndarray) -> np.ndarray:
        heads, relations, tails = triples.T
        return np.asarray(scramble(self._queries(heads, relations) + self._entities[tails]))

    def _queries(self, entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return np.asarray(scramble(scramble(self._entities[entities]) + self._relations[relations]))

    def _known_answers(self, asked: np.ndarray) -> np.ndarray:
        """Return the sorted hashes of the graph's triples that answer a query of the `asked` triples."""
        graph = self._graph
        queries = {end: self._queries(asked[:, end], asked[:, 1]) for end in (0, 2)}

        def answers_among(triples: np.ndarray) -> np.ndarray:
            found = [np.isin(self._queries(triples[:, end], triples[:, 1]), queries[end]) for end in queries]
            return self.of_triples(triples[np.logical_or(*found)])

        answers = [answers_among(graph.read_train(np.array([span]))) for span in _spans(graph.triples)]
        answers += [answers_among(true_triples(graph.held_out(split))) for split in ("valid", "test")]
        return np.unique(np.concatenate(answers))


def _spans(rows: int) -> list[tuple[int, int]]:
    return [(start, min(start + _ROWS_AT_ONCE, rows)) for start in range(0, rows, _ROWS_AT_ONCE)]


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
