import pytest

from dist_rte.errors import DivergedError, InputError
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.tuning.trial import run_trial
from tests.data.graphs import contents, prepared
from tests.fixtures.graphs import QUICK, clustered_splits, metrics_of, train_quickly, write_splits

SETTINGS = QUICK | {"model": "rte", "manifold": "H4xH4", "epochs": 6, "validate_every": 2}


def graph_of(folder, *splits):
    rows = clustered_splits()
    return prepared(write_splits(folder / "data", {split: rows[split] for split in splits}), folder / "ready")


def validations(graph, options=None, **settings):
    return list(run_trial(graph, resolve_for_data(resolve(SETTINGS | settings), graph), **options or {}))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("graph"), "train", "valid")


@pytest.mark.parametrize(
    "settings", [{}, {"select_by": "mean-rank"}, {"epochs": 60, "validate_every": 1, "patience": 1}]
)
def test_a_trial_validates_and_stops_as_training_does(graph, tmp_path, settings):
    run, _ = train_quickly(graph.location.path, tmp_path, **SETTINGS | settings)
    *earlier, last = found = validations(graph, **settings)
    name, best = last.now.name, run.latest_checkpoint().progress.best
    expected = [(line["epoch"], name, line[name]) for line in metrics_of(tmp_path) if name in line]
    assert [each.now for each in found] == expected
    assert last.result == (best.epoch, name, best.value)
    assert last.result.score == max(each.now.score for each in found)
    assert not any(each.result for each in earlier)


def test_a_trial_neither_reads_the_test_split_nor_writes(graph, tmp_path):
    with_test = graph_of(tmp_path, "train", "valid", "test")
    next(tmp_path.rglob("test-*.parquet")).unlink()
    before = contents(tmp_path)
    assert validations(with_test) == validations(graph)
    assert contents(tmp_path) == before


def test_extra_validations_have_no_say_in_the_result(graph):
    found = validations(graph, {"also_at": (1, 3)}, validate_every=0)
    assert [each.now.epoch for each in found] == [1, 3, 6]
    assert found[-1] == validations(graph, validate_every=0)[-1]


def test_a_stopped_trial_has_no_result(graph):
    assert [each.result for each in validations(graph, {"must_stop": lambda: True}, validate_every=1)] == [
        None
    ]


def test_divergence_is_an_error(graph):
    with pytest.raises(DivergedError):
        validations(graph, model="transe", manifold="euclidean", lr=1e30)


def test_data_without_validation_triples_is_refused(tmp_path):
    with pytest.raises(InputError, match="validation"):
        validations(graph_of(tmp_path, "train", "test"))
