"""Recognise a hierarchy in a graph that was not prepared as one.

Its relations must have no cycle and be shaped roughly like a tree: few roots, many leaves, few direct parents
for each entity, and more than one level. That rules out chains, citations and tables of ratings.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.data.edges import EdgeReader, Outline, TooLargeError, reduced
from dist_rte.data.is_a import DOWN, default_relations, directions_of
from dist_rte.data.layout import MAX_DIRECT_EDGES
from dist_rte.data.prepared import PreparedGraph
from dist_rte.hierarchy import CycleError, Hierarchy

_MOST_SHARE_OF_ROOTS = 0.2
_LEAST_SHARE_OF_LEAVES = 0.1
_MOST_PARENTS = 2.5  # direct ones, on average
_MOST_ANCESTORS = 300  # on average


class Recognised(NamedTuple):
    """A hierarchy among a graph's triples, and the settings that would train it."""

    relations: list[str]
    settings: dict[str, str]
    outline: Outline
    structure: Hierarchy  # in the graph's ids
    share: float  # of the train triples that have its relations


def recognise_hierarchy(graph: PreparedGraph, with_held_out: bool) -> Recognised | None:
    """Return the hierarchy that `--task hierarchy` or the graph's dominant relation gives, if there is one.

    It is that of train, and `with_held_out` also of valid and test.
    """
    names, sizes = graph.relation_names, graph.relation_counts.triples
    relations, settings = default_relations(names), {"task": "hierarchy"}
    if not relations:
        if 2 * sizes.max() <= graph.triples:
            return None
        relations = [names[sizes.argmax()]]
        settings["is_a"] = relations[0]
    reader = EdgeReader(graph, directions_of(names, relations))
    outline = Outline.of(graph.entities, reader.pieces(with_held_out))
    if graph.manifest.hierarchy:
        return Recognised(relations, settings, outline, graph.hierarchy(), 1.0)
    if outline.is_upside_down:
        settings["parent_side"] = "tail" if DOWN in reader.directions else "head"
        reader.directions = directions_of(names, relations, settings["parent_side"])
        outline = Outline.of(graph.entities, reader.pieces(with_held_out))
    structure = _if_like_a_tree(reader, outline, with_held_out)
    share = float(sizes[reader.directions.nonzero()].sum() / graph.triples)
    return structure and Recognised(relations, settings, outline, structure, share)


def _if_like_a_tree(reader: EdgeReader, outline: Outline, with_held_out: bool) -> Hierarchy | None:
    """Return the hierarchy of the reader's edges, or None if they do not have the shape of one."""
    members, roots, leaves = outline.members, outline.roots, outline.leaves
    has_levels = roots + leaves < members
    fans_out = roots <= _MOST_SHARE_OF_ROOTS * members and leaves >= _LEAST_SHARE_OF_LEAVES * members
    if not (has_levels and fans_out):
        return None
    # Part of a closure may reduce to more edges than the whole of it does.
    most_edges = min(int(2 * _MOST_PARENTS * members), MAX_DIRECT_EDGES)
    try:
        found = reduced(
            reader.graph.entities, reader.pieces(with_held_out), most_edges, _MOST_ANCESTORS * members
        )
    except (CycleError, TooLargeError):
        return None
    is_deep = 2 * np.count_nonzero(found.depths >= 2) >= members
    return found if is_deep and len(found.parents) <= _MOST_PARENTS * members else None
