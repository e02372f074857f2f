"""version-1/ is never rewritten: it stands for the runs that users have."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import dist_rte
from dist_rte.checkpoint.manifest import VERSION, Checkpoint
from dist_rte.checkpoint.shards import read_shard, write_shard
from dist_rte.errors import InputError
from dist_rte.formulas.optimizers import OPTIMIZERS
from dist_rte.inference.status import status
from dist_rte.models import Block, build_model
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.parameter_server.shard import Shard, Sizes
from dist_rte.settings import Settings
from dist_rte.training.events import Advanced
from tests.checkpoint.runs import run_at, stopped_after, trained
from tests.data.graphs import contents
from tests.fixtures.graphs import metrics_of

KEPT = Path(__file__).parent / "version-1"


@pytest.fixture
def old_run(out):
    return shutil.copytree(KEPT / "run", out)


def test_a_run_of_version_1_verifies_and_scores_as_it_did(old_run):
    *triples, scores = zip(
        *(line.split("\t") for line in (KEPT / "scores.tsv").read_text().splitlines()), strict=True
    )
    np.testing.assert_allclose(dist_rte.load(old_run).score(*triples), np.array(scores, float), rtol=1e-5)
    assert [each["verified"] for each in status(run_at(old_run))["checkpoints"]] == [True, True]


def test_a_run_of_version_1_resumes_within_its_epoch(old_run):
    manifest = run_at(old_run).manifest()
    given = {name: manifest.settings[name] for name in manifest.given} | {"workers": 1}
    summary = trained(KEPT / "graph.tsv", old_run, **given)
    assert (summary["resumed_from_epoch"], summary["epochs"]) == (2, 4)
    assert [line["triples"] for line in metrics_of(old_run)] == [summary["triples"]] * 4, (
        "the schedule has changed: raise SCHEDULE_VERSION"
    )


def test_an_epoch_that_another_release_dealt_is_begun_again(data, out, monkeypatch):
    assert stopped_after(1.3, data, out).assignments
    monkeypatch.setattr("dist_rte.training.progress.SCHEDULE_VERSION", 0)
    events = []
    summary = trained(data, out, events.append)
    assert next(event.epochs_done for event in events if isinstance(event, Advanced)) < 1.3
    assert metrics_of(out)[1]["triples"] == summary["triples"]


@pytest.mark.parametrize("pattern", ["run.json", "checkpoints/*/manifest.json"])
def test_a_newer_version_is_refused_and_left_alone(data, out, pattern):
    trained(data, out, epochs=1)
    (file,) = out.glob(pattern)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": VERSION + 1}))
    before = contents(out)
    for use in (lambda: trained(data, out), lambda: dist_rte.load(out), lambda: status(run_at(out))):
        with pytest.raises(InputError, match=f"version {VERSION + 1}.*upgrade"):
            use()
    assert contents(out) == before


def test_keys_that_a_later_release_adds_are_ignored(data, out):
    class Later(Checkpoint):
        remark: str

    trained(data, out, epochs=1)
    run = run_at(out)
    run.commit(Later(**dict(run.latest_checkpoint()), remark="new"))
    assert trained(data, out)["resumed_from_epoch"] == 1


def test_a_setting_of_a_later_release_asks_for_an_upgrade(data, out):
    trained(data, out, epochs=1)
    run = run_at(out)
    manifest = run.manifest()
    manifest.model_copy(update={"settings": manifest.settings | {"novelty": 1}}).write(run.manifest_file)
    with pytest.raises(InputError, match=r"newer dist-rte.*novelty"):
        trained(data, out)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_shards_hold_blocks_of_any_scope_and_precision(tmp_path, optimizer):
    manifold = build_model(Settings(dim=4)).manifold
    blocks = [
        Block("embedding", "entity", manifold),
        Block("second", "entity", manifold, torch.float64),
        Block("margin", "relation", manifold),
        Block("weights", "global", manifold, torch.float64),
    ]
    written, read, lacking = (
        Shard(some, OPTIMIZERS[optimizer], Sizes(np.array([0, 7]), 3), SoloGroup())
        for some in (blocks, blocks, blocks[:-1])
    )
    for table in written.tables.values():
        table.normal_()
    files = write_shard(written, run_at(tmp_path).checkpoints / "first")
    read_shard(read, run_at(tmp_path), "first", files)
    assert all(torch.equal(read.tables[name], table) for name, table in written.tables.items())
    with pytest.raises(InputError, match="weights"):
        read_shard(lacking, run_at(tmp_path), "first", files)
