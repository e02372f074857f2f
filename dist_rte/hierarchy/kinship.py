"""The descendants of entities, and random pairs of entities that are or are not child and ancestor."""

from collections.abc import Callable

import numpy as np

from dist_rte.hierarchy.structure import Hierarchy


def descendant_lists(hierarchy: Hierarchy) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Return a function like `Hierarchy.closure_of`, which lists descendants in place of ancestors."""
    return hierarchy._replace(
        parent_starts=hierarchy.child_starts,
        parents=hierarchy.children,
        ancestor_counts=hierarchy.descendant_counts(),
    ).closure_of


def example_pairs(hierarchy: Hierarchy, count: int, random: np.random.Generator) -> np.ndarray:
    """Return [4, count, 2] random pairs of entities, of which the last two kinds are true only by chance.

    The kinds are an entity and one of its ancestors, the same reversed, the entity and a child of that
    ancestor, and the entity and any other.
    """
    entities = random.choice(np.flatnonzero(hierarchy.ancestor_counts), count)
    ancestors = _one_of_each(*hierarchy.closure_of(entities), np.arange(count), random)
    relatives = _one_of_each(hierarchy.child_starts, hierarchy.children, ancestors, random)
    strangers = random.integers(hierarchy.entities, size=count)
    pairs = [(entities, ancestors), (ancestors, entities), (entities, relatives), (entities, strangers)]
    return np.array(pairs).swapaxes(1, 2)


def _one_of_each(
    starts: np.ndarray, members: np.ndarray, lists: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return a random member of each of some lists, where list n is `members[starts[n] : starts[n + 1]]`."""
    return members[random.integers(starts[lists], starts[lists + 1])]
