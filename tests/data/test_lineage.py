"""A grown run never validates or tests on what an ancestor trained on."""

import shutil

import pytest

import dist_rte
from dist_rte.checkpoint.run import Run
from dist_rte.data.lineage import Ancestor
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import all_rows, by_name, prepared, random_graph, split_of, write_tsv
from tests.fixtures.graphs import clustered_splits, train_quickly, write_splits

ROWS = sorted(set(random_graph(30_000, 3_000)))
SPLITS = clustered_splits()


def held_out(graph):
    return {*split_of(graph, "valid"), *split_of(graph, "test")}


def pairs_in(rows):
    return {frozenset(row[::2]) for row in rows}


def grown(data, out, old, **options):
    return prepared(data, out, ancestor=Ancestor(old, was_grown=bool(old.manifest.grown_from)), **options)


@pytest.mark.slow
@pytest.mark.parametrize("memory_mb", [1, 1024])
def test_a_drawn_split_avoids_the_pairs_of_every_ancestor(tmp_path, memory_mb):
    first = prepared(ROWS[:20_000], tmp_path / "first", split_seed=1)
    second = grown(ROWS[15_000:25_000], tmp_path / "second", first, split_seed=2, memory_mb=memory_mb)
    trained = {*split_of(first, "train"), *split_of(second, "train")}
    assert second.manifest.rows("inherited") == len(trained) - second.triples
    shutil.rmtree(tmp_path / "first")
    mirrored = [*ROWS, *(row[::-1] for row in ROWS)]
    third = grown(mirrored, tmp_path / "third", second, split_seed=3, memory_mb=memory_mb)
    assert all_rows(third) == sorted(set(mirrored))
    assert len(held_out(third)) > 1_000
    assert not pairs_in(held_out(third)) & pairs_in(trained)


def test_growing_with_the_same_seed_keeps_the_held_out_triples(tmp_path):
    old = prepared(ROWS[::2], tmp_path / "old")
    assert held_out(old) <= held_out(grown(ROWS, tmp_path / "new", old))


def test_a_prepared_graph_gives_up_the_held_out_pairs_that_were_trained_on(tmp_path):
    old, source = prepared(ROWS, tmp_path / "old"), prepared(ROWS, tmp_path / "source", split_seed=1)
    new = grown(tmp_path / "source", tmp_path / "new", old)
    assert held_out(new) == held_out(source) & held_out(old) != set()
    assert set(by_name(new, new.withheld())) == held_out(source) - held_out(old)


def test_given_splits_lose_only_the_true_rows_that_were_trained_on(tmp_path):
    old = prepared({"train": ROWS[:100], "test": ROWS[100:110]}, tmp_path / "old")
    test = [(*ROWS[0], 1), (*ROWS[1], 0), (*ROWS[2][::-1], 1), (*ROWS[100], 1)]
    new = grown({"train": ROWS[3:100], "test": test}, tmp_path / "new", old)
    assert split_of(new, "test") == [row[:3] for row in test[1:]]
    assert new.held_out("test").labels.tolist() == [False, True, True]


def test_a_grown_run_without_a_record_of_its_ancestors_may_have_seen_all_its_triples(tmp_path):
    old = prepared(ROWS[:20_000], tmp_path / "old")
    new = prepared(ROWS, tmp_path / "new", ancestor=Ancestor(old, was_grown=True))
    assert set() < held_out(new) <= set(ROWS[20_000:])


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_grown_run_keeps_its_splits_after_the_old_run_is_gone(run_folder, tmp_path, is_drawn):
    old, run = shutil.copytree(run_folder, tmp_path / "old"), tmp_path / "run"
    splits = SPLITS | {"train": SPLITS["train"][50:], "test": SPLITS["test"] + SPLITS["train"][:50]}
    data = write_splits(tmp_path / "data", splits)
    if is_drawn:
        data = write_tsv(tmp_path / "all.tsv", [row for rows in splits.values() for row in rows])
    train_quickly(data, run, init_from=old, epochs=1)
    graph = Run(Location.of(run)).graph()
    assert set() < held_out(graph) <= {*SPLITS["valid"], *SPLITS["test"]}

    shutil.rmtree(old)
    (data if is_drawn else data / "test.tsv").touch()
    assert train_quickly(data, run, epochs=2)[1]["resumed_from_epoch"] == 1
    assert Run(Location.of(run)).graph().fingerprint == graph.fingerprint
    with pytest.raises(InputError, match="trained on all 50 triples"):
        dist_rte.load(run).evaluate(SPLITS["train"][:50])


def test_withheld_triples_stay_known_so_that_the_figures_are_those_of_the_others(run_folder, tmp_path):
    splits = SPLITS | {"train": SPLITS["train"][300:], "test": SPLITS["test"] + SPLITS["train"][:300]}
    _, summary = train_quickly(splits, tmp_path, init_from=run_folder, freeze_old=True, epochs=1)
    assert summary["test"]["mrr"] == pytest.approx(dist_rte.load(run_folder).evaluate()["mrr"])


def test_a_grown_run_draws_with_the_seed_of_the_old_runs_prepared_data(tmp_path):
    rows = random_graph(1_500, 100)
    old = prepared(rows[:1_000], tmp_path / "prepared", split_seed=5)
    train_quickly(tmp_path / "prepared", tmp_path / "old", epochs=1)
    run, _ = train_quickly(rows, tmp_path / "new", init_from=tmp_path / "old", epochs=1)
    assert held_out(old) < held_out(run.graph())
