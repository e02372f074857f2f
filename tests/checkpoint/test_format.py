"""The folders version-N/ are never rewritten: they stand for the runs that users have."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import dist_rte
from dist_rte.checkpoint.manifest import Checkpoint
from dist_rte.checkpoint.shards import map_file, read_shard, values_in, write_shard
from dist_rte.errors import InputError
from dist_rte.formulas.optimizers import OPTIMIZERS
from dist_rte.inference.status import status
from dist_rte.jobs.training import train
from dist_rte.models import Block, build_model
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.parameter_server.shard import Shard, Sizes
from dist_rte.settings import Settings
from dist_rte.storage.documents import VERSION
from dist_rte.training.events import Advanced
from tests.checkpoint.runs import flip_a_bit, run_at, shard_of, stopped_after, trained
from tests.data.graphs import contents
from tests.fixtures.graphs import metrics_of

SAMPLES = Path(__file__).parent
GRAPH = SAMPLES / "version-1" / "graph.tsv"  # of the runs of all versions


@pytest.fixture(params=range(1, VERSION + 1), ids="version {}".format)
def sample(request):
    return SAMPLES / f"version-{request.param}"


@pytest.fixture
def stored_run(sample, out):
    return shutil.copytree(sample / "run", out)


def given_settings(run):
    manifest = run_at(run).manifest()
    return {name: manifest.settings[name] for name in manifest.given} | {"workers": 1}


def test_a_stored_run_verifies_and_scores_as_it_did_without_being_rewritten(sample, stored_run):
    before = contents(stored_run)
    *triples, scores = zip(
        *(line.split("\t") for line in (sample / "scores.tsv").read_text().splitlines()), strict=True
    )
    np.testing.assert_allclose(dist_rte.load(stored_run).score(*triples), np.array(scores, float), rtol=1e-5)
    assert [each["verified"] for each in status(run_at(stored_run))["checkpoints"]] == [True, True]
    assert contents(stored_run) == before


@pytest.mark.parametrize("graph", [GRAPH, None], ids=["with data", "without data"])
def test_a_stored_run_resumes_within_its_epoch(stored_run, graph):
    position = run_at(stored_run).latest_checkpoint().progress.position
    assert (position.epoch, position.assignments > 0, position.schedule.workers) == (2, True, 2)
    events = []
    summary = trained(graph, stored_run, events.append, **given_settings(stored_run))
    assert (summary["resumed_from_epoch"], summary["epochs"]) == (2, 4)
    assert next(event.epochs_done for event in events if isinstance(event, Advanced)) > 2
    assert [line["triples"] for line in metrics_of(stored_run)] == [summary["triples"]] * 4, (
        "the schedule has changed: raise SCHEDULE_VERSION"
    )


def test_a_stored_hierarchy_scores_as_it_did_and_resumes_within_its_epoch(out):
    run = shutil.copytree(SAMPLES / "version-2" / "hierarchy", out)
    rows = (SAMPLES / "version-2" / "hierarchy-scores.tsv").read_text().splitlines()
    children, parents, scores = zip(*(row.split("\t") for row in rows), strict=True)
    np.testing.assert_allclose(
        dist_rte.load(run).score(children, parents), np.array(scores, float), rtol=1e-9
    )

    summary = train(None, run, given_settings(run))[1]

    assert (summary["resumed_from_epoch"], summary["epochs"]) == (2, 4)
    assert [line["triples"] for line in metrics_of(run)] == [summary["triples"]] * 4


def test_a_resumed_run_falls_back_from_a_new_checkpoint_to_one_of_version_1(out):
    run = run_at(shutil.copytree(SAMPLES / "version-1" / "run", out))
    stopped_after(2.9, None, out, **given_settings(out))
    newest, *older = run.checkpoint_names()
    versions = [
        (run.checkpoints / name / "manifest.json").read_json()["version"] for name in (newest, *older)
    ]
    assert versions == [VERSION, 1, 1]
    assert [each["verified"] for each in status(run)["checkpoints"]] == [True] * 3
    flip_a_bit(shard_of(run, newest))
    assert trained(None, out, **given_settings(out))["resumed_from_epoch"] == 2
    assert run.latest_checkpoint().damaged == [newest]


def test_an_epoch_that_another_release_scheduled_is_begun_again(data, out, monkeypatch):
    assert stopped_after(1.3, data, out).assignments
    monkeypatch.setattr("dist_rte.training.loop.progress.SCHEDULE_VERSION", 0)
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


def test_a_key_that_a_later_release_adds_is_refused_and_left_alone(data, out):
    class Later(Checkpoint):
        novelty: str

    trained(data, out, epochs=1)
    run = run_at(out)
    run.commit(Later(**dict(run.latest_checkpoint()), novelty="new"))
    before = contents(out / "checkpoints")
    for use in (lambda: trained(data, out), lambda: dist_rte.load(out), lambda: status(run)):
        with pytest.raises(InputError, match=r"upgrade dist-rte.*novelty"):
            use()
    assert contents(out / "checkpoints") == before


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


@pytest.mark.parametrize(("dim", "dtype"), [(4, torch.float64), (8, torch.float32)])
def test_rows_of_another_precision_or_width_are_refused(tmp_path, dim, dtype):
    stored = Block("embedding", "entity", build_model(Settings(dim=dim)).manifold, dtype)
    expected = Block("embedding", "entity", build_model(Settings(dim=4)).manifold)
    written, read = (
        Shard([block], OPTIMIZERS["sgd"], Sizes(np.array([0, 7]), 3), SoloGroup())
        for block in (stored, expected)
    )
    folder = run_at(tmp_path).checkpoints / "first"
    files = write_shard(written, folder)
    with pytest.raises(InputError, match=r"embedding is stored as .* upgrade"):
        read_shard(read, run_at(tmp_path), "first", files)
    with pytest.raises(InputError, match=r"embedding is stored as .* upgrade"):
        values_in(map_file(folder / files[0].name), expected)
