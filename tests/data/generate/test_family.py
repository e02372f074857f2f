from collections import defaultdict

import numpy as np
import pytest

from dist_rte.data.generate import family, write_family
from dist_rte.data.generate.family import name_people
from dist_rte.storage import Location
from tests.data.graphs import read_rows


def generated(folder, **options):
    count = write_family(Location.of(folder), **options)
    rows = read_rows(folder)
    assert len(rows) == len(set(rows)) == count
    return rows


def chain(first, second):
    return {(a, d) for a, b in first for c, d in second if b == c}


def inverse(pairs):
    return {(b, a) for a, b in pairs}


def test_every_relation_is_just_what_parenthood_implies(tmp_path):
    pairs = defaultdict(set)
    for head, relation, tail in generated(tmp_path, entities=400):
        pairs[relation].add((head, tail))
    parent, child = pairs["parent_of"], inverse(pairs["parent_of"])
    sibling = {(a, b) for a, b in chain(child, parent) if a != b}
    assert len(pairs) == 12
    assert pairs["child_of"] == child
    assert pairs["sibling_of"] == sibling
    assert pairs["grandparent_of"] == inverse(pairs["grandchild_of"]) == chain(parent, parent)
    assert pairs["ancestor_of"] == parent | chain(parent, pairs["ancestor_of"])
    assert pairs["cousin_of"] == chain(chain(child, sibling), parent)
    assert pairs["uncle_of"] | pairs["aunt_of"] == chain(sibling, parent)
    assert pairs["nephew_of"] | pairs["niece_of"] == chain(child, sibling)
    assert (
        {(a, b) for a, b in chain(parent, child) if a != b}
        <= pairs["spouse_of"]
        == inverse(pairs["spouse_of"])
    )
    men = {head for head, _ in pairs["uncle_of"] | pairs["nephew_of"]}
    women = {head for head, _ in pairs["aunt_of"] | pairs["niece_of"]}
    assert not men & women
    assert not any({a, b} <= men or {a, b} <= women for a, b in pairs["spouse_of"])


@pytest.mark.parametrize("entities", [2, 3, 89, 700, 2501])
def test_there_are_exactly_as_many_people_as_asked_for(tmp_path, monkeypatch, entities):
    monkeypatch.setattr(family, "_PEOPLE_PER_PART", 1000)
    assert len({head for head, _, _ in generated(tmp_path, entities=entities)}) == entities


def test_names_stay_unique_when_the_lists_run_out():
    names = name_people(np.arange(20_000) % 100, np.arange(20_000) % 7 < 4).to_pylist()
    assert names[0] == "Ada Okafor"
    assert len(set(names)) == 20_000


def test_the_seed_decides_the_graph(tmp_path):
    assert generated(tmp_path / "a") == generated(tmp_path / "b") != generated(tmp_path / "c", seed=1)
