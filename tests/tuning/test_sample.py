from collections import Counter

import numpy as np
import pytest

from dist_rte.data import structure
from dist_rte.data.generate import write_family
from dist_rte.storage import Location
from dist_rte.tuning import sample
from dist_rte.tuning.sample import sample_triples, sampled
from tests.data.graphs import prepared, random_graph, split_of, write_tsv


def mean_degree(triples):
    return 2 * len(triples) / len(np.unique(triples[:, ::2]))


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    write_family(Location.of(folder / "data"), entities=12_000, seed=0)
    return prepared(folder / "data", folder / "ready")


def test_a_sample_keeps_the_degrees_and_the_relations(families, monkeypatch):
    monkeypatch.setattr(structure, "_TRIPLES_AT_ONCE", 5000)
    whole, size = families.read_train([[0, families.triples]]), families.triples // 20
    triples = sample_triples(families, size, seed=0)
    assert 0.9 * size <= len(np.unique(triples, axis=0)) == len(triples) <= size
    assert mean_degree(triples) == pytest.approx(mean_degree(whole), rel=0.25)
    assert mean_degree(whole[::20]) < mean_degree(whole) / 3
    shares = [np.bincount(each[:, 1]) / len(each) for each in (triples, whole)]
    assert shares[0] == pytest.approx(shares[1], abs=0.05)


def test_a_sample_follows_its_seed(families):
    first, again, other = (sample_triples(families, 1000, seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_graph_too_large_to_keep_gives_the_same_sample(families, monkeypatch):
    kept = sample_triples(families, 1000, seed=0)
    monkeypatch.setattr(sample, "_MOST_KEPT_TRIPLES", 0)
    np.testing.assert_array_equal(sample_triples(families, 1000, seed=0), kept)


@pytest.mark.parametrize("count", [1, 7, 100, 500])
def test_the_least_come_in_the_order_of_a_stable_sort(count):
    values = np.random.default_rng(count).integers(20, size=500) / 3
    np.testing.assert_array_equal(sample._least(values, count), np.argsort(values, kind="stable")[:count])


def test_a_prepared_sample_validates_on_train_triples_and_has_no_test(families):
    with sampled(families, 3000, seed=0) as small:
        train, valid, test = (split_of(small, split) for split in ("train", "valid", "test"))
    assert not test
    assert 75 < len(valid) < 200
    assert set(train).isdisjoint(valid)
    assert {*train, *valid} <= set(split_of(families, "train"))
    assert {name for row in valid for name in row} <= {name for row in train for name in row}


def test_a_labelled_graph_gives_a_labelled_sample(labelled_folder, tmp_path):
    graph = prepared(labelled_folder, tmp_path)
    with sampled(graph, 10_000, seed=0) as small:
        rows, labels = split_of(small, "valid"), small.held_out("valid").labels.tolist()
    true = set(split_of(graph, "train"))
    assert labels == [row in true for row in rows]
    assert min(Counter(labels)[label] for label in (True, False)) > 20


SHAPES = {
    "path": [(f"e{n}", "r", f"e{n + 1}") for n in range(6000)],
    "star": [("hub", "r", f"e{n}") for n in range(6000)],
    "pairs": [(f"a{n}", "r", f"b{n}") for n in range(6000)],
    "dense": random_graph(6000, 30),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_gives_the_size_asked_for_and_keeps_a_rare_relation(shape, tmp_path):
    write_tsv(tmp_path / "data" / "train.tsv", [*SHAPES[shape], ("x", "rare", "y")])
    write_tsv(tmp_path / "data" / "valid.tsv", SHAPES[shape][:1])
    with sampled(prepared(tmp_path / "data", tmp_path / "ready"), 300, seed=0) as small:
        assert 270 <= small.triples + len(small.held_out("valid").triples) <= 300
        assert "rare" in small.relation_names
