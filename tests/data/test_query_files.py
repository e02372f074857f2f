import gzip

import pytest

from dist_rte.data.reading import read_names, read_queries
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from tests.data.graphs import rows_of, saved, write_parquet

QUERIES = [("a, b", "r", None), (None, "r", "7")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("asked.tsv", "a, b\tr\t\n\tr\t7\n"),
        ("asked.txt.gz", gzip.compress(b"tail\trelation\thead\r\n\tr\ta, b\r\n7\tr\r\n", mtime=0)),
        ("asked.csv", 'head,relation,tail\n"a, b",r,\n,r,7\n'),
        ("asked.jsonl", '{"head": "a, b", "relation": "r"}\n{"relation": "r", "tail": 7}\n'),
        ("asked.jsonl", '["a, b", "r", null]\n[null, "r", 7]\n'),
    ],
)
def test_queries_are_the_same_in_every_form(tmp_path, name, content):
    assert rows_of(read_queries(Location.of(saved(tmp_path / name, content)))) == QUERIES


def test_queries_are_read_from_parquet(tmp_path):
    assert rows_of(read_queries(Location.of(write_parquet(tmp_path / "asked.parquet", QUERIES)))) == QUERIES


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        ("relation,tail\nr,b", {}),
        ("p;o\nr;b", {}),
        ("ill,use\nb,r", {"columns": "drug,use,ill"}),
        ("b|r|", {"columns": "3,2,1", "separator": "pipe"}),
    ],
)
def test_queries_may_lack_a_column(tmp_path, content, reading):
    source = Location.of(saved(tmp_path / "asked.csv", content))
    assert rows_of(read_queries(source, ReadingSettings.parse(reading))) == [(None, "r", "b")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.txt", "\ufeffa, b\r\n\r\n# 7\r\n"),
        ("names.tsv.gz", gzip.compress(b"id\tname\n1\ta, b\n2\t# 7\n", mtime=0)),
        ("names.csv", 'name\n"a, b"\n# 7\n'),
        ("names.csv", '"a, b"\n# 7\n'),
        ("names.csv", "id;Name\n1;a, b\n2;# 7\n"),
        ("names.jsonl", '{"name": "a, b"}\n{"name": "# 7"}'),
        ("names.jsonl", '"a, b"\n"# 7"'),
    ],
)
def test_names_are_the_same_in_every_form(tmp_path, name, content):
    assert rows_of(read_names(Location.of(saved(tmp_path / name, content)))) == [("a, b",), ("# 7",)]


def test_a_plain_list_has_no_header(tmp_path):
    assert rows_of(read_names(Location.of(saved(tmp_path / "names.txt", "name\nid\n")))) == [
        ("name",),
        ("id",),
    ]


def test_a_table_that_does_not_say_which_column_has_the_names_is_refused(tmp_path):
    with pytest.raises(InputError, match="a column called name, or only one column"):
        list(read_names(Location.of(saved(tmp_path / "names.csv", "a,b\nc,d\n"))))
