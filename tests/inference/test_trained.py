import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dist_rte
from dist_rte.errors import InputError
from tests.data.graphs import write_tsv
from tests.fixtures.graphs import clustered_splits, train_quickly, write_splits
from tests.inference.conftest import NAMES

*TRIPLES, LABELS = zip(*clustered_splits(labelled=True)["test"], strict=True)


@pytest.mark.parametrize(
    "container",
    [
        *(list, tuple, iter, np.array, pa.array, pd.Series, pd.Index),
        lambda names: pa.chunked_array([names]),
        lambda names: pd.Series(names, dtype="category"),
    ],
)
def test_a_single_name_goes_with_each_of_many(model, container):
    one_by_one = [model.score("e20", "shift 0", name).item() for name in NAMES[:4]]
    assert model.score("e20", "shift 0", container(NAMES[:4])).tolist() == pytest.approx(one_by_one)


def test_no_triples_get_no_scores(model):
    assert model.score([], [], []).shape == (0,)


def test_embeddings_come_in_the_order_asked(model):
    assert model.embeddings(NAMES[::-1]).tolist() == [
        model.embeddings(name)[0].tolist() for name in NAMES[::-1]
    ]


@pytest.mark.parametrize(
    ("triple", "cause"),
    [
        (("e20", "shift 0", ["e21", "nobody"]), "no entity named 'nobody'"),
        (("e20", "shift 9", "e21"), "no relation named 'shift 9'"),
        ((["e20"], "shift 0", ["e21", "e22"]), "one length"),
        (("e20", "shift 0", [7]), "must be text"),
        (("e20", "shift 0", 7), "must be text"),
        (("e20", "shift 0", None), "must be text"),
        (("e20", "shift 0", np.array([7.0])), "must be text"),
        (("e20", "shift 0", [None]), "no entity named None"),
    ],
)
def test_bad_names_are_refused(model, triple, cause):
    with pytest.raises(InputError, match=cause):
        model.score(*triple)


def test_triples_may_come_as_data(model, tmp_path):
    triples = [("007", "shift 0", "7"), ("nan", "shift 1", "NA")]
    expected = model.score(*zip(*triples, strict=True)).tolist()
    frame = pd.DataFrame(triples, columns=["who", "does", "whom"])
    assert model.score(write_tsv(tmp_path / "asked.tsv", triples)).tolist() == expected
    assert model.score(triples).tolist() == expected
    assert model.classify(frame, columns="who,does,whom")["score"].to_pylist() == expected


def test_an_array_of_integers_is_the_names_that_they_spell(model):
    assert model.embeddings(np.array([7])).tolist() == model.embeddings("7").tolist()


def test_all_embeddings_follow_the_list_of_entities(model):
    assert sorted(model.entities.to_pylist()) == NAMES
    assert model.embeddings().tolist() == model.embeddings(model.entities).tolist()
    assert "90 entities" in repr(model)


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
