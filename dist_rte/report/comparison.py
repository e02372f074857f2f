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
from dist_rte.triples import Side, as_records

Split = Literal["valid", "test"]


class SplitDigests(NamedTuple):
    """Digests of everything that the metrics on one split of one graph depend on, besides the model."""

    triples: str  # of the split's triples with their labels, in any order
    candidates: str  # of the names of all entities
    filter: str  # of the known triples that answer one of the split's queries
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


class GraphComparison:
    """Tells which of some graphs give comparable metrics. If all are one graph, it reads nothing."""

    def __init__(self, graphs: list[PreparedGraph]) -> None:
        self._is_one_graph = len({graph.fingerprint for graph in graphs}) <= 1
        self._graphs = graphs
        self._bases: dict[tuple[str, Split], SplitDigests] = {}

    def basis(self, graph: PreparedGraph, split: Split) -> SplitDigests:
        """Return the digests of a graph's split, to compare with those of the other graphs."""
        if self._is_one_graph:
            return SplitDigests(split, "", "", "")
        if (graph.fingerprint, split) not in self._bases:
            # A copy of the graph, so that what it reads and caches is freed afterwards.
            self._bases[graph.fingerprint, split] = _basis_of(copy(graph), split)
        return self._bases[graph.fingerprint, split]

    def common_order(self, graph: PreparedGraph, split: Split) -> np.ndarray | None:
        """Return a permutation of the split's rows that makes all graphs with its triples sample alike.

        It is None if they all store these triples in the same order already.
        """
        own, bases = self.basis(graph, split), [self.basis(each, split) for each in self._graphs]
        if all(basis.order == own.order for basis in bases if basis.triples == own.triples):
            return None
        return np.argsort(keys_of(copy(graph), graph.held_out(split).triples))


def hierarchy_basis(graph: PreparedGraph, split: Split | None = None) -> dict[str, str]:
    """Return digests of all that a hierarchy's figures on a split, or else of reconstruction, depend on.

    Graphs with the same names give them the same ids, so equal samples of their entities are equal in name.
    """
    hierarchy = graph.hierarchy()
    basis = {"hierarchy": "".join(map(_digest, (graph.entity_hashes, *hierarchy.edges())))}
    if split is None:
        return basis
    # Each split's ranks leave out the ancestors that the other implies.
    asked, known = true_triples(graph.held_out(split)), graph.true_outside_train()
    triples, filtered = (_digest(np.sort(keys_of(graph, edges))) for edges in (asked, known))
    return basis | {"triples": split + triples, "filter": filtered}


def _basis_of(graph: PreparedGraph, split: Split) -> SplitDigests:
    """Return the digests of a split, which takes a pass over the whole graph."""
    held_out = graph.held_out(split)
    keys = keys_of(graph, held_out.triples)
    is_true = np.ones(len(keys), bool) if held_out.labels is None else held_out.labels
    return SplitDigests(
        triples=split + _digest(np.sort(keys[is_true])) + _digest(np.sort(keys[~is_true])),
        candidates=_digest(graph.entity_hashes),
        filter=_digest(_known_answers(graph, true_triples(held_out))),
        order=_digest(keys[is_true]),
    )


def _known_answers(graph: PreparedGraph, asked: np.ndarray) -> np.ndarray:
    """Return the sorted keys of the graph's triples that answer a query of the `asked` triples."""

    def queries(triples: np.ndarray, side: Side) -> np.ndarray:
        records = as_records(triples)
        return records[side.field].astype(np.int64) * graph.relations + records["relation"]

    answers = []
    for triples in chain(train_pieces(graph), [graph.true_outside_train()]):
        by_head, by_tail = (np.isin(queries(triples, side), queries(asked, side)) for side in Side)
        answers.append(keys_of(graph, triples[by_head | by_tail]))
    return np.unique(np.concatenate(answers))


def _digest(hashes: np.ndarray) -> str:
    """Return a short hexadecimal digest of an array's bytes."""
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
