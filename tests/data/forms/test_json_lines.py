import pytest

from dist_rte.data.forms.rows import ReadReport
from dist_rte.errors import InputError
from tests.data.graphs import read_cut, read_rows, saved

FIRST = '{"s": "a", "p": "b", "o": "c"}\n'


def test_dates_and_integers_stay_the_text_that_they_are(tmp_path):
    content = '\ufeff{"Tail": 7, "head": "2024-01-02", "relation": "007", "more": [{}]}\r\n\n'
    path = saved(tmp_path / "graph.jsonl", content)
    assert read_rows(path) == [("2024-01-02", "007", "7")]
    mixed = saved(path, content + '{"head": 123456789012345678901, "relation": "null", "Tail": "7"}')
    assert read_rows(mixed)[1] == ("123456789012345678901", "null", "7")


def test_arrays_are_rows_without_a_header_and_labels_are_kept(tmp_path):
    assert read_cut(saved(tmp_path / "a.jsonl", '["a", "b", 3, -1]')) == [("a", "b", "3", False)]
    path = saved(tmp_path / "b.json", '{"x": "a", "y": "b", "label": false}')
    assert read_cut(path, form="jsonl", columns="x,y") == [("a", "related_to", "b", False)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"s": "a", "p": "b"}', "the tail is empty"),
        ('{"s": "a", "p": "b", "o": 1.0}', "the tail is 1.0, not text or an integer"),
        ('{"s": "a", "p": "b", "o": "\\udc00"}', "the line is not"),
        ('{"s": "a", "p": "b", "o": "c", "label": 0}', "the row has a label, but the first rows have none"),
        ('{"s": "a", "p": "b"', "the line is not one JSON value"),
        (FIRST.strip() * 2, "the line is not one JSON value"),
        ("null", "expected a JSON object"),
        pytest.param("[" * 100_000, "", id="deep"),
    ],
)
def test_a_bad_line_stops_the_reading_or_is_counted(tmp_path, line, cause):
    path, report = saved(tmp_path / "graph.jsonl", FIRST * 1500 + line + "\n" + FIRST), ReadReport()
    with pytest.raises(InputError, match=rf"graph\.jsonl, line 1501: {cause}"):
        read_rows(path)
    assert read_cut(path, [20_000], report, skip_bad_rows=True) == [(*"abc",)] * 1501
    assert report.bad_rows == 1


def test_a_negation_counts_although_the_first_rows_lack_its_key(tmp_path):
    late = (
        '{"s": "a", "p": "b", "o": "d", "negated": true}\n{"s": "a", "p": "b", "o": "e", "negated": false}\n'
    )
    rows = read_cut(saved(tmp_path / "graph.jsonl", FIRST * 1500 + late))
    assert rows[-3:] == [(*"abc", True), (*"abd", False), (*"abe", True)]


def test_an_integer_beside_escaped_quotes_is_read(tmp_path):
    content = '{"s": 1, "p": "b", "o": "c"}\n{"s": "a", "p": "b", "o": "\\"c\\""}'
    assert read_rows(saved(tmp_path / "graph.jsonl", content)) == [("1", "b", "c"), ("a", "b", '"c"')]
