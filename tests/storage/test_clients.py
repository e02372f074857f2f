"""What differs between the stores' libraries, through each real library."""

import gc
import gzip
import json
import os
import random

import fsspec
import pytest

from dist_rte.storage import Location, RefusedError
from harness.digest import parameters_digest
from harness.emulators import gcs_at
from harness.minio import BUCKET
from tests.checkpoint.runs import run_at, trained
from tests.storage.servers import answering, ranged

GRAPH = "".join(f"person{number}\tknows\tperson{number + 1}\n" for number in range(3000)).encode()
COMPRESSED = gzip.compress(GRAPH, mtime=0)

in_each_object_store = pytest.mark.parametrize("folder", ["s3", "gs", "az"], indirect=True)


def upload_encoded(file, content, encoding="gzip"):
    options = {
        "s3": {"ContentEncoding": encoding},
        "gs": {"fixed_key_metadata": {"content_encoding": encoding}},
        "az": {"content_settings": {"content_encoding": encoding}},
    }
    file.fs.pipe_file(file.path, content, **options[file.url[:2]])


def transcoding_like_gcs(request):
    """The emulator lacks this: GCS decompresses, and ignores the range, unless the client accepts gzip."""
    path, _, query = request.path.partition("?")
    if not path.endswith("/o/graph.tsv"):
        return (200, {}, b"{}") if path.endswith("/o") else (404, {}, b"")
    if "alt=media" not in query:
        described = {"name": "graph.tsv", "size": str(len(COMPRESSED)), "contentEncoding": "gzip"}
        return 200, {}, json.dumps(described).encode()
    if "gzip" in request.headers["Accept-Encoding"]:
        return ranged(request, COMPRESSED, {"Content-Encoding": "gzip"})
    return 200, {}, GRAPH


def assert_is_read_as_stored(file):
    assert (file.details()["size"], file.content_encoding()) == (len(COMPRESSED), "gzip")
    assert [file.read(0, 100), file.read(100, len(COMPRESSED))] == [COMPRESSED[:100], COMPRESSED[100:]]
    assert file.read() == GRAPH


@in_each_object_store
def test_the_ranges_of_a_gzip_encoded_object_agree_with_its_size(folder):
    upload_encoded(folder / "graph.tsv", COMPRESSED)
    assert_is_read_as_stored(folder / "graph.tsv")


@in_each_object_store
def test_a_folder_of_gzip_encoded_text_gives_every_triple(folder, command):
    upload_encoded(folder / "train.tsv", COMPRESSED)
    upload_encoded(folder / "test.tsv", gzip.compress(b"person0\tknows\tperson9\n"))
    counts = command("prepare", "--data", folder, "--out", "prepared", "--json").json
    assert (counts["entities"], counts["triples"]) == (3001, 3000)


def test_gcs_is_kept_from_transcoding(command):
    pytest.importorskip("gcsfs")
    with answering(transcoding_like_gcs) as url, gcs_at(url):
        assert_is_read_as_stored(Location.of("gs://bucket/graph.tsv"))
        assert command("inspect", "--data", "gs://bucket/graph.tsv", "--json").json["entities"] == 3001


def test_a_web_server_may_hold_a_file_gzip_encoded():
    with answering(lambda request: ranged(request, COMPRESSED, {"Content-Encoding": "gzip"})) as url:
        assert_is_read_as_stored(Location.of(f"{url}/graph.tsv"))


@in_each_object_store
def test_an_encoding_that_the_name_tells_is_not_undone_twice(folder):
    upload_encoded(file := folder / "graph.tsv.gz", COMPRESSED)
    assert (file.content_encoding(), file.read()) == (None, COMPRESSED)


def test_a_character_set_in_the_encoding_header_is_ignored(s3_url):
    upload_encoded(file := Location.of(s3_url) / "graph.tsv", GRAPH, "UTF-8")
    assert (file.content_encoding(), file.read()) == (None, GRAPH)


@pytest.mark.parametrize("size", [0, 10, 6 << 20])
def test_a_streamed_file_appears_whole_or_not_at_all(folder, size, monkeypatch):
    for setting in ("blocksize", "default_block_size"):  # so that the largest file is sent in several parts
        monkeypatch.setattr(folder.fs, setting, 5 << 20, raising=False)
    file, content = folder / "file", random.Random(0).randbytes(size)
    with file.writing() as sink:
        sink.write(content)
    assert file.read() == content

    def interrupted(target):
        with target.writing() as sink:
            sink.write(content[::-1] + b"more")
            raise KeyboardInterrupt

    for target in (file, folder / "other"):
        with pytest.raises(KeyboardInterrupt):
            interrupted(target)
    gc.collect()
    assert (folder.children(), file.read() == content) == (["file"], True)


@in_each_object_store
def test_a_doubled_slash_names_the_same_object(folder):
    (folder / "a" / "b").write(b"x")
    assert Location.of(f"{folder}//a///b".replace(BUCKET, f"{BUCKET}/")).read() == b"x"


@pytest.mark.parametrize("folder", ["gs", "az"], indirect=True)
def test_a_run_in_an_object_store_resumes_to_the_parameters_of_a_local_one(folder, tmp_path):
    (data := folder / "graph.tsv").write(GRAPH[: GRAPH.index(b"\nperson200\t") + 1])
    for out in (folder / "run").url, tmp_path / "run":
        trained(data.url, out, epochs=1)
        assert trained(data.url, out, epochs=2)["resumed_from_epoch"] == 1
    assert parameters_digest(run_at((folder / "run").url)) == parameters_digest(run_at(tmp_path / "run"))


@pytest.mark.parametrize("folder", ["s3", "az"], indirect=True)
def test_a_wrong_key_is_bad_input(folder, command, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    if connection := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection.replace("Key=", "Key=AAAA"))
    monkeypatch.setattr(fsspec.get_filesystem_class(folder.url[:2]), "_cache", {})
    command("prepare", "--data", folder / "graph.tsv", "--out", "out").assert_refused(f"{folder}/graph.tsv: ")


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_refusal_by_gcs_is_not_retried(status):
    pytest.importorskip("gcsfs")
    requests, body = [], json.dumps({"error": {"code": status, "message": "No access"}}).encode()
    with (
        answering(lambda request: requests.append(request) or (status, {}, body)) as url,
        gcs_at(url),
        pytest.raises(RefusedError, match="No access"),
    ):
        Location.of("gs://bucket/graph.tsv").read()
    assert len(requests) == 1
