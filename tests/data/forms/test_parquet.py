import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_rte.errors import InputError
from tests.data.graphs import COLUMNS, all_rows, prepared, read_rows


def written(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "graph.parquet", row_group_size=2)
    return tmp_path / "graph.parquet"


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.int16(), pa.uint64()], ids=str
)
def test_text_and_integers_are_both_names(tmp_path, kind):
    column = pa.array(["7", "12", "7"]).cast(kind)
    assert read_rows(written(tmp_path, head=column, relation=column, tail=column)) == [
        (name, name, name) for name in ("7", "12", "7")
    ]


def test_columns_are_found_by_their_usual_names_in_any_order(tmp_path):
    predicates = pa.array(["p", "q"]).dictionary_encode()
    path = written(
        tmp_path, weight=[0.5, 1.5], Object=["a\tb", "c\n"], predicate=predicates, s=["007", "nan"]
    )
    assert read_rows(path) == [("007", "p", "a\tb"), ("nan", "q", "c\n")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tail": ["a", "b", None]}, "row 3: the tail is empty"),
        ({"head": ["a", "", "c"]}, "row 2: the head is empty"),
        ({"head": [b"a", b"b", b"\xff"]}, "row 3: the text is not UTF-8"),
        ({"head": [1.0, 2.0, 3.0]}, "head holds double, not text or integers"),
        ({"head": [[1], [2], [3]]}, "head holds list"),
        ({"label": [1, None, 0]}, "row 2: the label is ''"),
        ({"label": [1, 1, 2]}, "row 3: the label is '2'"),
    ],
)
def test_a_bad_value_is_refused_with_its_place_and_cause(tmp_path, change, message):
    columns = dict.fromkeys(("head", "relation", "tail"), ("a", "b", "c")) | change
    with pytest.raises(InputError, match=rf"graph\.parquet.* {message}"):
        read_rows(written(tmp_path, **columns))


def test_columns_of_unknown_names_are_not_guessed_at(tmp_path):
    with pytest.raises(InputError, match="does not say which columns are head and tail"):
        read_rows(written(tmp_path, x=["a"], y=["b"], z=["c"]))
    assert read_rows(tmp_path / "graph.parquet", columns="z,y,1") == [("c", "b", "a")]


def test_a_hive_layout_gives_back_the_columns_in_its_folders_names(tmp_path):
    rows = [("a", "x/y z", "b"), ("c", "007", "d"), ("e", "007", "f"), ("g", "7", "h")]
    table = pa.table(list(zip(*rows, strict=True)), COLUMNS).append_column("label", [[1, 1, -1, 1]])
    pq.write_to_dataset(table, tmp_path / "hive", partition_cols=["relation", "label"])
    for source in (tmp_path / "hive", tmp_path / "hive" / "**" / "*.parquet"):
        assert sorted(read_rows(source)) == rows
        assert all_rows(prepared(source, tmp_path / "out")) == rows[:2] + rows[3:]


def test_a_long_name_in_a_dictionary_is_refused_before_it_is_spelt_out_for_each_row(tmp_path):
    heads = pa.DictionaryArray.from_arrays([0] * 30_000, ["x" * 500_000])
    table = pa.table({"head": heads, "tail": range(30_000)})
    pq.write_table(table, tmp_path / "graph.parquet", store_schema=False)
    with pytest.raises(InputError, match="row 1: the head is over 65,536 bytes"):
        read_rows(tmp_path / "graph.parquet")


@pytest.mark.parametrize("content", [b"", b"a\tb\tc\n" * 10])
def test_a_file_that_is_not_parquet_is_refused(tmp_path, content):
    (tmp_path / "graph.parquet").write_bytes(content)
    with pytest.raises(InputError, match=r"graph\.parquet as Parquet"):
        read_rows(tmp_path / "graph.parquet")
