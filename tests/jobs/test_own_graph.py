"""A run and a study keep their own graph and their own splits, whatever commands follow."""

import shutil

import pytest

import dist_rte
from dist_rte.errors import InputError
from tests.data.graphs import contents, random_graph, split_of, write_tsv
from tests.fixtures.graphs import QUICK, train_quickly

ROWS, OTHER_ROWS = random_graph(600, 50), random_graph(600, 50, seed=1)


@pytest.fixture
def run(tmp_path):
    train_quickly(write_tsv(tmp_path / "graph.tsv", ROWS), tmp_path / "run", split_seed=4)
    return tmp_path / "run"


@pytest.fixture
def study(tmp_path):
    dist_rte.tune(ROWS, tmp_path / "study", trials=1, **QUICK)
    return tmp_path / "study"


def held_out_of(run):
    return split_of(dist_rte.load(run).graph, "test")


def test_only_the_split_seed_draws_the_split(run, tmp_path):
    train_quickly(ROWS, tmp_path / "seed", seed=1, split_seed=4)
    train_quickly(ROWS, tmp_path / "split", split_seed=5)
    assert held_out_of(tmp_path / "seed") == held_out_of(run) != held_out_of(tmp_path / "split")
    with pytest.raises(InputError, match="split_seed is 5, not 4"):
        train_quickly(ROWS, run, split_seed=5)


def test_a_grown_run_takes_the_old_runs_split_seed(run, tmp_path):
    train_quickly(ROWS, tmp_path / "grown", init_from=run)
    assert held_out_of(tmp_path / "grown") == held_out_of(run)


@pytest.mark.parametrize("name", ["prepare", "inspect"])
@pytest.mark.parametrize("owner", ["run", "study"])
def test_no_command_prepares_other_data_inside_a_run_or_a_study(command, request, tmp_path, name, owner):
    folder, other = request.getfixturevalue(owner), write_tsv(tmp_path / "other.tsv", OTHER_ROWS)
    (tmp_path / "link").symlink_to(folder / "data")
    before = contents(folder)
    for out in (folder / "data", f"{owner}/data/../data/", "link"):
        command(name, "--data", other, "--out", out).assert_refused("depends on")
    assert contents(folder) == before


def test_a_folder_named_data_beside_another_programs_files_is_free(command, tmp_path):
    (tmp_path / "run.json").write_text("{}")
    graph = write_tsv(tmp_path / "graph.tsv", ROWS)
    assert command("prepare", "--data", graph, "--out", "data", "--json").json["entities"] == 50


@pytest.mark.parametrize("change", [{"data": OTHER_ROWS}, {"split_seed": 1}, {"seed": 1}])
def test_a_refused_search_leaves_the_study_as_it_was(study, change):
    before = contents(study)
    with pytest.raises(InputError, match=r"differs|cannot resume"):
        dist_rte.tune(**{"data": ROWS, "out": study, "trials": 2, **QUICK} | change)
    assert contents(study) == before


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_rerun_without_data_uses_the_runs_own(run, has_checkpoint):
    before = contents(run / "data")
    if not has_checkpoint:
        shutil.rmtree(run / "checkpoints")
    _, summary = train_quickly(None, run, epochs=4)
    assert (summary["entities"], summary["resumed_from_epoch"]) == (50, 3 if has_checkpoint else None)
    assert contents(run / "data") == before


def test_a_run_that_lost_its_graph_asks_for_it_and_takes_it_back(run):
    before = held_out_of(run)
    shutil.rmtree(run / "data")
    with pytest.raises(InputError, match="give --data to restore it"):
        train_quickly(None, run)
    train_quickly(ROWS, run)
    assert held_out_of(run) == before


def test_a_run_resumes_without_the_flags_that_it_began_with(tmp_path):
    flags = QUICK | {"lr": 0.03, "seed": 5, "threads": 1}
    dist_rte.fit(ROWS, tmp_path / "bare", **flags)
    shutil.copytree(tmp_path / "bare", tmp_path / "repeated")
    longer = QUICK["epochs"] + 2
    bare = dist_rte.fit(out=tmp_path / "bare", epochs=longer, threads=1)
    repeated = dist_rte.fit(ROWS, tmp_path / "repeated", **flags | {"epochs": longer})
    assert bare.settings == repeated.settings
    assert bare.embeddings().equal(repeated.embeddings())


def test_a_split_seed_has_no_effect_on_given_splits_and_the_log_says_so(command, data_folder, tmp_path):
    flags = "train", "--data", data_folder, "--epochs=1", "--threads=1", "--json"
    plain, seeded = command(*flags, "--out=plain"), command(*flags, "--out=seeded", "--split-seed=9")
    assert seeded.json["test"]["mrr"] == plain.json["test"]["mrr"]
    assert held_out_of(tmp_path / "seeded") == held_out_of(tmp_path / "plain")
    assert "split_seed has no effect" in seeded.err
    assert "split_seed has no effect" not in plain.err


def test_a_graph_prepared_with_another_split_seed_is_refused(command, tmp_path):
    command("prepare", "--data", write_tsv(tmp_path / "graph.tsv", ROWS), "--out=ready", "--split-seed=5")
    flags = "train", "--data=ready", "--out=run", "--epochs=1", "--json"
    command(*flags, "--split-seed=9").assert_refused("prepared with split seed 5")
    assert not (tmp_path / "run").exists()
    assert command(*flags, "--split-seed=5").json["epochs"] == 1
