"""Exports that are interrupted, or meet earlier ones."""

import errno
import itertools
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest

from dist_rte.errors import InputError, StorageError
from dist_rte.inference.export.contents import ExportContents
from dist_rte.storage import Location

FORMATS = ["parquet", "numpy", "word2vec", "projector"]
USERS = {"notes.txt": b"mine", ".hidden": b"mine too", "export-plan.json": b"{}"}


@pytest.fixture
def other(trained):
    return trained(model="roth")


def files_in(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def exported(model, folder, format):
    folder.mkdir(exist_ok=True)
    for name, content in USERS.items():
        (folder / name).write_bytes(content)
    model.export(folder, format, skip_unfit_names=True)
    return files_in(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"), [*zip(FORMATS, FORMATS, strict=True), *itertools.pairwise(FORMATS)]
)
def test_a_kill_at_any_step_mixes_no_models_and_the_next_export_clears_up(
    model, other, tmp_path, monkeypatch, first, second
):
    """A copy of the folder, taken before each rename and deletion, is what a kill there would leave."""
    old, new = exported(other, tmp_path / "out", first), exported(model, tmp_path / "new", second)
    states = []

    def after_a_copy(step):
        def copy_and_step(*arguments, **keywords):
            states.append(shutil.copytree(tmp_path / "out", tmp_path / f"killed-{len(states)}"))
            return step(*arguments, **keywords)

        return copy_and_step

    with monkeypatch.context() as patch:
        for step in ("replace", "unlink"):
            patch.setattr(Path, step, after_a_copy(getattr(Path, step)))
        model.export(tmp_path / "out", second, skip_unfit_names=True)
    assert files_in(tmp_path / "out") == new
    assert len(states) > 5
    for state in states:
        left = {
            name: content for name, content in files_in(state).items() if not name.startswith(".dist-rte")
        }
        whole = old if left.items() <= old.items() else new
        assert USERS.items() <= left.items() <= whole.items()
        if {f"export-{first}.json", f"export-{second}.json"} & set(left):
            assert left == whole
        model.export(state, second, skip_unfit_names=True)
        assert files_in(state) == new


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_the_earlier_export_and_nothing_else(
    command, model, other, tmp_path, monkeypatch, format, number
):
    before, entities = exported(other, tmp_path / "out", format), ExportContents.entities

    def interrupted(contents):
        yield next(entities(contents))
        signal.raise_signal(number)

    monkeypatch.setattr(ExportContents, "entities", interrupted)
    outcome = command("export", model.run.location, "--out=out", f"--format={format}", "--skip-unfit-names")
    assert outcome.status == 130
    assert files_in(tmp_path / "out") == before


def test_a_signal_while_the_files_are_swapped_waits_for_the_swap(model, other, tmp_path, monkeypatch):
    exported(other, tmp_path / "out", "numpy")
    expected, remove = exported(model, tmp_path / "new", "numpy"), Location.remove
    monkeypatch.setattr(Location, "remove", lambda file: (remove(file), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        model.export(tmp_path / "out", "numpy")
    assert files_in(tmp_path / "out") == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_disk_that_fills_at_any_file_leaves_the_earlier_export(model, other, tmp_path, monkeypatch, format):
    before = exported(other, tmp_path / "out", format)
    for room in range(len(exported(model, tmp_path / "new", format)) - len(USERS) + 1):
        synced = itertools.count()

        def sync(descriptor, room=room, synced=synced):
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(synced) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync)
        with pytest.raises(StorageError, match="No space"):
            model.export(tmp_path / "out", format, skip_unfit_names=True)
        assert files_in(tmp_path / "out") == before


def test_an_array_that_the_user_has_saved_over_is_neither_replaced_nor_deleted(model, other, tmp_path):
    other.export(tmp_path, "numpy")
    doubled = 2 * np.load(tmp_path / "entities.npy")
    np.save(tmp_path / "entities.npy", doubled)
    with pytest.raises(InputError, match="is not an earlier export"):
        model.export(tmp_path, "numpy")
    model.export(tmp_path, "parquet")
    assert np.array_equal(np.load(tmp_path / "entities.npy"), doubled)


def test_other_formats_stay_only_if_they_hold_the_same_model(model, other, s3_url):
    out = Location.of(s3_url)
    for format in ("parquet", "word2vec"):
        other.export(s3_url, format, skip_unfit_names=True)
    assert out.children() == ["entities.parquet", "entities.txt", "export-word2vec.json", "relations.parquet"]
    model.export(s3_url, "projector", skip_unfit_names=True)
    assert out.children() == [
        "export-projector.json",
        "metadata.tsv",
        "projector_config.pbtxt",
        "vectors.tsv",
    ]
