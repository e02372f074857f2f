"""The index of known triples, against Python sets."""

import numpy as np
import pytest

from dist_rte.data.structure import grid_of
from dist_rte.scoring import known as known_module
from dist_rte.scoring.arrays import role_of
from dist_rte.scoring.known import IdSets, KnownTriples
from dist_rte.triples import HEAD, TAIL, Side
from tests.data.graphs import prepared
from tests.fixtures.graphs import on_workers, write_splits


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Random triples of three relations, of which only r2 has self-loops."""
    drawn = np.random.default_rng(0).integers([300, 3, 300], size=(3000, 3))
    rows = sorted({(f"e{h}", f"r{r}", f"e{t}") for h, r, t in drawn if h != t} | {("e7", "r2", "e7")})
    splits = {"train": rows[::2], "valid": rows[1::4], "test": rows[3::4]}
    folder = tmp_path_factory.mktemp("graph")
    graph = prepared(write_splits(folder / "data", splits), folder / "ready")
    assert graph.partitions > 3
    return graph


@pytest.fixture(scope="module")
def facts(graph):
    return np.concatenate([graph.read_train([[0, graph.triples]]), graph.true_outside_train()])


def as_lists(sets):
    return [sets.ids[start:stop].tolist() for start, stop in sets.bounds]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("queries", [1, 2, 5, 400])
def test_each_worker_gets_the_known_answers_that_it_owns(graph, facts, monkeypatch, workers, queries):
    monkeypatch.setattr(known_module, "_TRIPLES_AT_ONCE", 100)
    asked = facts[np.random.default_rng(queries).integers(len(facts), size=queries)]
    sides = [Side(index % 2) for index in range(queries)]
    anchors = np.array([row[side.other.column] for row, side in zip(asked, sides, strict=True)])
    roles = role_of(asked[:, 1], np.array(sides))
    found = on_workers(workers, lambda group: as_lists(KnownTriples(graph, group).answers(roles, anchors)))
    borders = grid_of(graph).owned_rows(workers)
    for query, (relation, anchor, side) in enumerate(zip(asked[:, 1], anchors, sides, strict=True)):
        answers = sorted(
            facts[(facts[:, 1] == relation) & (facts[:, side.other.column] == anchor), side.column]
        )
        for rank, lists in enumerate(found):
            assert lists[query] == [each for each in answers if borders[rank] <= each < borders[rank + 1]]


@pytest.mark.parametrize("workers", [1, 3])
def test_domains_hold_the_entities_seen_in_each_role_whenever_they_are_asked_for(graph, facts, workers):
    roles = {role_of(np.array([r]), side).item(): (r, side) for r, side in [(0, TAIL), (1, HEAD), (2, TAIL)]}

    def job(group):
        known = KnownTriples(graph, group)
        known.domains(np.array(list(roles)[1:2]))
        return known.domains(np.array(list(roles)))

    found = on_workers(workers, job)
    for role, (relation, side) in roles.items():
        expected = sorted(set(facts[facts[:, 1] == relation, side.column]))
        assert np.concatenate([domains[role] for domains in found]).tolist() == expected


@pytest.mark.parametrize("side", Side)
def test_the_triples_of_some_entities_come_from_all_splits(graph, facts, side):
    entities = np.array([3, graph.entities - 1])
    expected = sorted(tuple(row) for row in facts.tolist() if row[side.column] in entities)
    assert sorted(KnownTriples(graph).triples_with(entities, side).tolist()) == expected


def test_only_a_relation_with_a_self_loop_has_one(graph):
    assert np.array(graph.relation_names)[KnownTriples(graph).has_self_loops()].tolist() == ["r2"]


def test_queries_with_one_key_share_a_set_that_can_be_added_to():
    sets = IdSets.matching(np.array([5, 9, 5]), keys=np.array([5, 7, 5, 5]), ids=np.array([4, 1, 2, 4]))
    assert as_lists(sets) == [[2, 4], [], [2, 4]]
    assert as_lists(sets.adding(np.array([0, 1]), np.array([4, 8]))) == [[2, 4], [8], [2, 4]]
    assert sets.contain(np.array([[2, 2, 3], [0, 4, 4]])).tolist() == [
        [True, False, False],
        [False, False, True],
    ]
