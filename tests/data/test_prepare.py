"""When `prepare` does its work again, and what it leaves behind."""

import os
import pickle
import shutil

import pytest

from dist_rte.data.prepare import check_source, prepare
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError, StorageError, SupersededError
from dist_rte.executor import LocalExecutor
from dist_rte.storage import Location
from tests.data.graphs import all_rows, contents, prepared, random_graph, tsv, write_tsv

ROWS = sorted(set(random_graph(500, 60)))
MORE_ROWS = sorted([*ROWS, ("new", "r0", "e1")])


@pytest.fixture
def source(tmp_path):
    return write_tsv(tmp_path / "graph.tsv", ROWS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def reopened(out):
    return all_rows(PreparedGraph.open(Location.of(out)))


def assert_holds_only(out, graph):
    folder = out / graph.manifest.folder
    assert set(contents(out)) == {out / "manifest.json", *(folder / f.name for f in graph.manifest.files())}


def test_only_the_manifest_and_its_files_are_left(source, out):
    assert_holds_only(out, prepared(source, out))


def test_unchanged_input_is_opened_without_any_work(source, out):
    first = prepared(source, out)
    assert prepare(Location.of(source), Location.of(out), executor=None).manifest == first.manifest


def test_changed_input_of_the_same_size_replaces_the_old_graph(source, out):
    prepared(source, out)
    rows = [(head, relation.upper(), tail) for head, relation, tail in ROWS]
    os.utime(write_tsv(source, rows), (1, 1))
    assert_holds_only(out, prepared(source, out))
    assert reopened(out) == rows


def test_the_seed_matters_only_where_the_split_is_drawn(source, out, tmp_path):
    assert prepared(source, out, split_seed=1).fingerprint != prepared(source, out, split_seed=2).fingerprint
    for split in ("train", "test"):
        write_tsv(tmp_path / "given" / f"{split}.tsv", ROWS)
    first = prepared(tmp_path / "given", out, split_seed=1)
    assert prepared(tmp_path / "given", out, split_seed=2).manifest == first.manifest


def test_moved_input_is_accepted_and_the_files_in_use_stay(source, out):
    first = prepared(source, out)
    moved = source.rename(source.with_name("moved.tsv"))
    assert_holds_only(out, prepared(moved, out, expected_fingerprint=first.fingerprint))
    assert all_rows(first) == ROWS


def test_unexpected_content_is_refused_by_what_differs_and_changes_nothing(source, out):
    fingerprint, before = prepared(source, out).fingerprint, contents(out)
    with pytest.raises(InputError, match="61 entities instead of 60"):
        prepared(write_tsv(source, MORE_ROWS), out, expected_fingerprint=fingerprint)
    assert contents(out) == before


def test_unchanged_input_is_refused_too_if_other_content_is_expected(source, out):
    prepared(source, out)
    with pytest.raises(InputError, match="it has 60 entities"):
        prepared(source, out, expected_fingerprint="another")


def test_a_failure_at_any_write_leaves_the_old_graph_whole(source, out, monkeypatch):
    prepared(source, out)
    write_tsv(source, MORE_ROWS)
    write = Location.write

    def fails_in_the_end(allowed_writes):
        permits = iter(range(allowed_writes))

        def limited(location, *arguments, **options):
            if next(permits, None) is None:
                raise StorageError("the disk is full")
            write(location, *arguments, **options)

        monkeypatch.setattr(Location, "write", limited)
        try:
            prepared(source, out)
        except StorageError:
            return True
        return False

    allowed_writes = 0
    while fails_in_the_end(allowed_writes):
        assert reopened(out) == ROWS
        allowed_writes += 1
    assert allowed_writes > 10
    assert reopened(out) == MORE_ROWS
    assert_holds_only(out, PreparedGraph.open(Location.of(out)))


def test_the_remains_of_a_killed_attempt_are_no_graph_and_are_cleared(source, out):
    prepared(source, out)
    (out / "manifest.json").unlink()
    assert not PreparedGraph.exists_at(Location.of(out))
    assert_holds_only(out, prepared(source, out))


def test_a_graph_that_lost_a_file_is_prepared_again(source, out):
    prepared(source, out)
    next(out.glob("*/train-*")).unlink()
    assert all_rows(prepared(source, out)) == ROWS


@pytest.mark.parametrize("stage", range(2, 11))
def test_of_two_overlapping_jobs_the_newer_wins_and_the_older_stops(source, out, tmp_path, stage):
    class Overtaken:
        slots, stages = 1, 0

        def map(self, function, tasks):
            self.stages += 1
            if self.stages == stage:
                prepared(write_tsv(tmp_path / "newer.tsv", MORE_ROWS), out)
            return map(function, tasks)

    with pytest.raises(SupersededError):
        prepare(Location.of(source), Location.of(out), Overtaken())
    assert reopened(out) == MORE_ROWS


@pytest.mark.parametrize("name", ["out", "out/notes.txt", "out/manifest.json"])
def test_an_out_that_holds_anything_else_is_refused_untouched(source, out, tmp_path, name):
    write_tsv(tmp_path / name, ["mine"])
    before = contents(tmp_path)
    with pytest.raises(InputError, match="something other than a prepared graph"):
        prepared(source, out)
    assert contents(tmp_path) == before


def test_a_prepared_source_is_copied_once_and_stands_alone(source, out, tmp_path):
    original = prepared(source, tmp_path / "original")
    assert prepared(tmp_path / "original", tmp_path / "original").manifest == original.manifest
    assert prepared(tmp_path / "original", out).manifest == prepared(tmp_path / "original", out).manifest
    with pytest.raises(InputError, match="differs"):
        prepared(tmp_path / "original", out, expected_fingerprint="another")
    shutil.rmtree(tmp_path / "original")
    assert reopened(out) == ROWS


def test_a_damaged_source_is_not_copied(source, out, tmp_path):
    prepared(source, tmp_path / "original")
    next(tmp_path.glob("original/*/train-*")).write_bytes(b"damaged")
    with pytest.raises(DamagedError, match="train-00000"):
        prepared(tmp_path / "original", out)
    assert not contents(out)


def test_checking_a_source_accepts_files_and_prepared_graphs_and_writes_nothing(source, out, tmp_path):
    prepared(source, out)
    before = contents(tmp_path)
    check_source(Location.of(source))
    check_source(Location.of(out))
    with pytest.raises(InputError, match="does not exist"):
        check_source(Location.of(tmp_path / "absent"))
    assert contents(tmp_path) == before


def test_the_default_graph_is_always_the_same_and_the_seed_only_splits_it(out, tmp_path):
    graph = prepare(None, Location.of(out), LocalExecutor(), split_seed=3)
    other = prepare(None, Location.of(tmp_path / "b"), LocalExecutor(1), split_seed=4)
    assert graph.entities == 700
    assert_holds_only(out, graph)
    assert all_rows(graph) == all_rows(other)
    assert graph.fingerprint != other.fingerprint


def test_a_graph_goes_from_object_storage_to_object_storage(minio, s3_url, source, out):
    rows = sorted(set(random_graph(20_000, 3_000)))
    for part in range(2):
        Location.of(f"{s3_url}/parts/{part}.tsv").write(tsv(rows[part::2]).encode())
    graph = prepared(f"{s3_url}/parts/*.tsv", f"{s3_url}/out", memory_mb=1)
    assert all_rows(graph) == rows
    assert graph.fingerprint == prepared(write_tsv(source, rows), out).fingerprint
    assert prepared(f"{s3_url}/parts", f"{s3_url}/out").manifest == graph.manifest
    assert (graph.location / graph.manifest.folder).children() == sorted(
        f.name for f in graph.manifest.files()
    )
    assert (
        minio.environment["AWS_SECRET_ACCESS_KEY"] not in (graph.location / "manifest.json").read().decode()
    )
    Location.of(f"{s3_url}/parts/1.tsv").write(tsv(rows[1::2]).upper().encode())
    assert prepared(f"{s3_url}/parts", f"{s3_url}/out").fingerprint != graph.fingerprint


def test_a_prepared_source_is_copied_by_tasks_and_not_by_the_driver(source, out, tmp_path):
    class Elsewhere:
        slots, written = 4, ()

        def map(self, function, tasks):
            for task in tasks:
                before = set(tmp_path.rglob("*.parquet"))
                yield pickle.loads(pickle.dumps(function))(task)
                self.written += (set(tmp_path.rglob("*.parquet")) - before,)

    original, executor = prepared(source, tmp_path / "original"), Elsewhere()
    copy = prepare(original.location, Location.of(out), executor)
    assert copy.fingerprint == original.fingerprint
    by_task = [[path.name for path in paths] for paths in executor.written]
    assert by_task == [[file.name] for file in original.manifest.files()]
