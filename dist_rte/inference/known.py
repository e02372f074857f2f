"""What the run's data says, in any split, about the entities and relations of some queries."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.models import HEAD, TAIL
from dist_rte.scoring.arrays import distinct
from dist_rte.scoring.known import role_of
from partitioning.grid import Grid, cut, span_sizes

_TRIPLES_AT_ONCE = 1 << 20


class Known:
    def __init__(self, graph: PreparedGraph) -> None:
        self._graph = graph
        self._types: dict[int, np.ndarray] = {}

    def triples_with(self, entities: np.ndarray, side: int) -> np.ndarray:
        """Those with one of these entities on `side`. Only some rows or columns of buckets can hold any."""
        is_asked = np.zeros(self._graph.entities, bool)
        is_asked[entities] = True
        found = self._read(np.unique(entities // self._graph.partition_size), side)
        return np.concatenate([triples[is_asked[triples[:, 2 * side]]] for triples in found]).astype(np.int64)

    def types(self, roles: np.ndarray) -> dict[int, np.ndarray]:
        """The entities seen in each role, ascending. One pass over all triples serves all new roles."""
        if new := np.setdiff1d(roles, list(self._types)).tolist():
            is_new = np.zeros(2 * self._graph.relations, bool)
            is_new[new] = True
            found = []
            for triples in self._read(np.arange(self._graph.partitions), HEAD):
                for side in (HEAD, TAIL):
                    seen = triples[is_new[side::2][triples[:, 1]]]
                    found.append(distinct(role_of(seen[:, 1], side) << 32 | seen[:, 2 * side]))
            keys = distinct(np.concatenate(found))
            borders = keys.searchsorted([role << 32 for role in new[1:]])
            keys &= 0xFFFFFFFF
            self._types |= dict(zip(new, np.split(keys, borders), strict=True))
        return {role: self._types[role] for role in np.unique(roles).tolist()}

    @cached_property
    def has_self_loops(self) -> np.ndarray:
        """For each relation, whether it links some entity to itself. Only diagonal buckets can hold that."""
        found, summary = np.zeros(self._graph.relations, bool), self._graph.manifest.summary
        partitions = 0 if summary and not summary.self_loops else self._graph.partitions
        spans = [self._grid.spans(partition, partition) for partition in np.arange(partitions)[:, None]]
        for triples in self._with_held_out(np.concatenate([np.empty((0, 2), np.int64), *spans])):
            found[triples[triples[:, 0] == triples[:, 2], 1]] = True
        return found

    def _read(self, partitions: np.ndarray, side: int) -> Iterator[np.ndarray]:
        everything = np.arange(self._graph.partitions)
        spans = self._grid.spans(*((partitions, everything) if side == HEAD else (everything, partitions)))
        return self._with_held_out(spans)

    def _with_held_out(self, spans: np.ndarray) -> Iterator[np.ndarray]:
        """The true triples of valid and test, and then these spans of train in pieces of bounded size."""
        yield self._held_out
        if len(spans):
            shares = np.ones(1 + span_sizes(spans).sum() // _TRIPLES_AT_ONCE)
            yield from map(self._graph.read_train, cut(spans, shares))

    @cached_property
    def _grid(self) -> Grid:
        return grid_of(self._graph)

    @cached_property
    def _held_out(self) -> np.ndarray:
        return self._graph.true_outside_train()
