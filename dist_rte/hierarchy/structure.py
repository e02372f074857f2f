"""A hierarchy as lists of direct parents and children, and the walk over an entity's ancestors.

The *closure* is every pair of an entity and one of its ancestors. It can be many times larger than the direct
edges, so it is walked when it is needed and never stored.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.jit import inlined, kernel

# In `_find_depths`, the depths of entities that the search has not reached, and of those on its path.
_UNSEEN, _ON_PATH = -2, -1


class CycleError(ValueError):
    """The edges have a cycle. Each of `entities` is a child of the next, and the last is one of the first."""

    def __init__(self, entities: list[int]) -> None:
        super().__init__(entities)
        self.entities = entities


class Hierarchy(NamedTuple):
    """A directed acyclic graph of entity ids, without the edges that others imply. Kernels can take it."""

    parent_starts: np.ndarray  # entity e has the parents `parents[parent_starts[e] : parent_starts[e + 1]]`
    parents: np.ndarray  # each entity's deepest parent comes first
    child_starts: np.ndarray
    children: np.ndarray
    depths: np.ndarray  # the number of edges on the longest path from a root
    ancestor_counts: np.ndarray

    @classmethod
    def from_edges(cls, entities: int, children: np.ndarray, parents: np.ndarray) -> "Hierarchy":
        """Return the hierarchy in which `children[i]` lies under `parents[i]`, or raise a CycleError.

        Edges may repeat, and may be implied by others, as in a closure.
        """
        return cls.from_parent_lists(*_grouped(entities, children, parents))

    @classmethod
    def from_parent_lists(cls, starts: np.ndarray, listed: np.ndarray) -> "Hierarchy":
        """Return the hierarchy in which e lies under each of `listed[starts[e] : starts[e + 1]]`.

        `starts` is int64, and `listed` is int32 and is overwritten. A cycle raises a CycleError.
        """
        entities = len(starts) - 1
        depths, path = np.full(entities, _UNSEEN, np.int32), np.empty(entities, np.int32)
        first, stop = _find_depths(starts, listed, depths, path, starts[:-1].copy())
        if stop:
            raise CycleError(path[first:stop].tolist())

        stops, ancestor_counts = np.empty(entities, np.int64), np.empty(entities, np.int32)
        top_down = np.argsort(depths, kind="stable")
        _keep_direct(starts, listed, depths, top_down, stops, ancestor_counts, Walk.over(entities))
        direct_counts = stops - starts[:-1]
        parent_starts = np.concatenate([[0], direct_counts.cumsum()])
        below = np.repeat(np.arange(entities, dtype=np.int32), direct_counts)
        parents = listed[np.arange(len(below)) + (starts - parent_starts)[below]]
        return cls(parent_starts, parents, *_grouped(entities, parents, below), depths, ancestor_counts)

    @property
    def entities(self) -> int:
        return len(self.depths)

    @property
    def pairs(self) -> int:
        """The size of the closure."""
        return int(self.ancestor_counts.sum(dtype=np.int64))

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the child and the parent of each direct edge."""
        return np.repeat(np.arange(self.entities, dtype=np.int32), np.diff(self.parent_starts)), self.parents

    def parents_of(self, entity: int) -> np.ndarray:
        return self.parents[self.parent_starts[entity] : self.parent_starts[entity + 1]]

    def children_of(self, entity: int) -> np.ndarray:
        return self.children[self.child_starts[entity] : self.child_starts[entity + 1]]

    def closure_of(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (starts, ancestors), where `entities[i]` has `ancestors[starts[i] : starts[i + 1]]`."""
        starts = np.concatenate([[0], self.ancestor_counts[entities].cumsum(dtype=np.int64)])
        ancestors = np.empty(starts[-1], np.int32)
        _list_ancestors(self, np.asarray(entities, np.int32), starts, ancestors, Walk.over(self.entities))
        return starts, ancestors

    def with_ancestors(self, entities: np.ndarray) -> np.ndarray:
        """Return these entities and all their ancestors, once each, in no particular order."""
        walk = Walk.over(self.entities)
        return walk.found[: _find_all(self, np.asarray(entities, np.int32), walk)]

    def descendant_counts(self) -> np.ndarray:
        """Return how many descendants each entity has. This walks the whole closure."""
        counts = np.zeros(self.entities, np.int32)
        _count_descendants(self, counts, Walk.over(self.entities))
        return counts


class Walk(NamedTuple):
    """One thread's scratch space for walking over ancestors."""

    is_found: np.ndarray  # by entity; all false between walks
    found: np.ndarray  # the entities that are marked, in the order in which they were found

    @classmethod
    def over(cls, entities: int) -> "Walk":
        return cls(np.zeros(entities, np.bool_), np.empty(entities, np.int32))


@inlined
def find_ancestors(hierarchy: Hierarchy, entity: int, walk: Walk) -> int:
    """Mark an entity and its ancestors in `walk`, and return how many they are.

    `walk.found` lists the entity first, and then its ancestors, nearest first. Call `forget` afterwards.
    """
    starts = hierarchy.parent_starts
    return _find_from(starts, starts[1:], hierarchy.parents, entity, walk, 0)


@inlined
def forget(walk: Walk, count: int) -> None:
    """Remove the marks of the `count` entities that a walk has found."""
    for index in range(count):
        walk.is_found[walk.found[index]] = False


@inlined
def _find_from(
    starts: np.ndarray, stops: np.ndarray, parents: np.ndarray, entity: int, walk: Walk, count: int
) -> int:
    """Add an entity and its ancestors to the `count` that `walk` has found, and return the new count."""
    walk.is_found[entity], walk.found[count] = True, entity
    visited, count = count, count + 1
    while visited < count:
        below = walk.found[visited]
        for edge in range(starts[below], stops[below]):
            parent = parents[edge]
            if not walk.is_found[parent]:
                walk.is_found[parent], walk.found[count] = True, parent
                count += 1
        visited += 1
    return count


@kernel
def _list_ancestors(
    hierarchy: Hierarchy, entities: np.ndarray, starts: np.ndarray, out: np.ndarray, walk: Walk
) -> None:
    for index in range(len(entities)):
        count = find_ancestors(hierarchy, entities[index], walk)
        for place in range(1, count):
            out[starts[index] + place - 1] = walk.found[place]
        forget(walk, count)


@kernel
def _find_all(hierarchy: Hierarchy, entities: np.ndarray, walk: Walk) -> int:
    starts, count = hierarchy.parent_starts, 0
    for entity in entities:
        if not walk.is_found[entity]:
            count = _find_from(starts, starts[1:], hierarchy.parents, entity, walk, count)
    return count


@kernel
def _count_descendants(hierarchy: Hierarchy, counts: np.ndarray, walk: Walk) -> None:
    for entity in range(len(counts)):
        count = find_ancestors(hierarchy, entity, walk)
        for ancestor in walk.found[1:count]:
            counts[ancestor] += 1
        forget(walk, count)


@kernel
def _find_depths(
    starts: np.ndarray, parents: np.ndarray, depths: np.ndarray, path: np.ndarray, next_edges: np.ndarray
) -> tuple[int, int]:
    """Fill `depths` by a depth-first search towards the roots. Return (0, 0), or where `path` has a cycle."""
    for entity in range(len(depths)):
        if depths[entity] != _UNSEEN:
            continue
        path[0], depths[entity], length = entity, _ON_PATH, 1
        while length:
            below = path[length - 1]
            if next_edges[below] == starts[below + 1]:
                depth = 0
                for edge in range(starts[below], starts[below + 1]):
                    depth = max(depth, depths[parents[edge]] + 1)
                depths[below], length = depth, length - 1
                continue
            parent = parents[next_edges[below]]
            next_edges[below] += 1
            if depths[parent] == _ON_PATH:
                first = length - 1
                while path[first] != parent:
                    first -= 1
                return first, length
            if depths[parent] == _UNSEEN:
                path[length], depths[parent], length = parent, _ON_PATH, length + 1
    return 0, 0


@kernel
def _keep_direct(
    starts: np.ndarray,
    listed: np.ndarray,
    depths: np.ndarray,
    top_down: np.ndarray,
    stops: np.ndarray,
    ancestor_counts: np.ndarray,
    walk: Walk,
) -> None:
    """Move each entity's direct parents to `listed[starts[e] : stops[e]]`, and count its ancestors.

    The deepest of the listed entities that is not yet known to be an ancestor must be a direct parent.
    """
    for entity in top_down:
        kept, stop, count = starts[entity], starts[entity + 1], 0
        while kept < stop:
            deepest = kept
            for edge in range(kept + 1, stop):
                parent, best = listed[edge], listed[deepest]
                if (depths[parent], -parent) > (depths[best], -best):
                    deepest = edge
            listed[kept], listed[deepest] = listed[deepest], listed[kept]
            count = _find_from(starts, stops, listed, listed[kept], walk, count)
            kept += 1
            left = kept
            for edge in range(kept, stop):
                if not walk.is_found[listed[edge]]:
                    listed[left], left = listed[edge], left + 1
            stop = left
        stops[entity], ancestor_counts[entity] = kept, count
        forget(walk, count)


def _grouped(entities: int, keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `starts` and `grouped`, where the values of key k are `grouped[starts[k] : starts[k + 1]]`."""
    starts = np.concatenate([[0], np.bincount(keys, minlength=entities).cumsum()])
    return starts, np.asarray(values, np.int32)[np.argsort(keys, kind="stable")]
