import errno
import hashlib
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dist_rte.errors import DamagedError, InputError, StorageError, TransientError
from dist_rte.storage import Location, RefusedError


def raising(*errors):
    """An action that raises each error in turn, and then succeeds."""
    remaining = list(errors)

    def action():
        if remaining:
            raise remaining.pop(0)
        return "done"

    return action


def test_a_file_is_replaced_and_read_whole_or_by_range(folder):
    file = folder / "deep" / "file"
    file.write(b"old")
    file.write(memoryview(b"0123456789"))
    assert file.read() == b"0123456789"
    assert [file.read(2, 5), file.read(8, 20), file.read(3, 3), file.read(0, 0)] == [b"234", b"89", b"", b""]
    assert file.sha256() == hashlib.sha256(b"0123456789").hexdigest()


def test_what_is_missing_is_an_answer_and_no_failure(folder):
    assert not folder.exists()
    assert folder.children() == []
    folder.remove()
    with pytest.raises(FileNotFoundError):
        (folder / "file").read()


def test_a_listing_is_sorted_and_never_stale(folder):
    (folder / "b" / "inner").write(b"")
    assert folder.children() == ["b"]
    (folder / "a").write(b"123")
    assert folder.exists()
    assert [(name, entry["type"]) for name, entry in folder.entries().items()] == [
        ("a", "file"),
        ("b", "directory"),
    ]
    assert (folder / "a").details()["size"] == 3
    assert (folder / "a").children() == []


def test_a_pattern_matches_locations_that_can_be_read(folder):
    for name in ("b.tsv", "a.tsv", "c.txt"):
        (folder / name).write(name.encode())
    assert [match.read() for match in (folder / "*.tsv").matches()] == [b"a.tsv", b"b.tsv"]


def test_removal_spares_names_that_only_look_alike(folder):
    for name in ("run[1]/a", "run[1]/deep/b", "run1/a", "run[1]0/a", "file", "file2"):
        (folder / name).write(b"x")
    (folder / "run[1]").remove()
    (folder / "file").remove()
    assert folder.children() == ["file2", "run1", "run[1]0"]


# The GCS emulator ignores the precondition of a write.
@pytest.mark.parametrize("folder", ["disk", "s3", "az"], indirect=True)
def test_of_many_creators_exactly_one_wins(folder):
    claims = [f"job {number}".encode() for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map((folder / "claim").create, claims))
    assert sum(won) == 1
    assert (folder / "claim").read() == claims[won.index(True)]
    assert (folder / "claim").create(claims[won.index(True)]), "a retry by the winner still wins"


def test_json_comes_back_and_damage_to_it_is_named(folder):
    (folder / "a.json").write_json({"name": "東京"})
    assert (folder / "a.json").read_json() == {"name": "東京"}
    (folder / "a.json").write(b'{"name"')
    with pytest.raises(DamagedError, match=r"a\.json"):
        (folder / "a.json").read_json()


def test_a_full_disk_is_refused_at_once_and_keeps_the_old_file(tmp_path, monkeypatch):
    file = Location.of(tmp_path / "file")
    file.write(b"old")
    monkeypatch.setattr(os, "fsync", lambda _: raising(OSError(errno.ENOSPC, "No space left on device"))())
    with pytest.raises(StorageError, match=r"cannot write .*file: .*No space left"):
        file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_write_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cannot write"):
        Location.of(tmp_path / "file" / "below").write(b"x")


@pytest.mark.parametrize("folder", ["s3", "gs", "az"], indirect=True)
def test_a_write_to_a_missing_bucket_is_refused(folder):
    with pytest.raises(RefusedError, match=r"(bucket|container) does not exist\.?$"):
        Location.of(f"{folder.url[:2]}://no-such-bucket/file").write(b"x")


def test_passing_errors_are_retried_until_patience_runs_out(tmp_path):
    assert Location.of(tmp_path).request("read", raising(ConnectionResetError(), TimeoutError())) == "done"
    with pytest.raises(TransientError, match="cannot read"):
        Location.of(tmp_path, 0.2).request("read", raising(*[ConnectionResetError()] * 100))


@pytest.mark.parametrize(("error", "reported"), [(PermissionError(), StorageError), (KeyError(), KeyError)])
def test_refusals_and_bugs_are_not_retried(tmp_path, error, reported):
    with pytest.raises(reported):
        Location.of(tmp_path).request("read", raising(error))


def test_a_frozen_server_is_noticed(minio, s3_url):
    file = Location.of(s3_url) / "graph.tsv"
    file.write(b"a\tb\tc\n")
    minio.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(TransientError, match=r"no answer for 0\.3 seconds"):
            replace(file, patience_seconds=0.3).read()
    finally:
        minio.process.send_signal(signal.SIGCONT)


def test_a_read_outlasts_a_restart_of_the_server(minio, s3_url):
    file = Location.of(s3_url) / "file"
    file.write(b"kept")
    minio.stop()
    restart = threading.Thread(target=minio.start)
    restart.start()
    try:
        assert file.read() == b"kept"
    finally:
        restart.join()


def test_a_server_that_dies_under_a_streamed_file_gives_a_message(minio, s3_url, monkeypatch):
    file = Location.of(s3_url) / "file"
    monkeypatch.setattr(file.fs, "retries", 1)

    def stream():
        with file.writing() as sink:
            sink.write(b"lost")
            minio.stop()

    try:
        with pytest.raises(StorageError, match=r"cannot write s3://.*/file"):
            stream()
    finally:
        minio.start()
    assert not file.exists()


def test_a_link_to_itself_is_refused_and_not_retried(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(StorageError, match=r"cannot read .*loop"):
        Location.of(tmp_path / "loop", 1).read()


@pytest.mark.parametrize("name", ["runs::first", "~$train", "~no such user"])
def test_a_local_name_means_the_file_of_that_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").write_text("kept")
    file = Location.of(name) / "file"
    file.write(b"new")
    assert (tmp_path / name / "file").read_bytes() == file.read() == b"new"
    Location.of(name).remove()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_an_unknown_protocol_is_bad_input():
    with pytest.raises(InputError, match="cannot open nonsense://data"):
        Location.of("nonsense://data").exists()


def test_a_location_is_absolute_and_travels_without_its_connection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    location = Location.of("data/", 5)
    assert location.is_local
    assert pickle.loads(pickle.dumps(location)) == Location(str(tmp_path / "data"), 5)
