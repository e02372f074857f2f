import csv

import pyarrow.parquet as pq
import pytest

from tests.data.graphs import AWKWARD_NAMES, random_graph, write_tsv

COUNTS = ("entities", "relations", "triples")


@pytest.mark.parametrize("kind", ["family", "power-law"])
def test_a_generated_graph_is_prepared_and_trained_with_the_same_counts(command, kind):
    written = command("generate", kind, "--out", "data", "--entities", 200, "--json").json["triples"]
    counts = command("prepare", "--data", "data", "--out", "prepared", "--json").json
    summary = command("train", "--data", "prepared", "--epochs", 1, "--dim", 4, "--json").json
    assert counts == {name: summary[name] for name in COUNTS}
    assert written / 2 < counts["triples"] < written


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("prepare --data nowhere --out out", "nowhere"),
        ("prepare --out out", "--data"),
        ("generate family --out out --triples 5", "power-law"),
        ("generate family --out out --seed -1", "seed"),
        ("generate power-law --out out --seed -1", "seed"),
        ("generate power-law --out out --entities 0", "entities"),
        ("generate power-law --out out --relations 0", "relation"),
        ("generate tree --out out", "tree"),
        ("trian", "trian"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(command, tmp_path, arguments, cause):
    command(*arguments.split()).assert_refused(cause)
    assert not list(tmp_path.iterdir())


def test_prepare_shows_the_summary_and_keeps_its_json_to_the_counts(command, tmp_path):
    write_tsv(tmp_path / "graph.tsv", ["abc", "abc", "aba", "a"])
    arguments = ("prepare", "--data", "graph.tsv", "--out", "out")
    command(*arguments).assert_refused("line 4")
    assert tuple(command(*arguments, "--skip-bad-rows", "--json").json) == COUNTS
    shown = dict(line.split() for line in command(*arguments, "--skip-bad-rows").out.splitlines())
    assert [shown[count] for count in ("repeated_rows", "self_loops", "skipped_rows")] == ["1", "1", "1"]


def test_a_run_resumes_without_its_reading_flags_and_refuses_others(command, tmp_path):
    write_tsv(
        tmp_path / "graph.dat", [(head, tail, relation) for head, relation, tail in random_graph(300, 20)]
    )
    arguments = ("train", "--data", "graph.dat", "--out", "run", "--dim", 4, "--json", "--epochs")
    first = command(*arguments, 1, "--form", "tsv", "--columns", "1,3,2")
    assert first.json["relations"] == 7
    assert "Import: repeated rows" in first.err
    for epochs in (2, 3):
        assert command(*arguments, epochs).json["resumed_from_epoch"] == epochs - 1
    command(*arguments, 4, "--columns", "1,2,3").assert_refused("the data differs")
    again = command("evaluate", "run", "--data", "graph.dat", "--form", "tsv", "--columns", "1,3,2", "--json")
    assert again.json["mrr"] == command("evaluate", "run", "--json").json["mrr"]


def test_names_come_back_unchanged_from_csv_through_every_command(command, tmp_path):
    names = [*AWKWARD_NAMES, "Smith, J.", "http://x.org/a.b#c"]
    rows = list(zip(names, reversed(names), [*names[1:], names[0]], strict=True))
    with (tmp_path / "graph.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Subject", "Predicate", "Object"), *rows])
    assert command("train", "--data", "graph.csv", "--out", "run", "--epochs", 1, "--dim", 4).status == 0
    assert [row[:3] for row in command("score", "run", "graph.csv").rows[1:]] == rows
    predicted = command("predict", "run", "--head", "007", "--relation", "nan", "--top", 99, "--known").rows
    assert sorted(row[:3] for row in predicted[1:]) == sorted(
        ("007", "nan", name) for name in {*names} - {"007"}
    )
    assert command("export", "run", "--out", "export").status == 0
    for table in ("entities", "relations"):
        assert sorted(pq.read_table(tmp_path / "export" / f"{table}.parquet")["name"].to_pylist()) == sorted(
            names
        )
