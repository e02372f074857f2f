import numpy as np
import pyarrow as pa
import pytest

import dist_rte
from dist_rte.errors import InputError
from tests.fixtures.graphs import clustered_splits, train_quickly

KNOWN = {row for rows in clustered_splits().values() for row in rows}
NAMES = sorted({row[2] for row in KNOWN})


@pytest.fixture(scope="module")
def model(data_folder, tmp_path_factory):
    """In several shards."""
    run, _ = train_quickly(data_folder, tmp_path_factory.mktemp("run"), workers=3)
    return dist_rte.load(str(run.location))


@pytest.mark.parametrize("side", ["head", "tail"])
@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("top", [1, 10, 500])
def test_predictions_are_the_best_scored_triples(model, side, known, top):
    triples = [("e20", "shift 1", name)[:: 1 if side == "head" else -1] for name in NAMES]
    triples = [row for row in triples if known or row not in KNOWN]
    scores = dict(zip(triples, model.score(*zip(*triples, strict=True)), strict=True))
    table = model.predict(relation="shift 1", top=top, known=known, **{side: "e20"})
    best = pytest.approx(sorted(scores.values(), reverse=True)[:top])
    assert table["score"].to_pylist() == best
    assert [scores.pop(tuple(row.values())[:3]) for row in table.to_pylist()] == best


@pytest.mark.parametrize(
    "container", [list, tuple, np.array, pa.array, lambda names: pa.chunked_array([names])]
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
        (("e20", "shift 0", [None]), "no entity named None"),
    ],
)
def test_bad_names_are_refused(model, triple, cause):
    with pytest.raises(InputError, match=cause):
        model.score(*triple)
