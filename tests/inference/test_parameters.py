import shutil
from pathlib import Path

import psutil
import pytest

import dist_rte
from dist_rte.checkpoint import shards
from dist_rte.errors import DamagedError
from dist_rte.storage import Location
from tests.checkpoint.runs import flip_a_bit
from tests.data.graphs import contents
from tests.fixtures.graphs import train_quickly

DAMAGE = {"flipped": flip_a_bit, "cut": lambda file: file.write(file.read()[:-4]), "lost": Location.remove}


@pytest.mark.parametrize("damage", [*DAMAGE, "emptied"])
def test_a_damaged_shard_fails_the_queries_that_need_it_and_no_others(model, tmp_path, damage):
    copy = dist_rte.load(shutil.copytree(str(model.run.location), tmp_path / "run"))
    last = sorted((tmp_path / "run/checkpoints" / copy.checkpoint).glob("embedding-*"))[-1]
    DAMAGE.get(damage, lambda file: file.write(b""))(Location.of(last))
    first, second = copy.entities[:2].to_pylist()
    assert copy.score(first, "shift 0", second) == model.score(first, "shift 0", second)
    for query in (
        lambda: copy.predict(head=first, relation="shift 0"),
        lambda: copy.neighbors(first),
        lambda: copy.export(tmp_path / "out"),
    ):
        with pytest.raises(DamagedError, match=last.name):
            query()
    assert not contents(tmp_path / "out")


def test_many_files_with_unequal_borders_give_the_same_answers_and_hold_no_descriptors(
    data_folder, tmp_path, monkeypatch
):
    train_quickly(data_folder, tmp_path / "whole", biases=True)
    monkeypatch.setattr(shards, "FILE_BYTES", 200)
    train_quickly(data_folder, tmp_path / "cut", biases=True)
    whole, cut = dist_rte.load(tmp_path / "whole"), dist_rte.load(tmp_path / "cut")
    assert len(cut.parameters.pieces()) > 10
    expected, found = (each.predict(head="e20", relation="shift 1") for each in (whole, cut))
    assert found["tail"] == expected["tail"]
    assert not [file for file in psutil.Process().open_files() if file.path.endswith(".safetensors")]


def test_a_run_of_version_1_predicts_the_scores_that_it_had():
    kept = Path(__file__).parents[1] / "checkpoint/version-1"
    model = dist_rte.load(kept / "run")
    for head, relation, tail, score in map(str.split, (kept / "scores.tsv").read_text().splitlines()):
        table = model.predict(head=head, relation=relation, top=99, known=True)
        assert table["score"][table["tail"].index(tail).as_py()].as_py() == pytest.approx(float(score))
        assert (
            model.predict(head=head, relation=relation, top=1, known=True).to_pylist()
            == table[:1].to_pylist()
        )


def test_changing_a_result_does_not_change_the_model(model):
    before = model.embeddings().tolist()
    model.embeddings().zero_()
    assert model.embeddings().tolist() == before
