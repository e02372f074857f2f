import json
import logging
import tomllib
import uuid

import optuna
import pytest

from dist_rte.checkpoint.run import Run
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DivergedError
from dist_rte.jobs import tuning
from dist_rte.jobs.tuning import tune
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.storage import Location
from dist_rte.tuning import space
from tests.data.graphs import contents, random_graph, write_tsv
from tests.fixtures.graphs import clustered_splits, write_splits

# Each new shape of model would be compiled, so these stay fixed.
FIXED = {"model": "rte", "manifold": "H4xH4", "biases": False, "reciprocal": False, "regularisation": 0}
SMALL = FIXED | {"epochs": 8, "workers": 1}
FLAGS = "--model rte --manifold H4xH4 --no-biases --no-reciprocal --regularisation 0 --epochs 8".split()  # noqa: SIM905


def trials_in(out):
    stored = (Location.of(out) / "study.json").read_json()["trials"]
    return [{name: value for name, value in trial.items() if name != "seconds"} for trial in stored]


@pytest.fixture(scope="module")
def no_test(tmp_path_factory):
    splits = {split: rows for split, rows in clustered_splits().items() if split != "test"}
    return write_splits(tmp_path_factory.mktemp("no-test"), splits)


@pytest.fixture(scope="module")
def study(no_test, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, tune(no_test, out, trials=16, **SMALL)


def test_the_defaults_come_first_and_the_best_is_no_worse(study):
    out, summary = study
    trials = trials_in(out)
    assert (len(trials), trials[0]["drawn"], trials[0]["state"]) == (16, {}, "complete")
    values = [trial["result"][2] for trial in trials if trial["result"]]
    assert (summary["defaults"]["valid_mrr"], summary["best"]["valid_mrr"]) == (values[0], max(values))


def test_trials_that_lag_are_pruned(study):
    trials = trials_in(study[0])
    pruned = [(place, trial["merits"]) for place, trial in enumerate(trials) if trial["state"] == "pruned"]
    assert pruned
    for place, merits in pruned:
        rung = max(merits, key=int)
        earlier = [trial["merits"][rung] for trial in trials[:place] if rung in trial["merits"]]
        assert sum(merit > merits[rung] for merit in earlier) >= len(earlier) / 2


def test_given_settings_stay_fixed(study):
    out, _ = study
    assert not set(SMALL) & {name for trial in trials_in(out) for name in trial["drawn"]}
    config = tomllib.loads((out / "best.toml").read_text())
    assert FIXED.items() <= config.items()
    assert "workers" not in config


def test_an_automatic_manifold_is_searched(no_test, tmp_path):
    tune(no_test, tmp_path, budget_seconds=1e-9, **SMALL | {"manifold": "auto"})
    assert (
        "spherical"
        in json.loads((tmp_path / "study.json").read_text())["terms"]["settings to search"]["manifold"]
    )


def test_the_config_reproduces_the_best_trial(study, no_test, command):
    _, summary = study
    assert (
        command("train", "--data", no_test, "--config", summary["config"], "--out=run", "--threads=1").status
        == 0
    )
    assert Run(Location.of("run")).latest_checkpoint().progress.best.value == summary["best"]["valid_mrr"]


def test_the_test_split_changes_nothing(study, data_folder, tmp_path):
    tune(data_folder, tmp_path, trials=16, **SMALL)
    assert trials_in(tmp_path) == trials_in(study[0])


def test_a_study_at_a_url_resumes_after_an_interruption(no_test, monkeypatch):
    out, describe, described = f"memory://{uuid.uuid4().hex}", tuning._describe, []

    def interrupt_the_third(trial):
        described.append(trial)
        if len(described) == 3:
            raise KeyboardInterrupt
        return describe(trial)

    monkeypatch.setattr(tuning, "_describe", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt):
        tune(no_test, out, trials=6, **SMALL)
    before = trials_in(out)
    assert tune(no_test, out, trials=6, **SMALL)["trials"] == len(described) == 6
    assert trials_in(out)[:3] == before
    assert len({json.dumps(trial["drawn"]) for trial in trials_in(out)}) == 6


def test_a_spent_budget_leaves_the_defaults_and_a_larger_one_goes_on(no_test, command):
    arguments = "tune", "--data", no_test, "--out", "study", *FLAGS, "--workers=3", "--trials=5", "--json"
    outcome = command(*arguments, "--budget-seconds=1e-9")
    assert (outcome.json["trials"], outcome.json["best"]) == (0, None)
    assert "raise --budget-seconds" in outcome.err
    assert command(*arguments).json["trials"] == 5


def test_a_budget_cuts_a_trial_short(no_test, tmp_path):
    summary = tune(no_test, tmp_path, budget_seconds=0.3, **SMALL | {"epochs": 10**8, "patience": 0})
    assert summary["trials"] == 0
    assert summary["seconds"] >= 0.3


def test_a_diverging_trial_does_not_end_the_study(no_test, tmp_path, monkeypatch):
    monkeypatch.setattr(space, "AXES", {"lr": space.Axis(10**30)})
    summary = tune(no_test, tmp_path, trials=8, **SMALL | {"manifold": "E8"})
    assert summary["trials"] == 8
    assert summary["states"]["diverged"] > 0
    assert summary["best"]["valid_mrr"] >= summary["defaults"]["valid_mrr"]


def test_it_is_an_error_if_every_trial_diverges(no_test, tmp_path):
    with pytest.raises(DivergedError):
        tune(no_test, tmp_path, trials=2, **SMALL | {"manifold": "E8", "lr": 1e30})


def test_a_large_graph_is_tuned_on_a_sample_and_resumes_on_it(tmp_path):
    data = write_tsv(tmp_path / "graph.tsv", random_graph(9000, 300))
    for trials in (1, 2):
        summary = tune(data, tmp_path / "study", trials=trials, sample_triples=2000, **SMALL)
        assert summary["trials"] == trials
    assert 1700 < summary["sampled_triples"] < 2000
    whole = resolve_for_data(resolve(SMALL), PreparedGraph.open(Location.of(tmp_path / "study" / "data")))
    assert f"validate_every = {whole.validate_every}\n" in (tmp_path / "study" / "best.toml").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [("--seed=1", "other seed"), ("--negatives=2", "other negatives"), ("", "the data differs")],
)
def test_a_study_refuses_other_terms(no_test, data_folder, command, change, cause):
    assert command("tune", "--data", no_test, "--out=study", "--trials=1", *FLAGS).status == 0
    before = trials_in("study")
    data = no_test if change else data_folder
    command("tune", "--data", data, "--out=study", "--trials=2", *FLAGS, *change.split()).assert_refused(
        cause
    )
    assert trials_in("study") == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--data nowhere --out study", "nowhere"),
        ("--data tiny.tsv --out study", "validation"),
        ("--data tiny.tsv --out .", "something other than a study"),
        ("--data tiny.tsv --budget-seconds 0", "budget_seconds"),
        ("--data tiny.tsv --init-from run", "init_from"),
        ("--data tiny.tsv --model rt", "unknown model"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(command, tmp_path, arguments, cause):
    write_tsv(tmp_path / "tiny.tsv", [("a", "r", "b")])
    before = contents(tmp_path)
    command("tune", *arguments.split()).assert_refused(cause)
    assert (contents(tmp_path), len(list(tmp_path.iterdir()))) == (before, 1)


def test_optuna_is_quiet_during_a_search_and_keeps_the_callers_verbosity(
    no_test, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    with caplog.at_level(logging.INFO, "optuna"):
        tune(no_test, tmp_path, trials=2, **SMALL)
        assert optuna.logging.get_verbosity() == logging.INFO
    assert [record for record in caplog.records if record.name.startswith("optuna")] == []
