import gzip

import pyarrow as pa
import pytest

import dist_rte
from dist_rte.data.given import source_of
from dist_rte.data.reading import read_triples
from dist_rte.errors import InputError
from dist_rte.inference.run_reading import RunReading
from dist_rte.settings import ReadingSettings
from tests.data.graphs import prepared, write_parquet, write_tsv
from tests.fixtures.graphs import train_quickly

TRIPLE = ("wren, común", "eats", "vole")
FACTS = [TRIPLE, ("vole", "eats", "newt"), ("newt", "fears", "vole")]
BACKWARDS = {"columns": "3,2,1"}
BY_NAME = {"columns": "hunter,verb,prey"}
PIPES = {"separator": "pipe"}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    return prepared(write_tsv(folder / "facts.tsv", FACTS), folder / "ready")


def read(graph, stored, data, **given):
    source = source_of(data)
    reading = RunReading(ReadingSettings.parse(stored), graph).for_queries(source, given)
    return [tuple(row.values()) for table in read_triples(source, reading) for row in table.to_pylist()]


@pytest.mark.parametrize(
    ("stored", "name", "text"),
    [
        (BACKWARDS, "q.tsv", "vole\teats\twren, común"),
        (BACKWARDS, "q.jsonl", '["vole", "eats", "wren, común"]'),
        (BACKWARDS, "q.csv", 'head,relation,tail\n"wren, común",eats,vole'),
        (BY_NAME, "q.tsv", "prey\thunter\tverb\nvole\twren, común\teats"),
        (BY_NAME, "q.tsv", "wren, común\teats\tvole"),
        (BY_NAME | {"header": "yes"}, "q.tsv", "wren, común\teats\tvole"),
        (BY_NAME, "q.jsonl", '{"tail": "vole", "head": "wren, común", "relation": "eats"}'),
        ({"columns": "2,3,4"}, "q.tsv", "wren, común\teats\tvole"),
        ({"columns": "2,3,4"}, "q.tsv", "subject\tpredicate\tobject\nwren, común\teats\tvole"),
        ({"columns": "1,2,3,5"}, "q.tsv", "wren, común\teats\tvole"),
        (BACKWARDS | {"header": "yes"}, "q.tsv", "x\ty\tz\nvole\teats\twren, común"),
        ({"header": "no"}, "q.tsv", "head\trelation\ttail\nwren, común\teats\tvole"),
        (PIPES, "q.txt", "wren, común|eats|vole"),
        (PIPES, "q.csv", 'head,relation,tail\n"wren, común",eats,vole'),
        (PIPES, "q.tsv", "wren, común\teats\tvole"),
        ({"separator": "space"}, "q.tsv", "wren, común\teats\tvole"),
        ({"form": "tsv"}, "q.dat", "wren, común\teats\tvole"),
        ({"form": "tsv"}, "q.csv", '"wren, común",eats,vole'),
        ({"form": "csv"}, "q.txt", '"wren, común",eats,vole'),
        ({"form": "csv"}, "q.tsv", '"wren, común"\teats\tvole'),
        ({"form": "jsonl"}, "q.txt", "wren, común\teats\tvole"),
        ({"trim_spaces": True}, "q.tsv", "wren, común \t eats\tvole"),
    ],
)
def test_the_flags_of_the_run_apply_where_they_can(graph, tmp_path, stored, name, text):
    (tmp_path / name).write_text(text + "\n")
    assert read(graph, stored, tmp_path / name) == [TRIPLE]


def test_compressed_text_has_the_encoding_of_the_run(graph, tmp_path):
    (file := tmp_path / "q.txt.gz").write_bytes(gzip.compress("vole|eats|wren, común\n".encode("utf-16")))
    assert read(graph, BACKWARDS | PIPES | {"encoding": "utf-16"}, file) == [TRIPLE]


def test_printed_answers_are_read_back_whatever_the_flags_of_the_run(graph, tmp_path):
    file = write_tsv(tmp_path / "q.tsv", [("head", "relation", "tail", "score"), (*TRIPLE, -1.5)])
    stored = PIPES | {"columns": "tail,relation,head", "encoding": "cp1252", "header": "no", "form": "csv"}
    assert read(graph, stored, file) == [TRIPLE]


@pytest.mark.parametrize("stored", [BACKWARDS | PIPES, BY_NAME | {"form": "csv", "encoding": "cp1252"}])
def test_parquet_and_rows_in_memory_speak_for_themselves(graph, tmp_path, stored):
    assert read(graph, stored, write_parquet(tmp_path / "q.parquet", [TRIPLE])) == [TRIPLE]
    assert read(graph, stored, [TRIPLE]) == [TRIPLE]


def test_a_table_in_memory_may_have_the_columns_of_the_run(graph):
    table = pa.table({"prey": ["vole"], "verb": ["eats"], "hunter": [TRIPLE[0]]})
    assert read(graph, BY_NAME, table) == [TRIPLE]


def test_given_flags_win(graph, tmp_path):
    assert read(graph, BACKWARDS, write_tsv(tmp_path / "q.tsv", [TRIPLE]), columns="1,2,3") == [TRIPLE]


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [
        ("3,2,1", [("subject", "predicate", "object"), TRIPLE], "says --columns 1,2,3"),
        ("4,2,1", [TRIPLE], "has 3 columns"),
    ],
)
def test_an_order_that_is_in_doubt_is_refused(graph, tmp_path, columns, rows, message):
    with pytest.raises(InputError, match=message):
        read(graph, {"columns": columns}, write_tsv(tmp_path / "q.tsv", rows))


def test_commands_read_as_the_run_did(command, tmp_path):
    facts = write_tsv(tmp_path / "train.tsv", [row[::-1] for row in FACTS])
    train_quickly(facts, tmp_path / "run", **BACKWARDS)
    assert [row[:3] for row in command("score", "run", facts).rows[1:]] == FACTS
    unseen = ("newt", "eats", TRIPLE[0])
    asked = command("evaluate", "run", "--data", write_tsv(tmp_path / "ask.tsv", [unseen[::-1]]), "--json")
    assert asked.json["mrr"] == dist_rte.load("run").evaluate([unseen])["mrr"]
    command("neighbors", "run", "vole", "--separator=pipe").assert_refused("--separator is for --queries")
