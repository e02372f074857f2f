import networkx as nx
import numpy as np
import pytest

from dist_rte.hierarchy import CycleError, Hierarchy
from tests.fixtures.hierarchies import hierarchy_of


def random_dag(seed, entities=40, edges=70):
    random = np.random.default_rng(seed)
    ends = np.sort(random.integers(entities, size=(edges, 2)), axis=1)
    graph = nx.DiGraph(random.permutation(entities)[ends[ends[:, 0] < ends[:, 1]]].tolist())
    graph.add_nodes_from(range(entities))
    return graph


@pytest.mark.parametrize("seed", range(10))
def test_direct_edges_depths_and_ancestors_agree_with_networkx(seed):
    graph = random_dag(seed)
    hierarchy, direct = hierarchy_of(graph), nx.transitive_reduction(graph)
    starts, ancestors = hierarchy.closure_of(np.arange(len(graph)))

    assert sorted(zip(*hierarchy.edges(), strict=True)) == sorted(direct.edges)
    assert hierarchy.pairs == len(nx.transitive_closure_dag(graph).edges)
    for entity in graph:
        above = nx.descendants(graph, entity)
        assert sorted(ancestors[starts[entity] : starts[entity + 1]]) == sorted(above)
        assert hierarchy.descendant_counts()[entity] == len(nx.ancestors(graph, entity))
        assert sorted(hierarchy.with_ancestors([entity, entity])) == sorted({entity, *above})
        assert sorted(hierarchy.children_of(entity)) == sorted(direct.predecessors(entity))
        assert hierarchy.depths[entity] == nx.dag_longest_path_length(graph.subgraph({entity, *above}))
        assert np.all(np.diff(hierarchy.depths[hierarchy.parents_of(entity)]) <= 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_closure_with_repeats_gives_the_same_hierarchy_as_its_direct_edges(seed):
    graph = random_dag(seed)
    twice = 2 * list(nx.transitive_closure_dag(graph).edges)
    closed, direct = Hierarchy.from_edges(len(graph), *np.array(twice).T), hierarchy_of(graph)

    assert all(map(np.array_equal, closed, direct))


@pytest.mark.parametrize("seed", range(5))
def test_a_cycle_is_reported_in_order(seed):
    graph = random_dag(seed)
    path = nx.dag_longest_path(graph)
    graph.add_edge(path[-1], path[1])

    with pytest.raises(CycleError) as raised:
        hierarchy_of(graph)

    cycle = raised.value.entities
    assert nx.is_path(graph, [*cycle, cycle[0]])
    assert len(set(cycle)) == len(cycle) > 1
