import shutil

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.data.graphs import write_tsv
from tests.fixtures.graphs import clustered_splits, train_quickly
from tests.fixtures.scores import numpy_scores
from tests.inference.conftest import RTE

TRIPLES = clustered_splits()["test"]


def read(url):
    with fsspec.open(url) as file:
        return pq.read_table(file)


def assert_reproduces_scores(command, run, out, tmp_path):
    assert command("export", run, "--out", out).status == 0
    tables = [read(f"{out}/{name}.parquet") for name in ("entities", "relations")]
    entities, relations = ({row.pop("name"): row for row in table.to_pylist()} for table in tables)
    manifold, norm = (tables[0].schema.metadata[key].decode() for key in (b"manifold", b"norm"))
    expected = [
        numpy_scores(
            entities[head]["embedding"], relations[name], entities[tail]["embedding"], manifold, norm
        )
        for head, name, tail in TRIPLES
    ]
    rows = command("score", run, write_tsv(tmp_path / "asked.tsv", TRIPLES)).rows[1:]
    assert [len(table) for table in tables] == [90, 3]
    assert [float(row[3]) for row in rows] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    "given",
    [
        {"manifold": "H4xS2xE2", "workers": 3},
        {"manifold": "spherical", "optimizer": "adam"},
        {"model": "transe", "norm": "l1"},
        {"model": "transe", "dim": 1},
    ],
    ids=str,
)
def test_the_two_files_reproduce_the_scores_after_the_data_is_gone(command, data_folder, tmp_path, given):
    train_quickly(shutil.copytree(data_folder, tmp_path / "data"), tmp_path / "run", **RTE | given)
    shutil.rmtree(tmp_path / "data")
    assert_reproduces_scores(
        command, (tmp_path / "run").rename(tmp_path / "moved"), tmp_path / "out", tmp_path
    )


def test_a_run_on_s3_exports_to_s3(command, data_folder, s3_url, tmp_path):
    train_quickly(data_folder, f"{s3_url}/run", **RTE)
    for _ in range(2):
        assert_reproduces_scores(command, f"{s3_url}/run", f"{s3_url}/out", tmp_path)
        assert command("export", f"{s3_url}/run", "--out", f"{s3_url}/out", "--format=numpy").status == 0


def test_embeddings_are_ambient_coordinates_with_x0_first(command, model):
    command("export", model.run.location, "--out", "out")
    entities, relations = read("out/entities.parquet"), read("out/relations.parquet")
    assert (entities.column_names, relations.column_names) == (
        ["name", "embedding"],
        ["name", "length", "point"],
    )
    assert all(isinstance(length, float) for length in relations["length"].to_pylist())
    x = np.array(entities["embedding"].to_pylist())
    assert x.shape == (90, 10)
    assert x[:, 0] == pytest.approx(np.sqrt(1 + np.square(x[:, 1:5]).sum(1)), rel=1e-5)
    assert np.linalg.norm(x[:, 5:8], axis=1) == pytest.approx(1, rel=1e-5)


def test_an_export_replaces_an_earlier_one_and_nothing_else(command, run_folder, tmp_path):
    assert [command("export", run_folder, "--out", "out").status for _ in range(2)] == [0, 0]
    (tmp_path / "out" / "relations.parquet").write_text("mine")
    command("export", run_folder, "--out", "out").assert_refused("not an earlier export")
    assert (tmp_path / "out" / "relations.parquet").read_text() == "mine"
