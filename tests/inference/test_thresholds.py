import json

import numpy as np
import pytest

import dist_rte
from dist_rte.errors import InputError
from tests.data.graphs import write_tsv
from tests.fixtures.graphs import clustered_splits, train_quickly, write_splits

*TRIPLES, LABELS = zip(*clustered_splits(labelled=True)["test"], strict=True)


def accuracy(table):
    return np.mean(table["label"].to_numpy() == np.array(LABELS, bool))


def test_classify_uses_the_stored_thresholds_and_fits_the_same_if_they_are_lost(labelled_folder, tmp_path):
    _, summary = train_quickly(labelled_folder, tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())["thresholds"]
    table = dist_rte.load(tmp_path).classify(*TRIPLES)
    assert table["threshold"].to_pylist() == [stored[int(name[-1])] for name in TRIPLES[1]]
    assert accuracy(table) == summary["test"]["accuracy"]
    (tmp_path / "result.json").unlink()
    assert dist_rte.load(tmp_path).classify(*TRIPLES)["label"] == table["label"]


def test_without_labelled_validation_classify_agrees_with_evaluate(tmp_path):
    splits = clustered_splits() | {"test": clustered_splits(labelled=True)["test"]}
    _, summary = train_quickly(write_splits(tmp_path / "data", splits), tmp_path / "run", epochs=12)
    assert accuracy(dist_rte.load(tmp_path / "run").classify(*TRIPLES)) == summary["test"]["accuracy"] > 0.6


def test_without_validation_triples_there_are_no_thresholds(tmp_path):
    train_quickly(write_tsv(tmp_path / "tiny.tsv", [("a", "r", "b")]), tmp_path / "run")
    with pytest.raises(InputError, match="no validation triples"):
        dist_rte.load(tmp_path / "run").classify("a", "r", "b")
