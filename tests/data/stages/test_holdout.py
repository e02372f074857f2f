"""Splits that are drawn from data without any."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.stages import holdout
from dist_rte.errors import InputError
from tests.data.graphs import all_rows, prepared, random_graph, split_of, write_tsv

ROWS = random_graph(40_000, 9_000)
SPLITS = ("train", "valid", "test")


def names_in(rows):
    return {name for head, _, tail in rows for name in (head, tail)}, {relation for _, relation, _ in rows}


def pairs_in(rows):
    return {frozenset(row[::2]) for row in rows}


def splits_of(rows, folder, **options):
    graph = prepared(write_tsv(folder / "graph.tsv", rows), folder / "out", **options)
    assert all_rows(graph) == sorted(set(rows))
    return {split: set(split_of(graph, split)) for split in SPLITS}


def assert_no_pair_is_in_two_splits(splits):
    pairs = [pairs_in(rows) for rows in splits.values()]
    assert sum(map(len, pairs)) == len(set().union(*pairs))


def test_about_a_twentieth_each_is_held_out_and_every_name_stays_in_train(tmp_path):
    splits = splits_of(ROWS, tmp_path, memory_mb=1)
    assert all(0.045 < len(splits[split]) / len(ROWS) < 0.055 for split in ("valid", "test"))
    assert names_in(splits["train"]) == names_in(ROWS)


@pytest.mark.parametrize("suffix", ["", " inverse"])
def test_a_triple_and_its_mirror_are_held_out_together(tmp_path, suffix):
    mirrors = [(tail, relation + suffix, head) for head, relation, tail in ROWS]
    splits = splits_of([*ROWS, *mirrors], tmp_path, memory_mb=1)
    assert len(splits["test"]) > 3_600
    assert_no_pair_is_in_two_splits(splits)


@given(st.integers(0, 2**63 - 1), st.integers(2, 60), st.integers(1, 30))
def test_no_small_graph_splits_a_pair_or_loses_a_name(tmp_path_factory, seed, entities, relations):
    rows = random_graph(150, entities, relations, seed)
    splits = splits_of(rows, tmp_path_factory.mktemp("small"), split_seed=seed)
    assert_no_pair_is_in_two_splits(splits)
    assert names_in(splits["train"]) == names_in(rows)


@pytest.mark.parametrize("cap", [100, 20_000])
def test_growing_a_graph_never_moves_a_triple_out_of_train(tmp_path, monkeypatch, cap):
    monkeypatch.setattr(holdout, "_MOST_PER_SPLIT", cap)
    rows = random_graph(20_000, 500)
    old = splits_of(rows, tmp_path / "old")
    new = splits_of(rows + random_graph(2_000, 550, relations=9, seed=1), tmp_path / "new")
    assert old["train"] <= new["train"]
    assert all(len(old[split] & new[split]) > 0.8 * len(old[split]) for split in ("valid", "test"))


def test_a_relation_that_has_only_one_triple_stays_in_train(tmp_path):
    rows = [(head, f"only {number}", tail) for number, (head, _, tail) in enumerate(random_graph(60, 100))]
    assert splits_of(rows, tmp_path)["train"] == set(rows)


def test_the_cap_holds_and_keeps_pairs_whole_however_the_work_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_PER_SPLIT", 51)
    rows = [row for head, _, tail in ROWS[:15_000] for row in ((head, "r", tail), (tail, "r", head))]
    rows = random.Random(0).sample(rows * 2, 2 * len(rows))
    small, large = (splits_of(rows, tmp_path / str(mb), memory_mb=mb) for mb in (1, 2048))
    assert small == large
    assert all(40 <= len(small[split]) <= 50 for split in ("valid", "test"))
    assert_no_pair_is_in_two_splits(small)


def test_a_chosen_share_is_drawn_whatever_the_default_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_PER_SPLIT", 100)
    splits = splits_of(ROWS, tmp_path, memory_mb=1, holdout=0.15)
    assert all(0.14 < len(splits[split]) / len(ROWS) < 0.16 for split in ("valid", "test"))
    assert names_in(splits["train"]) == names_in(ROWS)
    assert splits_of(ROWS, tmp_path, holdout=0) == {"train": set(ROWS), "valid": set(), "test": set()}


def test_a_share_that_is_more_than_workers_should_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(holdout, "MAX_HELD_OUT", 99)
    with pytest.raises(InputError, match=r"holdout 0\.1 of 1,000 rows is more than the 99"):
        prepared(ROWS[:1000], tmp_path, holdout=0.1)
