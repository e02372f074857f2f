from collections import namedtuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dist_rte.errors import InputError
from tests.data.graphs import COLUMNS, prepared, read_rows, split_of, write_tsv

ROWS = [("1", "2", "3"), ("4", "5", "6")]
FRAME = pd.DataFrame(ROWS, columns=["subject", "predicate", "object"])
Backwards = namedtuple("Backwards", COLUMNS[::-1])
KINDS = {
    "rows that mix text and integers": [(1, "2", 3), ["4", 5, np.int64(6)]],
    "rows below a header": [COLUMNS, *ROWS],
    "named tuples": [Backwards(*row[::-1]) for row in ROWS],
    "records": FRAME.to_dict("records"),
    "columns": FRAME.to_dict("list"),
    "an array of text": np.array(ROWS),
    "an array of integers": np.array(ROWS, int),
    "a structured array": FRAME.to_records(index=False),
    "pandas": FRAME.iloc[:, ::-1].assign(other=[object(), 1.5]),
    "pandas without names": pd.DataFrame(ROWS),
    "pandas with categories": FRAME.astype("category"),
    "Arrow": pa.table(FRAME),
    "an Arrow batch": pa.table(FRAME).to_batches()[0],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_the_same_rows(kind):
    assert read_rows(KINDS[kind]) == ROWS


def test_a_mapping_of_splits_is_the_graph_that_a_folder_of_them_is(tmp_path):
    test = [("1", "2", "6", 1), ("4", "2", "9", -1)]
    for split, rows in {"train": ROWS, "valid": ROWS[:1], "test": test}.items():
        write_tsv(tmp_path / "data" / f"{split}.tsv", rows)
    splits = {
        "test": iter(test),
        "dev": tmp_path / "data" / "valid.tsv",
        "train": pa.table(FRAME).to_reader(),
    }
    assert (
        prepared(splits, tmp_path / "a").fingerprint
        == prepared(tmp_path / "data", tmp_path / "b").fingerprint
    )


def test_changed_rows_replace_the_prepared_ones(tmp_path):
    prepared(ROWS, tmp_path)
    assert split_of(prepared({"train": ROWS[:1], "test": []}, tmp_path), "train") == ROWS[:1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([*ROWS, ("a", "b")], "the data, row 3: expected 3 values"),
        ({"train": ROWS, "test": [("a", None, "c")]}, "the test data, row 1: the relation is empty"),
        (FRAME.assign(object=["a", np.nan]), "row 2: the tail is empty"),
        ([("a", "b", "c"), ("a", "b", 1.5)], "row 2: 1.5 is not text or an integer"),
        (np.ones((2, 3)), "column 1 holds double"),
        (FRAME.set_axis([*"xyz"], axis=1), "--columns"),
        (["abc", "def"], "must be rows of head, relation and tail"),
        ({"test": ROWS}, "splits must be train"),
        ({"train": ROWS, "tset": ROWS}, "not train, tset"),
        ({"head": ["a"], "tail": []}, "columns of one length"),
        (7, "data must be a path"),
    ],
)
def test_bad_data_is_refused_with_its_row_and_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_rows(data)


def test_a_name_that_pandas_lost_is_explained():
    with pytest.raises(InputError, match=r"row 2: the tail is empty.*keep_default_na=False"):
        read_rows(pd.DataFrame([("a", "r", "b"), ("a", "r", None)]))
