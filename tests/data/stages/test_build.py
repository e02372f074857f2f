"""What a prepared graph holds, against sets and counters."""

import gzip
import pickle
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from dist_rte.data.names import hash_names
from dist_rte.data.prepare import prepare
from dist_rte.data.stages import scan
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import (
    all_rows,
    graphs,
    prepared,
    random_graph,
    split_of,
    tsv,
    write_parquet,
    write_tsv,
)
from tests.data.test_names import splitmix64

ROWS = random_graph(40_000, 9_000)


class RunsEachTaskTwiceElsewhere:
    """As a cluster may: through pickle, in any order, and again after a failure."""

    slots = 3

    def map(self, function, tasks):
        calls = [pickle.dumps((function, task)) for task in tasks]
        for call in reversed(calls):
            self._run(call)
        return map(self._run, calls)

    @staticmethod
    def _run(call):
        function, task = pickle.loads(call)
        return pickle.loads(pickle.dumps(function(task)))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    return prepared(write_tsv(folder / "graph.tsv", ROWS), folder / "out", memory_mb=1)


def names_in(rows):
    return {name for head, _, tail in rows for name in (head, tail)}, {relation for _, relation, _ in rows}


@pytest.mark.slow
@given(graphs)
def test_any_graph_comes_back_by_name_and_alike_from_either_form(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("any")
    graph = prepared(write_tsv(folder / "graph.tsv", rows), folder / "out")
    assert all_rows(graph) == sorted(set(rows))
    assert names_in(split_of(graph, "train")) == names_in(rows)
    assert (
        prepared(write_parquet(folder / "graph.parquet", rows), folder / "two").fingerprint
        == graph.fingerprint
    )


def test_a_graph_prepared_in_many_tasks_keeps_each_distinct_triple_once(graph):
    assert len(graph.manifest.tables["train"]) > 1
    assert len(graph.manifest.tables["entities"]) > 1
    assert all_rows(graph) == sorted(set(ROWS))


def test_train_rows_lie_bucket_after_bucket(graph):
    heads, _, tails = graph.read_train([[0, graph.triples]]).T // graph.partition_size
    assert graph.bucket_sizes.shape == (250, 250)
    assert np.array_equal(heads * 250 + tails, np.repeat(np.arange(250**2), graph.bucket_sizes.ravel()))


def test_relation_counts_are_of_distinct_triples_heads_and_tails_in_train(graph):
    train = split_of(graph, "train")
    distinct = train, {(h, r, None) for h, r, _ in train}, {(None, r, t) for _, r, t in train}
    assert graph.relation_names == sorted(names_in(ROWS)[1])
    for counts, rows in zip(graph.relation_counts, distinct, strict=True):
        assert dict(zip(graph.relation_names, counts, strict=True)) == Counter(row[1] for row in rows)


def test_the_fingerprint_ignores_form_order_repeats_memory_and_executor(graph, tmp_path):
    rows = random.Random(1).sample(ROWS + ROWS[:500], len(ROWS) + 500)
    write_parquet(tmp_path / "parts" / "a.parquet", rows[:9_000], row_group_size=1000)
    (tmp_path / "parts" / "b.tsv.gz").write_bytes(gzip.compress(tsv(rows[9_000:]).encode()))
    source = Location.of(tmp_path / "parts")
    elsewhere = prepare(source, Location.of(tmp_path / "a"), RunsEachTaskTwiceElsewhere(), memory_mb=2)
    assert elsewhere.fingerprint == prepared(source.url, tmp_path / "b").fingerprint == graph.fingerprint


def test_the_fingerprint_tells_any_change_of_content(tmp_path):
    train, test = [("a", "r", "b"), ("b", "r", "c")], [("c", "r", "a", 1), ("a", "r", "c", -1)]
    variants = [
        {"train": train, "test": test},
        {"train": train, "valid": test},
        {"train": train, "test": test[::-1]},
        {"train": train, "test": [test[0], ("a", "r", "c", 1)]},
        {"train": train, "test": [row[:3] for row in test]},
        {"train": [train[0], ("c", "r", "b")], "test": test},
        {"train": [("a", "r", "x"), ("x", "r", "c")], "test": test},
        {"train": [train[0], ("b", "s", "c")], "test": test},
    ]
    fingerprints = set()
    for number, splits in enumerate(variants):
        for split, rows in splits.items():
            write_tsv(tmp_path / str(number) / f"{split}.tsv", rows)
        fingerprints.add(prepared(tmp_path / str(number), tmp_path / f"out-{number}").fingerprint)
    assert len(fingerprints) == len(variants)


def test_given_splits_keep_their_order_repeats_labels_and_new_names(tmp_path):
    test = [*random_graph(30_000, 50), ("new", "unseen", "e1"), ("new", "unseen", "e1")]
    labels = [number % 3 == 0 for number in range(len(test))]
    write_tsv(tmp_path / "train.tsv", [("e1", "r1", "e2")])
    write_tsv(
        tmp_path / "test.tsv", [(*row, 1 if true else -1) for row, true in zip(test, labels, strict=True)]
    )
    graph = prepared(tmp_path, tmp_path / "out", memory_mb=1)
    assert split_of(graph, "test") == test
    assert graph.held_out("test").labels.tolist() == labels
    assert graph.held_out("valid").triples.shape == (0, 3)
    assert graph.held_out("valid").labels is None
    assert graph.fingerprint == prepared(tmp_path, tmp_path / "at-once").fingerprint


def test_a_train_row_labelled_false_is_left_out(tmp_path):
    write_tsv(tmp_path / "parts" / "a.tsv", [("a", "r", "b", 1), ("a", "r", "c", -1), ("a", "s", "d", 0)])
    write_tsv(tmp_path / "parts" / "b.tsv", [("b", "r", "a")])
    graph = prepared(tmp_path / "parts", tmp_path / "out")
    assert all_rows(graph) == [("a", "r", "b"), ("b", "r", "a")]
    assert (graph.entities, graph.relations) == (2, 1)


def test_one_triple_repeated_beyond_the_memory_setting_counts_once(tmp_path):
    source = write_tsv(tmp_path / "graph.tsv", [("a", "r", "a")] * 100_000)
    assert all_rows(prepared(source, tmp_path / "out", memory_mb=1)) == [("a", "r", "a")]


def colliding_names():
    """Choose a second word that cancels the difference that the first word made."""
    start = splitmix64(16 ^ int.from_bytes(b"collides", "little")) ^ int.from_bytes(b"with one", "little")
    for number in range(100_000):
        word = f"{number:08}".encode()
        rest = (start ^ splitmix64(16 ^ int.from_bytes(word, "little"))).to_bytes(8, "little")
        if rest.isascii():
            return [(word + rest).decode(), "collideswith one"]
    raise AssertionError


def test_names_of_equal_hash_stay_apart_and_are_numbered_by_name(tmp_path):
    first, second = colliding_names()
    assert len(set(hash_names(pa.array([first, second])))) == 1
    graph = prepared(write_parquet(tmp_path / "graph.parquet", [(second, "r", first)]), tmp_path / "out")
    assert graph.entity_ids(pa.array([first, second])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([], "empty"), ([("head", "relation", "tail")], "empty"), ([("a", "r", "b", -1)], "labelled false")],
)
def test_a_graph_without_true_triples_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=f"no triples to train on: .*{cause}"):
        prepared(write_tsv(tmp_path / "graph.tsv", rows), tmp_path / "out")


def test_too_many_relations_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_RELATIONS", 5)
    with pytest.raises(InputError, match="over 5 relations"):
        prepared(write_tsv(tmp_path / "graph.tsv", ROWS), tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "counts"),
    [("wn11", [38_588, 11, 110_361, 5_218, 21_088]), ("fb15k-237", [14_541, 237, 272_115, 17_535, 20_466])],
)
def test_real_graphs_have_their_published_counts(real_graphs, tmp_path, name, counts):
    assert list(prepared(real_graphs / name, tmp_path).manifest.counts().values()) == counts
