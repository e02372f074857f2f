import itertools

import pytest

import dist_rte
from dist_rte.errors import DamagedError
from dist_rte.evaluation.evaluator import Evaluator
from harness.digest import parameters_digest
from tests.checkpoint.runs import flip_a_bit, run_at, shard_of, trained

DAMAGE = {
    "flipped shard": lambda run, name: flip_a_bit(shard_of(run, name)),
    "empty shard": lambda run, name: shard_of(run, name).write(b""),
    "missing shard": lambda run, name: shard_of(run, name).remove(),
    "flipped manifest": lambda run, name: flip_a_bit(run.checkpoints / name / "manifest.json"),
    "missing manifest": lambda run, name: (run.checkpoints / name / "manifest.json").remove(),
}


@pytest.fixture
def second_epoch_is_best(monkeypatch):
    values = itertools.chain([0.1, 0.9], itertools.repeat(0.2))
    monkeypatch.setattr(Evaluator, "validate", lambda self: ("valid_mrr", next(values)))


def epochs_kept(out):
    return [checkpoint.progress.position.epoch for checkpoint in run_at(out).readable_checkpoints()]


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_resuming_falls_back_past_damage_and_says_so(data, anywhere, damage, caplog):
    settings, run = {"workers": 2, "epochs": 2, "checkpoint_every_epochs": 1}, run_at(anywhere)
    trained(data, anywhere, **settings)
    expected, newest = parameters_digest(run), run.checkpoint_names()[0]
    DAMAGE[damage](run, newest)

    assert trained(data, anywhere, **settings)["resumed_from_epoch"] == 1
    assert any(newest in line and "falling back" in line for line in caplog.messages)
    assert parameters_digest(run) == expected


def test_with_every_checkpoint_damaged_training_begins_again_and_spares_them(data, out):
    trained(data, out)
    run = run_at(out)
    expected, (only,) = parameters_digest(run), run.checkpoint_names()
    flip_a_bit(shard_of(run, only))
    assert trained(data, out)["resumed_from_epoch"] is None
    assert parameters_digest(run) == expected
    assert only in run.checkpoint_names()


def test_falling_back_on_a_finished_checkpoint_makes_the_run_usable_again(data, out):
    trained(data, out)
    run = run_at(out)
    expected = parameters_digest(run)
    (run.checkpoints / "000001-000000002" / "manifest.json").write(b"damaged")
    with pytest.raises(DamagedError):
        dist_rte.load(out)
    assert trained(data, out)["resumed_from_epoch"] == 4
    assert parameters_digest(dist_rte.load(out).run) == expected


@pytest.mark.parametrize("damage", [flip_a_bit, lambda file: file.remove()])
def test_a_run_outlives_its_own_manifest(data, out, damage, caplog):
    trained(data, out, epochs=2)
    damage(run_at(out).manifest_file)
    assert dist_rte.load(out).settings.dim == 8
    assert trained(data, out)["resumed_from_epoch"] == 2
    assert "run.json" in caplog.text


def test_pruning_keeps_the_last_few_and_the_best(data, anywhere, second_epoch_is_best):
    trained(
        data, anywhere, epochs=8, checkpoint_every_epochs=1, keep_checkpoints=2, validate_every=1, patience=0
    )
    assert epochs_kept(anywhere) == [8, 7, 2]
    assert run_at(anywhere).checkpoint_folders() == run_at(anywhere).checkpoint_names()
    assert dist_rte.load(anywhere).checkpoint == run_at(anywhere).checkpoint_names()[-1]


def test_the_last_epoch_takes_the_place_of_a_lost_best(data, out, second_epoch_is_best, caplog):
    trained(data, out, validate_every=1)
    run = run_at(out)
    flip_a_bit(shard_of(run, run.latest_checkpoint().model_checkpoint))
    trained(data, out, validate_every=1)
    assert "Cannot use the best checkpoint" in caplog.text
    assert run.checkpoint(dist_rte.load(out).checkpoint).progress.position.epoch == 4


def test_a_run_that_stopped_early_goes_on_only_if_it_is_extended(data, out, second_epoch_is_best):
    settings = {"validate_every": 1, "patience": 2}
    assert [trained(data, out, epochs=epochs, **settings)["epochs"] for epochs in (9, 9, 10)] == [4, 4, 6]


def test_a_table_split_over_many_files_is_read_by_other_workers(data, out, monkeypatch):
    monkeypatch.setattr("dist_rte.checkpoint.shards.FILE_BYTES", 500)
    first = trained(data, out, workers=3)
    (out / "result.json").unlink()
    assert len(run_at(out).latest_checkpoint().shards) > 9
    assert trained(data, out, workers=2)["test"]["mean_rank"] == first["test"]["mean_rank"]
