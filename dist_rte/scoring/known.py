"""The index of known triples: those that a graph holds to be true, in any split.

Filtered ranks and `predict` use it to leave out known answers, and type constraints to find which entities
occur with a relation. Nothing is built in advance: each question is one pass over the buckets of train that
can hold an answer, so memory follows the size of the result.

A *role* is one side of one relation (see `role_of`). A query asks for the entities that fill a role, given
its *anchor*, the entity on the other side.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dist_rte.data.edges import edge_array
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.errors import InputError
from dist_rte.hierarchy import CycleError, Hierarchy
from dist_rte.parameter_server.group import SoloGroup, WorkerGroup
from dist_rte.scoring.arrays import role_of, sorted_unique, split_roles
from dist_rte.triples import ENTITY_COLUMNS, HEAD, TAIL, Side, as_records
from partitioning.grid import cut, span_sizes

_TRIPLES_AT_ONCE = 1 << 20
_LOW_HALF = 0xFFFFFFFF


class IdSets(NamedTuple):
    """A set of entity ids or relation ids for each of some queries. Equal queries may share one set."""

    set_of: np.ndarray  # for each query, the number of its set
    members: np.ndarray  # ascending: `number of the set << 32 | id` for each member of each set

    @classmethod
    def empty(cls, queries: int) -> "IdSets":
        """Return an empty set for each of this many queries."""
        return cls(np.arange(queries), np.empty(0, np.int64))

    @classmethod
    def matching(cls, query_keys: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> "IdSets":
        """Return, for each query, the set of those `ids` whose entry in `keys` equals the query's key."""
        asked, set_of = np.unique(query_keys, return_inverse=True)
        is_asked = np.isin(keys, asked)
        return cls(set_of, sorted_unique(_packed(np.searchsorted(asked, keys[is_asked]), ids[is_asked])))

    @property
    def ids(self) -> np.ndarray:
        """The ids of all sets in one array, set after set, and ascending within each set."""
        return self.members & _LOW_HALF

    @property
    def bounds(self) -> np.ndarray:
        """[queries, 2]: the start and the stop of each query's set in the array `ids`."""
        return np.searchsorted(self.members, (self.set_of[:, None] + [0, 1]) << 32)

    def adding(self, queries: np.ndarray, ids: np.ndarray) -> "IdSets":
        """Return a copy in which the set of query `queries[i]` also holds `ids[i]`."""
        added = _packed(self.set_of[queries], ids)
        return self._replace(members=sorted_unique(np.concatenate([self.members, added])))

    def contain(self, ids: np.ndarray) -> np.ndarray:
        """Return whether each of `ids`, [..., queries], is in the set of the query of its column."""
        return np.isin(_packed(self.set_of, ids), self.members)

    def within(self, queries: np.ndarray, span: range) -> tuple[np.ndarray, np.ndarray]:
        """Return the members of some queries' sets that lie in `span`, as (indices into `queries`, ids)."""
        bases = self.set_of[queries] << 32
        starts, stops = (np.searchsorted(self.members, bases | end) for end in (span.start, span.stop))
        rows = np.repeat(np.arange(len(queries)), stops - starts)
        indices = np.arange(len(rows)) + (stops - np.cumsum(stops - starts))[rows]
        return rows, self.members[indices] & _LOW_HALF


class KnownTriples:
    """Answers questions about the true triples of all of a graph's splits, and those in `also_known`.

    With a `group` of several workers, all must make the same calls. Each reads a share of the triples, and
    `answers` and `domains` give each worker only the entities that it owns. Without one, they give all.
    """

    def __init__(
        self, graph: PreparedGraph, group: WorkerGroup | None = None, also_known: Sequence[np.ndarray] = ()
    ) -> None:
        self.graph, self.group = graph, group or SoloGroup()
        # Not cached_property: in Python 3.11 all instances share its lock, on which workers would deadlock.
        self._grid = cache(lambda: grid_of(graph))
        self._outside_train = cache(lambda: [graph.true_outside_train(), *also_known])
        self._domains: dict[int, np.ndarray] = {}
        self._has_self_loops: np.ndarray | None = None

    def answers(self, roles: np.ndarray, anchors: np.ndarray) -> IdSets:
        """Return, for each query, the entities that fill its role in a known triple with its anchor."""
        asked, set_of = np.unique(_packed(roles, anchors), return_inverse=True)
        _, sides = split_roles(roles)
        is_anchor = np.zeros(self.graph.entities, bool)
        is_anchor[anchors] = True

        def find(triples: np.ndarray, side: Side) -> tuple[np.ndarray, np.ndarray]:
            triples = triples[is_anchor[triples[side.other.field]]]
            keys = _packed(role_of(triples["relation"], side), triples[side.other.field])
            sets = np.searchsorted(asked, keys).clip(max=len(asked) - 1)
            is_asked = asked[sets] == keys
            return sets[is_asked], triples[side.field][is_asked]

        spans = self._spans_with(heads=anchors[sides == TAIL], tails=anchors[sides == HEAD])
        return IdSets(set_of, self._collect(find, spans, sides))

    def domains(self, roles: np.ndarray) -> Mapping[int, np.ndarray]:
        """Return, by role, the ascending ids of the entities that fill it in some known triple.

        The result is remembered, and one pass over all triples serves all roles that were not asked before.
        """
        if len(new := np.setdiff1d(roles, list(self._domains))):
            relations, sides = split_roles(new)
            is_new = np.zeros((len(Side), self.graph.relations), bool)
            is_new[sides, relations] = True

            def find(triples: np.ndarray, side: Side) -> tuple[np.ndarray, np.ndarray]:
                is_wanted = is_new[side][triples["relation"]]
                return role_of(triples["relation"][is_wanted], side), triples[side.field][is_wanted]

            pairs = self._collect(find, np.array([[0, self.graph.triples]]), sides)
            borders = pairs.searchsorted(new[1:] << 32)
            pairs &= _LOW_HALF
            self._domains |= dict(zip(new.tolist(), np.split(pairs, borders), strict=True))
        return {role: self._domains[role] for role in np.unique(roles).tolist()}

    def triples_with(self, entities: np.ndarray, side: Side) -> np.ndarray:
        """Return the known `TRIPLE` records that have one of `entities` on `side`, on every worker."""
        is_asked = np.zeros(self.graph.entities, bool)
        is_asked[entities] = True
        none = entities[:0]
        spans = self._spans_with(entities, none) if side == HEAD else self._spans_with(none, entities)
        pieces = self._read(spans, SoloGroup())
        return np.concatenate([triples[is_asked[triples[side.field]]] for triples in pieces])

    def has_self_loops(self) -> np.ndarray:
        """Return, for each relation, whether some known triple of it has the same head and tail."""
        if self._has_self_loops is None:
            found, summary = np.zeros(self.graph.relations, bool), self.graph.manifest.summary
            # Only a bucket whose heads and tails lie in the same partition can hold a self-loop.
            partitions = 0 if summary and not summary.self_loops else self.graph.partitions
            spans = [self._grid().spans(partition, partition) for partition in np.arange(partitions)[:, None]]
            for triples in self._read(np.concatenate([np.empty((0, 2), np.int64), *spans]), SoloGroup()):
                found[triples["relation"][triples["head"] == triples["tail"]]] = True
            self._has_self_loops = found
        return self._has_self_loops

    def _collect(
        self,
        find: Callable[[np.ndarray, Side], tuple[np.ndarray, np.ndarray]],
        spans: np.ndarray,
        sides: np.ndarray,
    ) -> np.ndarray:
        """Return the distinct pairs that `find` gives on any worker, and whose entity this worker owns.

        `find` takes `TRIPLE` records and each side that occurs in `sides`, and returns keys below 2³¹, each
        with an entity. It sees the triples outside train, and these `spans` of train. The result is
        ascending, with each pair as `key << 32 | entity`.
        """
        found, asked_sides = [np.empty(0, np.int64)], [side for side in Side if side in sides]
        for triples in self._read(spans, self.group):
            found += [sorted_unique(_packed(*find(triples, side))) for side in asked_sides]
        if self.group.size == 1:
            return sorted_unique(np.concatenate(found))
        by_entity = sorted_unique(_swapped(np.concatenate(found)))
        counts = np.diff(np.searchsorted(by_entity, self._grid().owned_rows(self.group.size) << 32))
        owned, _ = self.group.all_to_all(by_entity, counts.tolist())
        return sorted_unique(_swapped(owned))

    def _spans_with(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Return [spans, 2] (start, stop) of the rows of train that may have one of these heads or tails."""
        everything, grid = np.arange(self.graph.partitions), self._grid()
        of_heads, of_tails = (np.unique(ids // self.graph.partition_size) for ids in (heads, tails))
        if len(everything) in (len(of_heads), len(of_tails)):
            return np.array([[0, self.graph.triples]])
        spans = np.concatenate(
            [grid.spans(of_heads, everything), grid.spans(np.setdiff1d(everything, of_heads), of_tails)]
        )
        return np.sort(spans, axis=0)  # they do not overlap, so each start stays with its stop

    def _read(self, spans: np.ndarray, group: WorkerGroup) -> Iterator[np.ndarray]:
        """Yield this worker's share of the triples outside train and of `spans` of train, as records.

        Train comes in pieces of bounded size.
        """
        yield from (as_records(triples[group.rank :: group.size]) for triples in self._outside_train())
        if triples := span_sizes(spans).sum():
            each = 1 + triples // (_TRIPLES_AT_ONCE * group.size)
            for piece in cut(spans, np.ones(each * group.size))[each * group.rank : each * (group.rank + 1)]:
                yield as_records(self.graph.read_train(piece))


def hierarchy_with(graph: PreparedGraph, *triples: np.ndarray) -> Hierarchy:
    """Return a graph's trained hierarchy with further edges, [n, 3]. A cycle raises an InputError."""
    trained, added = graph.hierarchy(), np.concatenate(triples)
    if not len(added):
        return trained
    edges = np.concatenate([edge_array(trained), added[:, ENTITY_COLUMNS]])
    try:
        return Hierarchy.from_edges(trained.entities, *edges.T)
    except CycleError as cycle:
        name = graph.entity_names(np.array(cycle.entities[:1]))[0].as_py()
        raise InputError(f"with the run's own edges, those given make {name!r} its own ancestor") from None


def _packed(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return pairs of numbers below 2³¹ as single int64 values, which sort by `high` and then by `low`."""
    return high.astype(np.int64, copy=False) << 32 | low


def _swapped(pairs: np.ndarray) -> np.ndarray:
    """Return int64 values with their upper and lower 32 bits exchanged."""
    return (pairs & _LOW_HALF) << 32 | pairs >> 32
