import os

import pytest

from dist_rte.errors import InputError
from tests.data.graphs import prepared, read_rows, saved, split_of

FILES = {
    "entity2id.txt": "3\nNew York\t2\n007\t0\n7 1\n",
    "relation2id.txt": "1\r\nis in   0\r\n",
    "train2id.txt": "2\n0 2 0\n1\t2\t0 \n",
    "test2id.txt": "1\n2 1 0",
    "type_constrain.txt": "1\n0\t1\t0\n",
}


def written(folder, files):
    for name, content in files.items():
        saved(folder / name, content)
    return folder


def test_rows_are_head_tail_and_relation_and_get_their_names_from_the_lists(tmp_path):
    folder = written(tmp_path / "data", FILES)
    graph = prepared(folder, tmp_path / "out")
    assert sorted(split_of(graph, "train")) == [("007", "is in", "New York"), ("7", "is in", "New York")]
    assert split_of(graph, "test") == read_rows(folder / "test2id.txt") == [("New York", "is in", "7")]
    os.utime(saved(folder / "relation2id.txt", "1\nlies in\t0\n"), (1, 1))
    assert prepared(folder, tmp_path / "out").relation_names == ["lies in"]


def test_without_lists_the_ids_are_the_names(tmp_path):
    assert read_rows(saved(tmp_path / "train2id.txt", "1\n5 6 0\n")) == [("5", "0", "6")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train2id.txt", "3\n0 2 0\n", "line 1: the count is 3, but 1 rows follow"),
        ("train2id.txt", "0 2 0\n", "line 1: expected the number of rows"),
        ("train2id.txt", "2\n0 2 0\n0 9 0\n", "line 3: the tail '9' is not in entity2id.txt"),
        ("entity2id.txt", "2\na 0\nb 0\n", "lists the id 0 twice"),
        ("entity2id.txt", "2\na 0\na 1\n", "lists the name 'a' twice"),
        ("entity2id.txt", "2\na 0\nb\n", "line 3: expected a name and then its id"),
    ],
)
def test_files_that_disagree_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name},? {message}"):
        read_rows(written(tmp_path, FILES | {name: content}))
