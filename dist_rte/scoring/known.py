"""What the data says is true, gathered by the worker that owns the answer."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.models import HEAD, TAIL
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.arrays import distinct

_TRIPLES_AT_ONCE = 1 << 20


def role_of(relations: np.ndarray, side: int) -> np.ndarray:
    """A role is one side of one relation."""
    return 2 * relations.astype(np.int64) + side


class Lists(NamedTuple):
    """For each key, a sorted list of entities that this worker owns."""

    keys: np.ndarray  # ascending, with repeats
    entities: np.ndarray

    def bounds(self, keys: np.ndarray) -> np.ndarray:
        return np.stack([np.searchsorted(self.keys, keys, side) for side in ("left", "right")], -1)

    def of(self, key: int) -> np.ndarray:
        return self.entities[slice(*self.bounds(np.array(key)))]


class KnownTriples:
    """The true triples of all splits. Each worker reads a share of them, and sends on what it finds."""

    def __init__(self, graph: PreparedGraph, shard: Shard, others: Sequence[np.ndarray] = ()) -> None:
        self._graph, self._shard = graph, shard
        self._held_out = [graph.true_outside_train(), *others]

    def query_keys(self, roles: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        return roles * self._graph.entities + anchors

    def answers(self, query_keys: np.ndarray) -> Lists:
        """The known answers to these queries."""
        asked = np.unique(query_keys)
        is_anchor = np.zeros(self._graph.entities, bool)
        is_anchor[asked % self._graph.entities] = True

        def find(triples: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
            triples = triples[is_anchor[triples[:, 2 - 2 * side]]]
            keys = self.query_keys(role_of(triples[:, 1], side), triples[:, 2 - 2 * side])
            places = np.searchsorted(asked, keys).clip(max=len(asked) - 1)
            is_asked = asked[places] == keys
            return places[is_asked], triples[is_asked, 2 * side]

        places, entities = self._collect(find)
        return Lists(asked[places], entities)

    def domains(self) -> Lists:
        """The entities seen in each role."""
        return self._collect(lambda triples, side: (role_of(triples[:, 1], side), triples[:, 2 * side]))

    def _collect(self, find: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]) -> Lists:
        """`find` gives keys below 2³¹, each with an entity."""
        found = []
        for triples in self._share():
            for side in (HEAD, TAIL):
                keys, entities = find(triples, side)
                found.append(distinct(entities.astype(np.int64) << 32 | keys))
        by_entity = distinct(np.concatenate(found))
        counts = np.diff(np.searchsorted(by_entity, self._shard.sizes.owned_rows << 32))
        ours, _ = self._shard.group.all_to_all(by_entity, counts.tolist())
        by_key = distinct((ours & 0xFFFFFFFF) << 32 | ours >> 32)
        return Lists(by_key >> 32, by_key & 0xFFFFFFFF)

    def _share(self) -> Iterator[np.ndarray]:
        rank, size = self._shard.group.rank, self._shard.group.size
        yield from (triples[rank::size] for triples in self._held_out)
        first, last = self._graph.triples * rank // size, self._graph.triples * (rank + 1) // size
        for start in range(first, last, _TRIPLES_AT_ONCE):
            yield self._graph.read_train(np.array([[start, min(start + _TRIPLES_AT_ONCE, last)]]))
