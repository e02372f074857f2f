from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dist_rte
from dist_rte.api import model as api
from dist_rte.errors import InputError
from dist_rte.inference import batch
from dist_rte.storage import Location
from harness.driver import DriverProcess
from harness.ray_nodes import ray_nodes
from harness.threads import Threads
from tests.data.graphs import write_parquet
from tests.fixtures.graphs import train_quickly
from tests.inference.conftest import KNOWN, NAMES, ODD_NAMES

TRIPLES = sorted(KNOWN)[::40]
QUERIES = pa.table(
    [
        [None if place % 3 == column else row[column] for place, row in enumerate(TRIPLES)]
        for column in range(3)
    ],
    ["head", "relation", "tail"],
)


def assert_holds(file, expected):
    written = pq.read_table(file)
    assert written.column_names == expected.column_names
    for name in expected.column_names:
        assert written[name].to_pylist() == pytest.approx(expected[name].to_pylist(), abs=1e-12)


def predictions(model, **options):
    return model.predict(**dict(zip(QUERIES.column_names, QUERIES.columns, strict=True)), **options)


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_files_get_the_answers_of_a_batch_in_memory(trained, tmp_path, monkeypatch, workers):
    monkeypatch.setattr(api, "open_cluster", lambda settings: nullcontext(Threads()))
    monkeypatch.setattr(batch, "_ROWS_IN_A_BATCH", 32)
    model, out = trained(model="rte", biases=True, reciprocal=True), tmp_path / "answers.parquet"
    pq.write_table(QUERIES, queries := tmp_path / "queries.parquet")
    pq.write_table(pa.table({"who": NAMES}), names := tmp_path / "names.parquet")
    triples, judged = (
        write_parquet(tmp_path / "triples.parquet", TRIPLES),
        model.classify(*zip(*TRIPLES, strict=True)),
    )

    assert model.score_file(triples, out, workers=workers) == len(TRIPLES)
    assert_holds(out, judged.drop_columns(["threshold", "label"]))
    model.classify_file(triples, out, workers=workers)
    assert_holds(out, judged)
    model.predict_file(queries, out, top=3, type_constrained=True, workers=workers)
    assert_holds(out, predictions(model, top=3, type_constrained=True))
    model.neighbors_file(names, out, top=2, candidates=iter(NAMES[:50]), workers=workers)
    assert_holds(out, model.neighbors(NAMES, 2, candidates=NAMES[:50]))


def test_queries_may_be_parts_with_other_usual_names_and_types(model, tmp_path):
    (tmp_path / "parts").mkdir()
    relation = pa.array(["shift 1"]).dictionary_encode()
    pq.write_table(
        pa.table({"note": [0.5], "Object": [7], "predicate": relation}), tmp_path / "parts/0.parquet"
    )
    pq.write_table(
        pa.table({"head": [""], "relation": relation, "tail": ["007"]}), tmp_path / "parts/1.parquet"
    )
    model.predict_file(tmp_path / "parts", tmp_path / "answers.parquet")
    assert_holds(tmp_path / "answers.parquet", model.predict(tail=["7", "007"], relation="shift 1"))


def test_no_queries_give_a_file_without_rows(model, tmp_path):
    pq.write_table(QUERIES[:0], tmp_path / "queries.parquet")
    assert model.predict_file(tmp_path / "queries.parquet", tmp_path / "answers.parquet") == 0
    assert pq.read_schema(tmp_path / "answers.parquet").types == predictions(model).schema.types


def test_a_late_unknown_name_leaves_the_earlier_answers(model, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_ROWS_IN_A_BATCH", 4)
    model.score_file(write_parquet(tmp_path / "good.parquet", TRIPLES[:1]), out := tmp_path / "out/a.parquet")
    with pytest.raises(InputError, match="nobody"):
        model.score_file(write_parquet(tmp_path / "bad.parquet", [*TRIPLES, ("nobody", "shift 0", "7")]), out)
    assert [len(pq.read_table(file)) for file in out.parent.iterdir()] == [1]


def test_names_come_back_unchanged(odd_run, tmp_path):
    pq.write_table(pa.table({"head": ODD_NAMES, "relation": ODD_NAMES}), tmp_path / "queries.parquet")
    dist_rte.load(odd_run).predict_file(
        tmp_path / "queries.parquet", tmp_path / "a.parquet", top=99, known=True
    )
    answers = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert {(row["query"], row["head"], row["relation"], row["tail"]) for row in answers} == {
        (place, name, name, tail)
        for place, name in enumerate(ODD_NAMES)
        for tail in {*ODD_NAMES, "plain"} - {name}
    }


@pytest.mark.slow
def test_a_ray_job_on_two_nodes_answers_from_minio_to_minio(minio, s3_url, data_folder, tmp_path):
    train_quickly(data_folder, f"{s3_url}/run")
    with (Location.of(s3_url) / "queries.parquet").writing() as sink:
        pq.write_table(QUERIES, sink)
    files = {"queries": f"{s3_url}/queries.parquet", "out": f"{s3_url}/answers.parquet"}
    with (
        ray_nodes(2) as cluster,
        DriverProcess(
            "predict", f"{s3_url}/run", workers=2, environment=cluster.job_environment, **files
        ) as driver,
    ):
        summary = driver.summary()
    expected = predictions(dist_rte.load(f"{s3_url}/run"))
    assert summary == {"rows_written": len(expected)}
    assert_holds(pa.BufferReader(Location.of(files["out"]).read()), expected)


@pytest.mark.slow
def test_workers_on_one_machine_need_no_cluster(model, tmp_path):
    pq.write_table(QUERIES, tmp_path / "queries.parquet")
    files = {"queries": tmp_path / "queries.parquet", "out": tmp_path / "answers.parquet"}
    with DriverProcess("predict", model.run.location, workers=2, **files) as driver:
        driver.summary()
    assert_holds(files["out"], predictions(model))
