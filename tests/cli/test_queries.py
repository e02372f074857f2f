import gzip
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.cells import cell_len

import dist_rte
from tests.data.graphs import AWKWARD_NAMES, contents, tsv, write_parquet, write_tsv
from tests.inference.conftest import NO_TSV, ODD_NAMES, odd_run

__all__ = ["odd_run"]

HEADER = ("head", "relation", "tail", "score")


@pytest.mark.parametrize("form", ["tsv", "labelled", "gzip", "parquet"])
def test_score_keeps_the_order_repeats_and_spelling_of_its_input(command, run_folder, tmp_path, form):
    rows = [(name, "shift 2", "007") for name in AWKWARD_NAMES[::-1]] * 2
    (tmp_path / "asked.tsv.gz").write_bytes(gzip.compress(tsv(rows).encode()))
    files = {
        "tsv": write_tsv(tmp_path / "asked.tsv", rows),
        "labelled": write_tsv(tmp_path / "labelled.tsv", [(*row, n % 2) for n, row in enumerate(rows)]),
        "gzip": tmp_path / "asked.tsv.gz",
        "parquet": write_parquet(tmp_path / "asked.parquet", rows),
    }
    header, *scored = command("score", run_folder, files[form]).rows
    assert (header, [row[:3] for row in scored]) == (HEADER, rows)
    model = dist_rte.load(run_folder)
    assert [float(row[3]) for row in scored] == pytest.approx([model.score(*row).item() for row in rows])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("e20", "shift 0", "nobody"), "nobody"),
        (("e20", "likes", "e21"), "likes"),
        (("e20", "e21"), "asked.tsv"),
    ],
)
def test_score_refuses_a_row_that_it_cannot_score(command, run_folder, tmp_path, row, cause):
    file = write_tsv(tmp_path / "asked.tsv", [("e20", "shift 0", "e21"), row])
    command("score", run_folder, file).assert_refused(cause)


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD_NAMES)
def test_every_command_takes_and_gives_a_name_as_it_is_spelt(command, odd_run, tmp_path, name):
    def rows(*arguments):
        return command(arguments[0], odd_run, "--json", *arguments[1:]).json["rows"]

    asked = write_parquet(tmp_path / "asked.parquet", [(name, name, "plain")])
    for row in rows("score", asked) + rows("classify", asked):
        assert (row["head"], row["relation"]) == (name, name)
    (row,) = rows("predict", "--tail=plain", f"--relation={name}", f"--candidates={name}", "--known")
    assert [row[role] for role in HEADER[:3]] == [name, name, "plain"]
    (row,) = rows("predict", f"--tail={name}", f"--relation={name}", "--candidates=plain", "--known")
    assert [row[role] for role in HEADER[:3]] == ["plain", name, name]
    (row,) = rows("predict", f"--head={name}", "--tail=plain", f"--candidates={name}", "--known")
    assert row["relation"] == name
    others = sorted(row["name"] for row in rows("neighbors", "--top=99", "--", name))
    assert others == sorted({*ODD_NAMES, "plain"} - {name})
    (row,) = rows("embeddings", "--", name)
    assert row == {"name": name, "embedding": dist_rte.load(odd_run).embeddings(name)[0].tolist()}


def test_tsv_keeps_each_name_that_it_can_hold_and_warns_of_formulas(command, odd_run, tmp_path):
    triples = [(name, name, name) for name in ODD_NAMES if name not in NO_TSV]
    outcome = command("score", odd_run, write_parquet(tmp_path / "asked.parquet", triples))
    assert [row[:3] for row in outcome.rows[1:]] == triples
    assert outcome.err.count("spreadsheet") == 1
    assert "spreadsheet" not in command("embeddings", odd_run, "007").err


@pytest.mark.parametrize("name", NO_TSV)
def test_tsv_says_when_it_cannot_hold_a_name(command, odd_run, name):
    command("neighbors", odd_run, "plain", "--candidates", name).assert_refused(
        f"cannot hold the name {name!r}"
    )


def test_a_terminal_gets_aligned_columns_and_no_name_that_it_would_obey(command, odd_run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    header, _, *lines = command("neighbors", odd_run, "plain", "--top", 99).out.removesuffix("\n").split("\n")
    assert header.split() == ["name", "distance"]
    assert all(line.isprintable() for line in lines)
    assert {cell_len(line) for line in lines} == {cell_len(header)}
    shown = {line.rpartition("  ")[0].rstrip() for line in lines}
    assert len(shown) == len(ODD_NAMES)
    assert {"[bold]x[/bold]", ":smile:", "007", "東京", "' padded '", "'\\x1b[2J'", "'two\\nlines'"} <= shown


def test_the_commands_print_what_python_returns(command, run_folder, tmp_path):
    model, triples = dist_rte.load(run_folder), [("e20", "shift 0", "e29"), ("e20", "shift 1", "e50")]
    (tmp_path / "some.txt").write_bytes("\ufeffe30\r\n\r\n007\r\n padded ".encode())
    cases = {
        ("classify", write_tsv(tmp_path / "asked.tsv", triples)): model.classify(*zip(*triples, strict=True)),
        ("predict", "--head=e20", "--tail=e21", "--top=2"): model.predict(head="e20", tail="e21", top=2),
        ("predict", "--tail=e20", "--relation=shift 2", "--type-constrained", "--top=90"): model.predict(
            tail="e20", relation="shift 2", type_constrained=True, top=90
        ),
        ("neighbors", "e20", "7", "--top=3"): model.neighbors(["e20", "7"], 3),
        ("neighbors", "e20", "--candidates-file=some.txt", "--candidates", "7", "NA"): model.neighbors(
            "e20", candidates=["e30", "007", " padded ", "7", "NA"]
        ),
    }
    for (name, *options), table in cases.items():
        assert command(name, run_folder, *options, "--json").json == {"rows": table.to_pylist()}
        header, *rows = command(name, run_folder, *options).rows
        texts = pa.table(list(zip(*rows, strict=True)), header)
        assert texts.cast(table.schema).to_pylist() == table.to_pylist()


def test_no_answers_are_a_header_or_an_empty_list(command, run_folder):
    arguments = "neighbors", run_folder, "e20", "--candidates", "e20"
    assert command(*arguments).rows == [("name", "distance")]
    assert command(*arguments, "--json").json == {"rows": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict --head e20", "either"),
        ("predict --head e20 --tail e21 --relation r", "either"),
        ("predict --head e20 --tail e21 --top 0", "top"),
        ("predict --head E20 --tail e21", "did you mean 'e20'"),
        ("predict --head e20 --relation shift0", "did you mean 'shift 0'"),
        ("predict --head e20 --tail e21 --candidates e22", "no relation named 'e22'"),
        ("predict --head e20 --tail e21 --out a.parquet", "for --queries"),
        ("predict --head e20 --queries q.parquet", "not both"),
        ("predict --queries nowhere.parquet", "nowhere.parquet"),
        ("predict --queries mine.parquet", "as Parquet"),
        ("predict --queries q.parquet --workers 2", "needs --out"),
        ("predict --queries q.parquet --out a.tsv", ".parquet"),
        ("predict --queries q.parquet --out q.parquet", "the input too"),
        ("predict --queries q.parquet --out mine.parquet", "earlier answers"),
        ("predict --queries q.parquet --out mine.parquet/a.parquet", "is a file"),
        ("predict --queries q.parquet --out a.parquet", "query 1 (counting from 0) has 1"),
        ("neighbors", "name of an entity"),
        ("neighbors --queries q.parquet", "a column called name"),
        ("neighbors e20 --candidates-file nowhere.txt", "nowhere.txt"),
        ("neighbors \udcff", "must be text"),
        ("embeddings", "name of an entity"),
        ("score q.parquet --columns a", "columns"),
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(command, run_folder, tmp_path, arguments, cause):
    pq.write_table(pa.table({"head": ["e20", "e21"], "relation": ["shift 0", None]}), tmp_path / "q.parquet")
    (tmp_path / "mine.parquet").write_text("mine")
    before, (name, *options) = contents(tmp_path), arguments.split()
    command(name, run_folder, *options).assert_refused(cause)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["score", "classify"])
def test_triples_are_read_with_the_flags_of_train(command, run_folder, tmp_path, name):
    (tmp_path / "asked.csv").write_bytes('note;to;kind;of\r\né;007;shift 1;"""quoted"""\r\n'.encode("cp1252"))
    _, row = command(name, run_folder, "asked.csv", "--columns=of,kind,to", "--encoding=cp1252").rows
    assert row[:3] == ('"quoted"', "shift 1", "007")
