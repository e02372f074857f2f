"""Which relations of a graph mean "is a", and at which end of their rows the parent stands."""

from collections.abc import Sequence

import numpy as np

from dist_rte.data.forms.relations import LABEL_RELATIONS, is_usual, points_down, short_name
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError

IS_A = "is_a"  # the one relation of a prepared hierarchy
# The direction of a relation: its tail is the parent, its head is, or it is no part of the hierarchy.
UP, DOWN, UNUSED = 1, -1, 0

_MOST_LISTED = 12


def default_relations(names: Sequence[str]) -> list[str]:
    """Return a graph's only relation besides labels, or else those with the usual names of "is a"."""
    candidates = [name for name in names if name not in LABEL_RELATIONS]
    return candidates if len(candidates) == 1 else list(filter(is_usual, candidates))


def named_relations(asked: str, names: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each entry of `--is-a`, the relation spelt so or else those with the same short name."""
    entries = [asked] if asked in names else [entry.strip() for entry in asked.split(",")]
    return {
        entry: [entry]
        if entry in names
        else [it for it in names if short_name(it) == short_name(entry) != ""]
        for entry in entries
    }


def choose_relations(graph: PreparedGraph, asked: str | None) -> list[str]:
    """Return the names of the relations that make up the hierarchy, or raise an InputError that lists all."""
    names = graph.relation_names
    if asked is None:
        if chosen := default_relations(names):
            return chosen
        cause = 'no relation has a usual name of "is a"'
    else:
        found = named_relations(asked, names)
        if all(found.values()):
            return sorted({name for matches in found.values() for name in matches})
        cause = f"the data has no relation {next(entry for entry in found if not found[entry])!r}"
    raise InputError(
        f"{cause}. Say which relations link a child and its parent with --is-a R or --is-a R,R. "
        f"The data has {listed_relations(graph, names)}"
    )


def directions_of(names: Sequence[str], chosen: Sequence[str], parent_side: str | None = None) -> np.ndarray:
    """Return the direction of each of a graph's relations: UP or DOWN if it is `chosen`, and else UNUSED.

    `parent_side` is head or tail. Without it, each relation's name decides.
    """
    directions = np.full(len(names), UNUSED, np.int8)
    for name in chosen:
        is_down = parent_side == "head" if parent_side else points_down(name)
        directions[names.index(name)] = DOWN if is_down else UP
    return directions


def listed_relations(graph: PreparedGraph, names: Sequence[str]) -> str:
    """Return the most common of the named relations for a message, each with its number of train rows."""
    sizes = dict(zip(graph.relation_names, graph.relation_counts.triples.tolist(), strict=True))
    shown = sorted(names, key=sizes.__getitem__, reverse=True)[:_MOST_LISTED]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return ", ".join(f"{name!r:.100} ({sizes[name]:,})" for name in shown) + more
