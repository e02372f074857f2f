import subprocess
import sys

import pytest

from dist_rte.data.reading import divide, read_piece
from dist_rte.data.sources import find_files
from dist_rte.errors import PassingError
from dist_rte.storage import Location
from tests.data.graphs import random_graph, read_rows, rows_of, write_parquet, write_tsv


@pytest.mark.parametrize("share_bytes", [700, 5_000, 10**9])
def test_shares_of_any_size_hold_every_row_once_in_input_order(tmp_path, share_bytes):
    rows = random_graph(900, 100)
    write_tsv(tmp_path / "a.tsv", rows[:300])
    write_tsv(tmp_path / "b.tsv", [])
    write_parquet(tmp_path / "c.parquet", rows[300:], row_group_size=70)
    shares = divide(find_files(Location.of(tmp_path))["train"], share_bytes)
    assert (len(shares) > 1) == (share_bytes < 10**9)
    assert rows_of(table for share in shares for piece in share for table in read_piece(piece)) == rows


def test_a_folder_of_splits_is_read_whole_whatever_the_labels(tmp_path):
    write_tsv(tmp_path / "test.tsv", [("d", "e", "f", -1)])
    write_tsv(tmp_path / "train.tsv", [("a", "b", "c")])
    assert read_rows(tmp_path) == [("a", "b", "c"), ("d", "e", "f")]


@pytest.mark.parametrize("name", ["graph.tsv", "graph.tsv.gz", "graph.parquet"])
def test_a_failure_of_storage_is_not_blamed_on_the_data(tmp_path, monkeypatch, name):
    def silent(*_):
        raise PassingError("no answer")

    monkeypatch.setattr(Location, "read", silent)
    with pytest.raises(PassingError):
        read_rows(write_tsv(tmp_path / name, random_graph(10, 10)))


def test_the_data_layer_imports_neither_torch_nor_ray():
    script = "import sys, dist_rte.data.prepare; sys.exit('torch' in sys.modules or 'ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
