"""The task, the share held out and the relations of a hierarchy, from flags to prepared folders and runs."""

import pytest

from dist_rte.checkpoint.run import Run
from dist_rte.storage import Location
from tests.data.graphs import random_graph, write_tsv
from tests.data.hierarchies import ANIMALS, edges_in, with_relation

BRIEFLY = ("--epochs", 1, "--dim", 4, "--threads", 1, "--json")
HIERARCHY = ("--task", "hierarchy")


@pytest.fixture
def animals(tmp_path):
    rows = [(parent, "above", child) for child, parent in ANIMALS] + with_relation([("cat", "dog")], "fears")
    return ("--data", write_tsv(tmp_path / "animals.tsv", rows), "--is-a", "above", "--parent-side", "head")


def run_in(folder):
    return Run(Location.of(folder))


def test_prepare_reports_and_logs_the_figures_of_a_hierarchy(command, animals):
    outcome = command("prepare", *HIERARCHY, *animals, "--out", "prepared", "--json")
    figures = {"pairs": 25, "roots": 1, "depth": 3}
    assert outcome.json == {"entities": 11, "relations": 1, "triples": 10, "hierarchy": figures}
    assert "entities 11, direct edges 10, pairs 25, roots 1, depth 3" in outcome.err


def test_a_prepared_hierarchy_brings_its_task_and_refuses_other_choices(command, animals):
    assert command("prepare", *HIERARCHY, *animals, "--out", "prepared").status == 0
    train = ("train", "--data", "prepared", "--out", "run", *BRIEFLY)
    command(*train, "--task", "links").assert_refused("was prepared as a hierarchy")
    for flag, value in {"is_a": "fears", "parent_side": "tail", "holdout": 0.1}.items():
        command(*train, f"--{flag.replace('_', '-')}", value).assert_refused(f"prepared with another {flag}")
    command("tune", "--data", "prepared").assert_refused("task links")
    assert command(*train, "--is-a", "above", "--holdout", 0).json["triples"] == 10
    assert run_in("run").settings().task == "hierarchy"


def test_a_run_on_a_hierarchy_resumes_without_its_flags_and_cannot_be_grown(command, animals):
    assert command("train", *HIERARCHY, *animals, "--holdout", 0.3, "--out", "run", *BRIEFLY).status == 0
    before = run_in("run").graph()
    assert edges_in(before, "valid") | edges_in(before, "test")
    for epochs, data in ((2, ()), (3, animals[:2])):
        resumed = command("train", *data, "--out", "run", "--epochs", epochs, "--threads", 1, "--json")
        assert resumed.json["resumed_from_epoch"] == epochs - 1
    assert run_in("run").graph().fingerprint == before.fingerprint
    command("train", "--out", "run", "--holdout", 0.1).assert_refused("prepared with another holdout")
    command("train", "--out", "run", "--is-a", "fears").assert_refused("prepared with another is_a")
    command("train", *animals[:2], "--init-from", "run").assert_refused("init_from is for the task links")


def test_auto_gives_a_hierarchy_hyperbolic_space_although_nothing_is_held_out(command, animals):
    assert command("train", *HIERARCHY, *animals, "--manifold", "auto", "--out", "run", *BRIEFLY).status == 0
    assert run_in("run").settings().manifold == "hyperbolic"
    assert command("status", "run").status == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--is-a", "above"], "is_a is for a hierarchy"),
        (["--holdout", 0.1], "holdout is for data without splits"),
        (["--holdout", 0.5], "less than 0.5"),
    ],
)
@pytest.mark.parametrize("verb", ["prepare", "train", "inspect"])
def test_a_choice_that_would_be_ignored_is_refused(command, data_folder, verb, flags, cause):
    command(verb, "--data", data_folder, "--out", "out", *flags).assert_refused(cause)


def test_a_hierarchy_needs_data_of_its_own_and_no_old_run(command, run_folder, animals):
    command("train", *HIERARCHY).assert_refused("needs data")
    command("train", *HIERARCHY, *animals, "--init-from", run_folder).assert_refused("for the task links")


def test_a_run_of_links_with_nothing_held_out_finishes_and_can_be_looked_at(command, tmp_path):
    rows = sorted(set(random_graph(300, 40)))
    data = ("--data", write_tsv(tmp_path / "graph.tsv", rows), "--holdout", 0)
    summary = command("train", *data, "--out", "run", *BRIEFLY).json
    assert (summary["triples"], summary["test"]) == (len(rows), None)
    assert [command(verb, "run").status for verb in ("status", "report")] == [0, 0]
    command("tune", *data).assert_refused("validation triples")
    command("train", *data, "--manifold", "auto").assert_refused("validation triples")
