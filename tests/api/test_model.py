import pytest

import dist_rte
from dist_rte.errors import InputError
from tests.fixtures.graphs import QUICK, clustered_splits


def test_fit_returns_the_model_that_load_finds(data_folder, tmp_path):
    fitted = dist_rte.fit(data_folder, out=tmp_path, recipe="paper-wn11", **QUICK)
    loaded = dist_rte.load(tmp_path)
    assert (loaded.settings.loss, loaded.settings.epochs) == ("margin", QUICK["epochs"])
    assert fitted.predict(head="e20", relation="shift 0") == loaded.predict(head="e20", relation="shift 0")
    assert fitted.evaluate()["mrr"] == loaded.evaluate()["mrr"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"epoch": 3}, "did you mean 'epochs'"), ({"manifold": 4}, "for manifold"), ({"dim": 2.5}, "for dim")],
)
def test_fit_refuses_a_bad_keyword(data_folder, tmp_path, keywords, cause):
    with pytest.raises(InputError, match=cause):
        dist_rte.fit(data_folder, out=tmp_path / "run", **keywords)
    assert not (tmp_path / "run").exists()


def test_evaluate_refuses_a_bad_keyword(run_folder):
    with pytest.raises(InputError, match="for split"):
        dist_rte.load(run_folder).evaluate(split="train")


def test_fit_and_evaluate_take_triples_in_memory(tmp_path):
    splits = clustered_splits()
    model = dist_rte.fit(splits, out=tmp_path, **QUICK)
    assert model.graph.triples == len(splits["train"])
    assert model.evaluate(splits["test"])["mrr"] == model.evaluate()["mrr"]


def test_a_model_stands_for_its_run(run_folder, data_folder, tmp_path):
    old = dist_rte.load(run_folder)
    grown = dist_rte.fit(data_folder, tmp_path, init_from=old, epochs=1)
    assert grown.settings.init_from == dist_rte.load(old).run.manifest().run_id


def test_inspect_logs_what_the_import_left_out(caplog):
    caplog.set_level("INFO", "dist_rte")
    dist_rte.inspect([("a", "r", "b", 1), ("a", "r", "b", 1), ("b", "r", "a", -1)])
    assert "repeated rows 1, false rows 1" in caplog.text
