"""The envelope of stored JSON files, and the conversion from version 1."""

import hashlib
import json
from pathlib import Path

import pytest

from dist_rte.checkpoint.manifest import Checkpoint, RunManifest
from dist_rte.data.manifest import GraphManifest
from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location
from dist_rte.storage.documents import RUN_FORMAT, from_version_1

TESTS = Path(__file__).parents[1]
KINDS = {
    "checkpoint/version-{}/run/run.json": RunManifest,
    "checkpoint/version-{}/run/checkpoints/000001-000000002/manifest.json": Checkpoint,
    "data/version-{}/manifest.json": GraphManifest,
}


@pytest.fixture(params=[(path, version) for path in KINDS for version in (1, 2)], ids=str)
def sample(request):
    """A class of document, and the JSON of a stored one."""
    path, version = request.param
    return KINDS[path], json.loads((TESTS / path.format(version)).read_text())


@pytest.fixture
def file(tmp_path):
    return Location.of(tmp_path / "document.json")


def test_every_kind_is_written_in_one_envelope_and_read_back_equal(sample, file):
    kind, stored = sample
    document = kind.parse(stored, file)
    document.write(file)
    fields = file.read_json()
    envelope = [fields.pop(key) for key in ("format", "version", "sha256")]
    assert envelope == [
        stored["format"],
        2,
        hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest(),
    ]
    assert kind.read(file) == document


@pytest.mark.parametrize("edit", [{"remark": ""}, {"version": 0}, {"version": None}, {"format": "other"}])
def test_an_edited_file_is_damaged(sample, file, edit):
    kind, stored = sample
    with pytest.raises(DamagedError, match=r"document\.json"):
        kind.parse(stored | edit, file)


def test_a_newer_version_asks_for_an_upgrade(sample, file):
    kind, stored = sample
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        kind.parse(stored | {"version": 3}, file)


def test_a_checkpoint_of_version_1_keeps_every_value_under_the_new_keys():
    path = TESTS / "checkpoint/version-1/run/checkpoints/000001-000000002/manifest.json"
    old, new = json.loads(path.read_text()), Checkpoint.read(Location.of(path))
    assert new.job.run_id == old["job"]["lineage"]
    assert new.job.release is None
    assert new.progress.position.schedule.model_dump() == old["progress"]["position"]["deal"]
    assert list(map(list, new.fallbacks)) == old["earlier"] != []
    assert new.damaged == old["spared"]


@pytest.mark.parametrize(("settings", "split_seed"), [({"seed": 7}, 7), ({"seed": 7, "split_seed": 3}, 3)])
def test_a_run_of_version_1_without_a_split_seed_drew_its_split_with_its_seed(settings, split_seed):
    old = {"lineage": "a", "settings": settings, "given": [], "data_fingerprint": None}
    assert RunManifest(**from_version_1(RUN_FORMAT, old)).parsed_settings().split_seed == split_seed
