"""What a run's figures were measured on, as digests that are equal only where the figures are comparable.

A filtered rank depends on the held-out triples, on the candidate entities, and on the known triples that
are filtered out. All are compared by name, since ids and row order differ between prepared graphs.
"""

import hashlib
from copy import copy
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph, true_triples
from dist_rte.data.structure import train_pieces
from dist_rte.data.triple_keys import keys_of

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
            self._bases[graph.fingerprint, split] = _basis_of(
                copy(graph), split
            )  # a copy, so that what it reads is freed
        return self._bases[graph.fingerprint, split]

    def common_order(self, graph: PreparedGraph, split: Split) -> np.ndarray | None:
        """Return a permutation of the split's rows that makes all graphs with its triples sample alike.

        It is None if they all store these triples in the same order already.
        """
        own, bases = self.basis(graph, split), [self.basis(each, split) for each in self._graphs]
        if all(basis.order == own.order for basis in bases if basis.triples == own.triples):
            return None
        return np.argsort(keys_of(copy(graph), graph.held_out(split).triples))


def _basis_of(graph: PreparedGraph, split: Split) -> Basis:
    held_out = graph.held_out(split)
    keys = keys_of(graph, held_out.triples)
    is_true = np.ones(len(keys), bool) if held_out.labels is None else held_out.labels
    return Basis(
        triples=split + _digest(np.sort(keys[is_true])) + _digest(np.sort(keys[~is_true])),
        candidates=_digest(graph.entity_hashes),
        filter=_digest(_known_answers(graph, true_triples(held_out))),
        order=_digest(keys[is_true]),
    )


def _known_answers(graph: PreparedGraph, asked: np.ndarray) -> np.ndarray:
    """Return the sorted keys of the graph's triples that answer a query of the `asked` triples."""

    def queries(triples: np.ndarray, column: int) -> np.ndarray:
        return triples[:, column].astype(np.int64) * graph.relations + triples[:, 1]

    answers = []
    for triples in chain(train_pieces(graph), [graph.true_outside_train()]):
        by_head, by_tail = (np.isin(queries(triples, column), queries(asked, column)) for column in (0, 2))
        answers.append(keys_of(graph, triples[by_head | by_tail]))
    return np.unique(np.concatenate(answers))


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
