"""Hierarchies as networkx graphs whose edges go from child to parent, and prepared ones to compare."""

import random

import networkx as nx

from dist_rte.settings.data import HierarchySettings
from tests.data.graphs import prepared, split_of

ANIMALS = [
    *[("dog", "canine"), ("wolf", "canine"), ("fox", "canine"), ("cat", "feline"), ("lion", "feline")],
    *[("lynx", "feline"), ("canine", "mammal"), ("feline", "mammal"), ("whale", "mammal")],
    ("mammal", "animal"),
]


def random_dag(entities, most_parents=2, roots=1, seed=0):
    """Some of its edges are implied by others."""
    pick = random.Random(seed)
    return nx.DiGraph(
        (f"n{child}", f"n{pick.randrange(child)}")
        for child in range(roots, entities)
        for _ in range(pick.randint(1, most_parents))
    )


def with_relation(edges, relation="is_a"):
    return [(child, relation, parent) for child, parent in edges]


def prepared_hierarchy(source, out, is_a=None, parent_side=None, **options):
    return prepared(source, out, hierarchy=HierarchySettings(is_a=is_a, parent_side=parent_side), **options)


def edges_in(graph, split="train"):
    return {(child, parent) for child, _, parent in split_of(graph, split)}


def labels_in(graph):
    ids = range(graph.entities)
    return dict(
        zip(
            graph.entity_names(ids).to_pylist(), graph.entity_attribute("label", ids).to_pylist(), strict=True
        )
    )
