import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data import prepared as prepared_module
from dist_rte.data.generate import write_power_law
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location
from tests.data.graphs import all_rows, prepared, random_graph, split_of, write_tsv

ENTITIES, TRIPLES = 60_000, 100_000
VERSION_1 = Path(__file__).parent / "version-1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    write_power_law(Location.of(folder / "parts"), entities=ENTITIES, triples=2 * TRIPLES)
    prepared(folder / "parts", folder / "out", memory_mb=8)
    return folder / "out"


@pytest.fixture(scope="module")
def train(folder):
    return np.column_stack(pq.read_table(sorted(folder.glob("*/train-*"))).columns)


@pytest.fixture(scope="module")
def names(folder):
    return pq.read_table(sorted(folder.glob("*/entities-*")))["name"].to_pylist()


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(prepared_module, "RESIDENT_TRIPLES", 0)


@pytest.fixture
def fetched(monkeypatch):
    """The size of each read from storage."""
    sizes, read = [], Location.read

    def counting(location, *byte_range):
        sizes.append(len(content := read(location, *byte_range)))
        return content

    monkeypatch.setattr(Location, "read", counting)
    return sizes


def opened(folder):
    return PreparedGraph.open(Location.of(folder))


spans = st.lists(st.lists(st.integers(0, TRIPLES), min_size=2, max_size=2).map(sorted), max_size=8)


@pytest.mark.parametrize("resident_triples", [0, 10**9])
@given(spans=spans)
def test_spans_come_back_joined_in_the_order_given(folder, train, resident_triples, spans):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prepared_module, "RESIDENT_TRIPLES", resident_triples)
        triples = opened(folder).read_train(np.array(spans))
    assert triples.dtype == np.int32
    assert triples.flags.c_contiguous
    assert np.array_equal(triples, np.concatenate([train[:0], *(train[start:stop] for start, stop in spans)]))


def test_a_small_train_split_is_read_once_and_callers_cannot_alter_it(folder, train, fetched):
    graph = opened(folder)
    graph.read_train([[0, graph.triples]])[:] = -1
    fetched.clear()
    assert np.array_equal(graph.read_train([[0, graph.triples]]), train)
    assert not fetched


@pytest.mark.usefixtures("streaming")
def test_a_few_rows_or_names_cost_one_small_request(folder, fetched):
    graph = opened(folder)
    readers = {
        "train": lambda: graph.read_train([[50_000, 50_010]]),
        "entities": lambda: graph.entity_ids(pa.array(["entity_5"])),
    }
    for table, read in readers.items():
        read()
        fetched.clear()
        read()
        assert len(fetched) == 1
        assert fetched[0] < sum(file.bytes for file in graph.manifest.tables[table]) / 3


@pytest.mark.usefixtures("streaming")
def test_threads_stream_from_object_storage_together(folder, train, s3_url):
    graph = prepared(folder, s3_url)
    requests = np.sort(np.random.default_rng(0).integers(0, graph.triples, (8, 3, 2)))
    with ThreadPoolExecutor(4) as pool:
        for request, triples in zip(requests, pool.map(graph.read_train, requests), strict=True):
            assert np.array_equal(triples, np.concatenate([train[start:stop] for start, stop in request]))


@given(ids=st.lists(st.integers(0, ENTITIES - 1), max_size=20))
def test_names_and_ids_are_looked_up_either_way(folder, names, ids):
    graph, wanted = opened(folder), [names[id] for id in ids]
    assert graph.entity_names(np.array(ids)).to_pylist() == wanted
    assert graph.entity_ids(pa.array(["unknown", None, "", *wanted])).tolist() == [-1, -1, -1, *ids]


def test_all_names_are_looked_up_at_once(folder, names):
    graph = opened(folder)
    assert graph.entity_names(np.arange(ENTITIES)).to_pylist() == names
    assert graph.entity_ids(pa.chunked_array([names[:9], names[9:]])).tolist() == list(range(ENTITIES))
    assert graph.entity_ids(pa.array([], pa.string())).tolist() == []


def test_rows_and_ids_out_of_range_are_refused(folder):
    graph = opened(folder)
    with pytest.raises(IndexError):
        graph.read_train([[0, graph.triples + 1]])
    with pytest.raises(IndexError):
        graph.entity_names(np.array([-1]))


def test_a_graph_travels_to_a_worker_without_what_it_has_read(folder, train):
    graph = opened(folder)
    graph.read_train([[0, 1]])
    assert len(sent := pickle.dumps(graph)) < 10_000
    assert np.array_equal(pickle.loads(sent).read_train([[0, 5]]), train[:5])


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern", ["manifest.json", "*/train-*", "*/entities-*", "*/relations-*", "*/test-*"]
)
def test_damage_is_an_error_and_never_a_wrong_result(tmp_path, pattern):
    rows = sorted(set(random_graph(100, 20)))
    prepared(write_tsv(tmp_path / "graph.tsv", rows), tmp_path / "out")
    (file,) = (tmp_path / "out").glob(pattern)
    whole = file.read_bytes()
    flips = [
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(0, len(whole), 7)
    ]
    for damaged in [*flips, whole[:-1], whole[:50], b""]:
        file.write_bytes(damaged)
        try:
            assert all_rows(opened(tmp_path / "out")) == rows
        except (DamagedError, InputError):
            continue
    file.unlink()
    with pytest.raises((DamagedError, InputError), match=r"missing|no prepared graph"):
        all_rows(opened(tmp_path / "out"))


def test_a_newer_format_is_refused_as_such(folder, tmp_path):
    manifest = json.loads((folder / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"version": 3}))
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        opened(tmp_path)


def test_a_graph_stored_in_version_1_still_opens_and_keeps_its_splits_for_the_same_input(tmp_path):
    rows, graph = random_graph(200, 40), opened(VERSION_1)
    assert all_rows(graph) == sorted(set(rows))
    assert graph.entity_ids(graph.entity_names(np.arange(40))).tolist() == list(range(40))
    copy = shutil.copytree(VERSION_1, tmp_path / "out")
    again = prepared(write_tsv(tmp_path / "graph.tsv", rows), copy, expected_fingerprint=graph.fingerprint)
    assert (again.fingerprint, split_of(again, "test")) == (graph.fingerprint, split_of(graph, "test"))
    given = {split: split_of(graph, split) for split in ("train", "valid", "test")}
    assert prepared(given, tmp_path / "given").fingerprint == graph.fingerprint


def test_a_graph_stored_in_version_2_still_opens_and_the_same_input_gives_its_fingerprint(tmp_path):
    rows, graph = sorted(set(random_graph(200, 40))), opened(VERSION_1.with_name("version-2"))
    assert all_rows(graph) == rows
    assert graph.held_out("test").labels.tolist() == [True, False] * 5
    labelled = [(*row, label) for row, label in zip(rows[10:20], [1, -1] * 5, strict=True)]
    given = {"train": rows[20:], "valid": rows[:10], "test": labelled}
    assert prepared(given, tmp_path).fingerprint == graph.fingerprint
