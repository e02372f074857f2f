import json

import pytest
from torch import cuda

from tests.data.graphs import write_tsv
from tests.fixtures.graphs import METRICS, clustered_splits, write_splits

QUICKLY = ("--epochs", 2, "--dim", 8, "--threads", 1)


def test_train_and_evaluate_print_the_documented_json(command, labelled_folder):
    trained = command("train", "--data", labelled_folder, "--out", "run", *QUICKLY, "--json").json
    test, evaluated = trained.pop("test"), command("evaluate", "run", "--json").json
    assert trained.pop("triples_per_second") > 0
    assert trained == {
        "entities": 90,
        "relations": 3,
        "triples": 1260,
        "epochs": 2,
        "resumed_from_epoch": None,
    }
    assert min(test.pop("queries_per_second"), evaluated.pop("queries_per_second")) > 0
    assert set(test) == {*METRICS, "accuracy"}
    assert evaluated == test


def test_without_arguments_train_makes_a_family_graph_and_a_folder_under_runs(command, tmp_path):
    outcome = command("train", *QUICKLY)
    (run,) = (tmp_path / "runs").iterdir()
    assert run.name in outcome.err
    assert "hits_at_10" in outcome.out
    assert "accuracy" not in outcome.out


@pytest.mark.parametrize(
    "rows", [[("a", "r", "a")], [("a", "r", "b"), ("b", "s", "c")]], ids=["loop", "path"]
)
def test_a_graph_too_small_to_hold_anything_out_trains_without_a_test(command, tmp_path, rows):
    data = write_tsv(tmp_path / "tiny.tsv", rows * 2)
    summary = command("train", "--data", data, "--out", "run", *QUICKLY, "--json").json
    assert (summary["triples"], summary["test"]) == (len(rows), None)
    assert len(command("score", "run", data).rows) == 1 + 2 * len(rows)
    command("evaluate", "run").assert_refused("no test triples")


def test_labelled_test_triples_get_an_accuracy_without_labelled_validation(command, tmp_path):
    splits = clustered_splits() | {"test": clustered_splits(labelled=True)["test"]}
    data = write_splits(tmp_path / "data", splits)
    test = command("train", "--data", data, "--model", "transe", "--epochs", 12, "--json").json["test"]
    assert 0.7 < test["accuracy"] <= 1
    assert test["thresholds_from"] == "drawn negatives"


def test_flags_override_the_config_and_the_run_stores_what_was_resolved(command, data_folder, tmp_path):
    (tmp_path / "my.toml").write_text('epochs = 9\nmanifold = "H2xS2"\nchunk-size = 5\nmargin = 7\n')
    flags = "--epochs", 1, "--margin", 2, "--seed", 0
    assert command("train", "--data", data_folder, "--out", "run", "--config", "my.toml", *flags).status == 0
    stored = json.loads((tmp_path / "run" / "run.json").read_text())["settings"]
    assert [stored[name] for name in ("epochs", "margin", "chunk_size", "dim", "workers")] == [1, 2, 5, 4, 1]
    assert None not in [stored[name] for name in ("lr", "sharing", "backend", "threads", "select_by")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--data nowhere", "nowhere"),
        ("--data nowhere/*.tsv", "nowhere"),
        ("--data empty.tsv", "empty.tsv"),
        ("--data short.tsv", "short.tsv"),
        ("--data nosuch://bucket/graph", "nosuch"),
        ("--epochz 3", "--epochz"),
        ("--epochs", "--epochs"),
        ("--epochs many", "many"),
        ("--epochs 0", "epochs"),
        ("--lr nan", "lr"),
        ("--lr -1", "lr"),
        ("--loss hinge", "hinge"),
        ("--model transz", "transz"),
        ("--manifold torus", "torus"),
        ("--manifold product-hyperbolic --dim 10", "multiple of 4"),
        ("--manifold H4xS4 --dim 10", "dimension 8"),
        ("--model transe --manifold hyperbolic", "euclidean"),
        ("--model rte --norm l1", "l1"),
        ("--select-by accuracy", "labelled false"),
        ("--workers 1 --min-workers 2", "min_workers"),
        ("--recipe paper", "paper-wn11"),
        ("--recipe paper-wn11 --config misspelt.toml", "not both"),
        ("--config nowhere.toml", "does not exist"),
        ("--config misspelt.toml", "did you mean 'epochs'"),
        ("--config short.tsv", "short.tsv"),
        ("--out short.tsv", "is a file"),
        ("--out short.tsv/run", "short.tsv"),
        ("--out .", "other than a run"),
        ("stray", "stray"),
        pytest.param(
            "--device cuda", "CUDA", marks=pytest.mark.skipif(cuda.is_available(), reason="has a GPU")
        ),
    ],
)
def test_bad_input_to_train_is_refused_and_leaves_nothing(command, tmp_path, arguments, cause):
    files = {"empty.tsv": "", "short.tsv": "a\tr\tb\nc\tr\n", "misspelt.toml": "epocs = 3\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    out = [] if "--out" in arguments else ["--out", "run"]
    command("train", *out, *arguments.split()).assert_refused(cause)
    assert {path.name for path in tmp_path.iterdir()} == set(files)


@pytest.mark.parametrize(
    "arguments",
    [
        *("evaluate", "status", "score a.tsv", "classify a.tsv", "predict --relation r --head h"),
        *("neighbors n", "embeddings n", "export --out out"),
    ],
)
@pytest.mark.parametrize(("run", "cause"), [("nowhere", "does not exist"), (".", "is not a run")])
def test_what_is_not_a_run_is_refused(command, tmp_path, arguments, run, cause):
    name, *rest = arguments.split()
    command(name, run, *rest).assert_refused(cause)
    assert not list(tmp_path.iterdir())


def test_divergence_fails_without_metrics(command, data_folder):
    flags = "--model", "transe", "--optimizer", "sgd", "--lr", 1e30, "--json"
    outcome = command("train", "--data", data_folder, *QUICKLY, *flags)
    assert (outcome.status, outcome.out) == (1, "")
    assert "diverged" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause", "usage"),
    [
        ("train a.csv", "did not expect 'a.csv'", "dist-rte train [--data DATA] [--out OUT]"),
        ("predict run --head New York", "did not expect 'York'", "dist-rte predict RUN [--head HEAD]"),
        ("inspect a.csv", "give --data.", "dist-rte inspect --data DATA"),
        ("export run --out", "give --out a value", "dist-rte export RUN --out OUT"),
        ("neighbors", "give RUN", "dist-rte neighbors RUN [NAMES ...]"),
    ],
)
def test_a_stray_or_missing_argument_gets_the_usage(command, arguments, cause, usage):
    outcome = command(*arguments.split())
    outcome.assert_refused(cause)
    outcome.assert_refused(usage)


def test_a_run_given_as_data_is_refused_and_its_graph_is_offered(command, run_folder):
    command("train", "--data", run_folder).assert_refused(f"Its prepared graph is {run_folder / 'data'}")
    assert command("evaluate", run_folder, "--data", run_folder / "data").status == 0


def test_resuming_compares_the_epochs_done_with_the_default_for_this_graph(command, data_folder):
    arguments = ("train", "--data", data_folder, "--out=run", "--dim=8", "--patience=0", "--json")
    assert command(*arguments, "--epochs=101").json["epochs"] == 101
    assert command(*arguments).json["resumed_from_epoch"] == 101
