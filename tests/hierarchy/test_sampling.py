import networkx as nx
import numpy as np
import pytest

from dist_rte.hierarchy.sampling import HierarchySampler
from tests.fixtures.hierarchies import edge_records, hierarchy_of, numbered_dag


def chunks_of(graph, negatives=8, seed=0):
    """Each chunk's child, ancestors and negatives."""
    hierarchy = hierarchy_of(graph)
    plan = HierarchySampler(hierarchy, negatives).plan(
        edge_records(hierarchy), None, np.random.default_rng(seed)
    )
    chunks = []
    for chunk, drawn in zip(plan.chunks, plan.negatives.reshape(-1, negatives), strict=True):
        triples = plan.triples[chunk["start"] : chunk["stop"]]
        (child,) = set(triples["head"].tolist())
        chunks.append((child, triples["tail"].tolist(), drawn.tolist()))
    return chunks


@pytest.mark.parametrize("seed", range(3))
def test_each_edge_gives_its_child_with_every_ancestor_and_no_ancestor_as_a_negative(seed):
    graph = numbered_dag(120)
    chunks = chunks_of(graph, seed=seed)

    assert sorted(child for child, _, _ in chunks) == sorted(child for child, _ in graph.edges)
    for child, ancestors, negatives in chunks:
        assert sorted(ancestors) == sorted(nx.descendants(graph, child))
        assert not set(negatives) & set(ancestors)


def test_a_seed_fixes_the_plan():
    graph = numbered_dag(60)
    assert chunks_of(graph, seed=1) == chunks_of(graph, seed=1) != chunks_of(graph, seed=2)


def test_negatives_are_relatives_far_more_often_than_by_chance():
    tree = nx.balanced_tree(4, 5, nx.DiGraph).reverse()
    pairs = [(child, other) for child, _, drawn in chunks_of(tree) for other in drawn if other != child]

    siblings = np.mean([set(tree[child]) == set(tree[other]) for child, other in pairs])

    assert siblings > 20 * 3 / len(tree)


def test_every_other_entity_can_be_a_negative_even_in_another_tree():
    forest = nx.DiGraph([(1, 0), (2, 1), (3, 1), (5, 4), (6, 5)])
    negatives = {child: set(drawn) - {child} for child, _, drawn in chunks_of(forest, negatives=500)}

    assert negatives == {child: set(forest) - {child} - nx.descendants(forest, child) for child in negatives}


def test_the_bound_on_edges_bounds_the_entities_of_a_plan():
    graph = numbered_dag(200)
    sampler = HierarchySampler(hierarchy_of(graph), 8)
    largest = max(1 + len(ancestors) + len(negatives) for _, ancestors, negatives in chunks_of(graph))

    assert sampler.most_edges(1000) == 1000 // largest
