"""A loaded model, while its run goes on."""

import pickle
import shutil
import uuid

import numpy as np
import pyarrow.parquet as pq
import pytest

import dist_rte
from dist_rte.checkpoint import shards, snapshot
from dist_rte.errors import DamagedError
from dist_rte.inference.trained import TrainedModel
from tests.checkpoint.runs import run_at, stopped_after, trained, write_graph

PRUNING = {"epochs": 8, "checkpoint_every_epochs": 1, "keep_checkpoints": 2}


def answers(model, data, folder):
    model.export(folder)
    model.score_file(data, folder / "scores.parquet")
    return {
        "predicted": model.predict(head="e1", relation="r0").to_pylist(),
        "classified": model.classify(data).to_pylist(),
        "mrr": model.evaluate(threads=1)["mrr"],
        **{file.name: pq.read_table(file).to_pylist() for file in folder.iterdir()},
    }


def outlived(data, out):
    """Return an unused model whose checkpoint has been deleted, and its embeddings."""
    stopped_after(1, data, out, **PRUNING)
    model, embeddings = dist_rte.load(out), dist_rte.load(out).embeddings()
    trained(data, out, **PRUNING)
    assert model.checkpoint not in run_at(out).checkpoint_folders()
    return model, embeddings


def test_a_model_gives_the_same_answers_after_its_checkpoint_is_deleted(data, anywhere, tmp_path):
    stopped_after(1, data, anywhere, **PRUNING)
    model, expected = dist_rte.load(anywhere), answers(dist_rte.load(anywhere), data, tmp_path / "before")
    trained(data, anywhere, **PRUNING)
    assert model.checkpoint not in run_at(anywhere).checkpoint_folders()
    assert answers(model, data, tmp_path / "after") == expected


def test_a_finished_model_too_large_to_hold_outlasts_an_extension(data, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_BYTES_TO_DOWNLOAD", 0)
    url = f"memory://{uuid.uuid4().hex}"
    trained(data, url)
    model, expected = dist_rte.load(url), answers(dist_rte.load(url), data, tmp_path / "before")
    trained(data, url, **PRUNING)
    assert answers(model, data, tmp_path / "after") == expected


def test_a_model_too_large_to_hold_says_that_it_must_be_loaded_again(data, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_BYTES_TO_DOWNLOAD", 0)
    model, _ = outlived(data, f"memory://{uuid.uuid4().hex}")
    for use in (model.embeddings, model.evaluate, lambda: model.export(tmp_path / "export")):
        with pytest.raises(DamagedError, match="load the run again"):
            use()


def test_a_worker_says_that_a_deleted_model_must_be_loaded_again(data, out):
    model, embeddings = outlived(data, out)
    assert model.embeddings().equal(embeddings)
    as_ray_sends_it = pickle.loads(pickle.dumps(model.run))
    with pytest.raises(DamagedError, match="load the run again"):
        TrainedModel(as_ray_sends_it, model.checkpoint).embeddings()


def test_a_new_run_in_the_same_folder_is_never_taken_for_the_loaded_one(data, out, tmp_path):
    mrr = trained(data, out)["test"]["mrr"]
    model = dist_rte.load(out)
    shutil.rmtree(out)
    trained(data, out, lr=0.01)
    assert dist_rte.load(out).checkpoint == model.checkpoint
    assert model.evaluate(threads=1)["mrr"] == mrr
    shutil.rmtree(out)
    trained(write_graph(tmp_path, seed=1), out)
    with pytest.raises(DamagedError, match="load it again"):
        model.evaluate()


def test_a_query_verifies_only_the_local_files_that_it_needs(data, out, monkeypatch):
    monkeypatch.setattr(shards, "FILE_BYTES", 500)
    trained(data, out)
    verified = []
    monkeypatch.setattr(snapshot, "verify", lambda content, location, file: verified.append(file.block))
    model = dist_rte.load(out)
    assert not verified
    assert np.isfinite(model.embeddings("e1").numpy()).all()
    assert verified.count("embedding") == 1
