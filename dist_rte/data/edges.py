"""Read a graph's triples as the edges of a hierarchy, and reduce those to the direct ones.

An array of edges is int32 [n, 2], with the child first and then the parent.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dist_rte.data.is_a import DOWN, UNUSED
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import train_pieces
from dist_rte.hierarchy import Hierarchy
from dist_rte.triples import ENTITY_COLUMNS, RELATION_COLUMN

NO_EDGES = np.empty((0, 2), np.int32)

_EDGES_AT_ONCE = 2**22
_NAMES_AT_ONCE = 2**20
_MOST_ROOTS_PER_LEAF = 3
_SAMPLED_CHILDREN = 32


@dataclass
class LeftOut:
    """Counts of the rows of "is a" that are no edges."""

    self_pairs: int = 0
    blank_nodes: int = 0


class EdgeReader:
    """Turns the triples of a prepared graph into edges, given the direction of each of its relations."""

    def __init__(self, graph: PreparedGraph, directions: np.ndarray) -> None:
        self.graph, self.directions = graph, directions
        self._is_blank = np.empty(graph.entities, bool)
        for first in range(0, graph.entities, _NAMES_AT_ONCE):
            ids = np.arange(first, min(first + _NAMES_AT_ONCE, graph.entities))
            self._is_blank[ids] = pc.starts_with(graph.entity_names(ids), "_:")

    def edges_of(self, triples: np.ndarray, left_out: LeftOut | None = None) -> np.ndarray:
        """Return the edges among `triples`, without self-pairs and RDF's blank nodes, which are counted."""
        directions = self.directions[triples[:, RELATION_COLUMN]]
        ends = triples[:, ENTITY_COLUMNS]
        edges = np.where((directions == DOWN)[:, None], ends[:, ::-1], ends).compress(directions != UNUSED, 0)
        children, parents = edges.T
        has_blank = self._is_blank[children] | self._is_blank[parents]
        is_self_pair = (children == parents) & ~has_blank
        if left_out:
            left_out.blank_nodes += int(has_blank.sum())
            left_out.self_pairs += int(is_self_pair.sum())
        return edges.compress(~(has_blank | is_self_pair), 0)

    def pieces(self, with_held_out: bool, left_out: LeftOut | None = None) -> Iterator[np.ndarray]:
        """Yield the edges of train in pieces, and then `with_held_out` the true ones of valid and test."""
        for triples in train_pieces(self.graph):
            yield self.edges_of(triples, left_out)
        if with_held_out:
            yield self.edges_of(self.graph.true_outside_train(), left_out)


class Outline(NamedTuple):
    """What one pass over some edges tells. All but `edges` is the same for a closure and its direct edges."""

    edges: int
    has_parent: np.ndarray  # by entity
    has_child: np.ndarray

    @classmethod
    def of(cls, entities: int, pieces: Iterable[np.ndarray]) -> "Outline":
        edges, (has_parent, has_child) = 0, np.zeros((2, entities), bool)
        for piece in pieces:
            edges += len(piece)
            has_parent[piece[:, 0]] = has_child[piece[:, 1]] = True
        return cls(edges, has_parent, has_child)

    @property
    def is_member(self) -> np.ndarray:
        """Whether each entity has an edge."""
        return self.has_parent | self.has_child

    @property
    def members(self) -> int:
        return int(np.count_nonzero(self.is_member))

    @property
    def roots(self) -> int:
        return int(np.count_nonzero(self.has_child & ~self.has_parent))

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.has_parent & ~self.has_child))

    @property
    def is_upside_down(self) -> bool:
        """Whether there are so many more roots than leaves that children and parents must be swapped."""
        return self.roots > _MOST_ROOTS_PER_LEAF * max(1, self.leaves)


class TooLargeError(ValueError):
    """A hierarchy is past a limit, which the message states."""


def edge_array(hierarchy: Hierarchy) -> np.ndarray:
    """Return the direct edges of a hierarchy as one array."""
    return np.stack(hierarchy.edges(), axis=1)


def reduced(entities: int, pieces: Iterable[np.ndarray], most_edges: int, most_pairs: int) -> Hierarchy:
    """Return the hierarchy of the edges in `pieces`, or raise a CycleError or a TooLargeError.

    A closure is never held whole. An edge that some others imply stays implied, so the edges read so far are
    reduced whenever they have piled up.
    """

    def reduce(parts: list[np.ndarray]) -> Hierarchy:
        children, parents = np.concatenate(parts).T
        starts = np.concatenate([[0], np.bincount(children, minlength=entities).cumsum()])
        parents = parents[np.argsort(children, kind="stable")]
        if _seems_to_have_more_pairs(starts, parents, most_pairs):
            raise TooLargeError(f"about {most_pairs:,} pairs of an entity and an ancestor")
        hierarchy = Hierarchy.from_parent_lists(starts, parents)
        if len(hierarchy.parents) > most_edges:
            raise TooLargeError(f"{most_edges:,} direct edges")
        return hierarchy

    parts = [NO_EDGES]
    for piece in pieces:
        if sum(map(len, parts[1:])) >= max(_EDGES_AT_ONCE, len(parts[0])):
            parts = [edge_array(reduce(parts))]
        parts.append(piece)
    return reduce(parts)


def _seems_to_have_more_pairs(starts: np.ndarray, parents: np.ndarray, most: int) -> bool:
    """Return whether the ancestors of a sample of entities put the size of the closure above `most`.

    Entity e has the parents `parents[starts[e] : starts[e + 1]]`. Counting all pairs could take hours.
    """
    children = np.flatnonzero(np.diff(starts))
    if len(children) * len(starts) <= most:
        return False
    budget = most * _SAMPLED_CHILDREN // len(children)
    for child in np.random.default_rng(0).choice(children, _SAMPLED_CHILDREN).tolist():
        found, unvisited = {child}, [child]
        while unvisited and len(found) <= budget:
            below = unvisited.pop()
            new = set(parents[starts[below] : starts[below + 1]].tolist()) - found
            found |= new
            unvisited += new
        budget -= len(found)
    return budget < 0


def pair_keys(children: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return one int64 for each pair of ids, in the order of children and then of parents."""
    return children.astype(np.int64) << 32 | parents


def are_implied(hierarchy: Hierarchy, edges: np.ndarray) -> np.ndarray:
    """Return whether the parent of each edge is an ancestor of its child in `hierarchy`."""
    children = np.unique(edges[:, 0])
    starts, ancestors = hierarchy.closure_of(children)
    return np.isin(pair_keys(*edges.T), pair_keys(np.repeat(children, np.diff(starts)), ancestors))
