import logging
import re
import signal
import threading

import pytest
import torch

import dist_rte
from dist_rte.errors import InputError
from dist_rte.models import MODELS
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.training.loop.stepper import Stepper
from dist_rte.tuning import auto
from tests.checkpoint.runs import stopped_after, trained, write_graph
from tests.fixtures.graphs import write_splits

AUTO = {"manifold": "auto", "epochs": 14}


@pytest.fixture
def data(tmp_path):
    return write_graph(tmp_path / "data")


@pytest.fixture
def trials(caplog):
    """The figure that was printed for each manifold."""
    caplog.set_level(logging.INFO, "dist_rte")
    return lambda: {
        name: float(value) for name, value in re.findall(r"  (\S+) +valid_\w+ (\S+)", caplog.text)
    }


def test_the_run_takes_and_stores_the_manifold_that_validated_best(data, tmp_path, trials):
    trained(data, tmp_path / "run", **AUTO)
    found = trials()
    curved = max(("hyperbolic", "spherical"), key=found.get)
    assert set(found) == {"euclidean", "hyperbolic", "spherical", f"product-{curved}"}
    assert found[dist_rte.load(tmp_path / "run").settings.manifold] == max(found.values())


@pytest.mark.parametrize("again", [AUTO, {"epochs": 14}])
def test_a_resumed_run_keeps_the_choice_without_new_trials(data, tmp_path, monkeypatch, again):
    monkeypatch.setattr(auto, "_score", lambda given, graph, stop, manifold: manifold == "product-hyperbolic")
    stopped_after(1, data, tmp_path / "run", **AUTO)
    monkeypatch.delattr(auto, "_score")
    assert trained(data, tmp_path / "run", **again)["resumed_from_epoch"] == 1
    assert dist_rte.load(tmp_path / "run").settings.manifold == "product-hyperbolic"


@pytest.mark.parametrize(
    ("given", "count"), [({"model": "transe"}, 0), ({"model": "murp"}, 0), ({"dim": 6}, 3)]
)
def test_only_manifolds_that_suit_the_model_are_tried(data, tmp_path, trials, given, count):
    trained(data, tmp_path / "run", **AUTO, **given)
    assert len(trials()) == count


def test_trials_are_not_compiled(data, tmp_path, monkeypatch, trials):
    trained(data, tmp_path / "run", epochs=1)
    monkeypatch.delattr(torch, "compile")
    given = {"model": "unstructured", "epochs": 2, "torch_compile": True}
    assert auto.choose_manifold(given, dist_rte.load(tmp_path / "run").graph) in trials()


class OnlyProducts(RiemannianTransE):
    default_manifold = "H4xS4"

    def blocks(self):
        if (
            len(self.manifold.factors) < 2
            or self.manifold.factors[0].letter == self.manifold.factors[1].letter
        ):
            raise InputError("this model needs two kinds of space")
        return super().blocks()


def test_a_model_that_suits_none_of_the_spaces_keeps_its_own(data, tmp_path, monkeypatch, trials):
    monkeypatch.setitem(MODELS, "only-products", OnlyProducts)
    trained(data, tmp_path / "run", manifold="auto", model="only-products", epochs=1)
    assert not trials()
    assert dist_rte.load(tmp_path / "run").settings.manifold == "H4xS4"


def test_ctrl_c_does_not_wait_for_the_trials_to_end(data, tmp_path, monkeypatch, trials):
    first = threading.Lock()

    def interrupt_once(stepper, position):
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(Stepper, "get_ready", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        trained(data, tmp_path / "run", manifold="auto", epochs=7000)
    assert not trials()


def test_a_huge_graph_is_tried_on_a_sample(data, tmp_path, monkeypatch, trials, caplog):
    monkeypatch.setattr(auto, "_MOST_TRIPLES", 300)
    summary = trained(data, tmp_path / "run", **AUTO, workers=2)
    assert int(re.search(r"on (\d+) triples", caplog.text)[1]) <= 300 < summary["triples"]
    assert len(trials()) == 4


def test_data_without_validation_triples_is_refused(command, tmp_path):
    rows = [(f"a{n}", "r", f"b{n}") for n in range(20)]
    data = write_splits(tmp_path / "data", {"train": rows, "test": rows[:1]})
    command("train", "--data", data, "--out", "run", "--manifold=auto").assert_refused("validation triples")
