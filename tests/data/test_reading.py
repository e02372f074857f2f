import subprocess
import sys

import pytest

from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.reading import divide, read_piece
from dist_rte.data.sources import find_files
from dist_rte.errors import TransientError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from tests.data.graphs import random_graph, read_rows, rows_of, write_parquet, write_tsv
from tests.data.server import serving


@pytest.mark.parametrize("share_bytes", [700, 5_000, 10**9])
def test_shares_of_any_size_hold_every_row_once_in_input_order(tmp_path, share_bytes):
    rows = random_graph(900, 100)
    write_tsv(tmp_path / "a.tsv", rows[:300])
    write_tsv(tmp_path / "b.tsv", [])
    write_parquet(tmp_path / "c.parquet", rows[300:], row_group_size=70)
    shares = divide(find_files(Location.of(tmp_path))["train"], share_bytes, ReadingSettings())
    assert (len(shares) > 1) == (share_bytes < 10**9)
    assert (
        rows_of(table for share in shares for piece in share for table in read_piece(piece, ReadReport()))
        == rows
    )


def test_a_folder_of_splits_is_read_whole_whatever_the_labels(tmp_path):
    write_tsv(tmp_path / "test.tsv", [("d", "e", "f", -1)])
    write_tsv(tmp_path / "train.tsv", [("a", "b", "c")])
    assert read_rows(tmp_path) == [("a", "b", "c"), ("d", "e", "f")]


@pytest.mark.parametrize("name", ["graph.tsv", "graph.tsv.gz", "graph.tsv.xz", "graph.parquet", "graph.ttl"])
def test_a_failure_of_storage_is_not_blamed_on_the_data(tmp_path, monkeypatch, name):
    def silent(*_):
        raise TransientError("no answer")

    monkeypatch.setattr(Location, "read", silent)
    with pytest.raises(TransientError):
        read_rows(write_tsv(tmp_path / name, random_graph(10, 10)))


def test_the_data_layer_imports_neither_torch_nor_ray():
    script = "import sys, dist_rte.data.prepare; sys.exit('torch' in sys.modules or 'ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_file_of_many_blocks_is_read_from_a_server_that_ignores_ranges(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    rows = random_graph(150_000, 1000)
    write_tsv(tmp_path / "graph.tsv", rows)
    write_parquet(tmp_path / "graph.parquet", rows)
    with serving(tmp_path) as url:
        assert read_rows(f"{url}/graph.tsv") == read_rows(f"{url}/graph.parquet") == rows
