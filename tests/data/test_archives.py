import io
import pickle
import shutil
import tarfile
import zipfile

import pytest

from dist_rte.data import archives
from dist_rte.data.reading import read_triples
from dist_rte.data.sources import find_files
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import prepared, write_parquet, write_tsv
from tests.data.server import serving

TRAIN = [(f"e{number}", "next", f"e{number + 1}") for number in range(300)]
TEST = [("e0", "next", "e2")]


def rows_of(source):
    return [tuple(row.values()) for table in read_triples(str(source)) for row in table.to_pylist()]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


@pytest.fixture
def folder(tmp_path):
    """The data, in the one top folder of what is to be packed."""
    top = tmp_path / "packed/graph"
    write_parquet(top / "train/0.parquet", TRAIN[:100])
    write_tsv(top / "train/1.tsv", TRAIN[100:])
    write_tsv(top / "test.tsv", TEST)
    write_tsv(top / "test_neg.tsv", [("e9", "next", "e0")])
    write_tsv(top.parent / "__MACOSX/graph/._test.tsv", ["abc"])
    return top


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_the_graph_of_the_folder_that_it_holds(folder, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "graph", kind, folder.parent)
    assert prepared(archive, tmp_path / "a").fingerprint == prepared(folder, tmp_path / "b").fingerprint


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_read_from_a_web_server(folder, tmp_path, kind):
    name = shutil.make_archive(tmp_path / "graph", kind, folder.parent).rpartition("/")[2]
    with serving(tmp_path) as url:
        assert rows_of(f"{url}/{name}") == TRAIN + TEST


def test_a_member_can_be_read_where_the_archive_has_not_been_opened(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "graph", "gztar", folder.parent)
    sent = pickle.dumps(find_files(Location.of(archive))["test"][0])
    archives._kept_open.cache_clear()
    assert pickle.loads(sent).location.read(3, 7) == b"next"


def test_many_members_take_one_pass_over_a_compressed_tar(tmp_path, monkeypatch):
    for number, row in enumerate(TRAIN[:40]):
        write_tsv(tmp_path / f"parts/{number:02}.tsv", [row])
    archive = shutil.move(
        shutil.make_archive(tmp_path / "g", "gztar", tmp_path / "parts"), tmp_path / "g.tgz"
    )
    passes, decompressed = [], archives.decompressed
    monkeypatch.setattr(archives, "decompressed", lambda *given: passes.append(1) or decompressed(*given))
    assert rows_of(archive) == TRAIN[:40]
    assert len(passes) == 1


@pytest.mark.parametrize("inside", ["b", "b/train.tsv", "b/*.tsv", "{b/train.tsv}"])
def test_a_path_may_lead_into_an_archive(tmp_path, inside):
    archive = zipped(tmp_path / "g.zip", {"a/train.tsv": "x\tr\ty\n", "b/train.tsv": "y\tr\tz\n"})
    assert rows_of(archive / inside) == [("y", "r", "z")]


def test_each_split_may_be_an_archive_of_one_file(tmp_path):
    zipped(tmp_path / "train.tsv.zip", {"train.tsv": "x\tr\ty\n"})
    zipped(tmp_path / "test.zip", {"rows.csv": "y,r,z\n"})
    splits = find_files(Location.of(tmp_path))
    assert {split: file.location.read() for split, (file,) in splits.items()} == {
        "train": b"x\tr\ty\n",
        "test": b"y,r,z\n",
    }


def test_no_file_is_written_where_a_member_points(tmp_path):
    archive = zipped(tmp_path / "g.zip", {"../up.tsv": "x\tr\ty\n"})
    assert rows_of(archive) == [("x", "r", "y")]
    assert list(tmp_path.iterdir()) == [archive]
    assert not (tmp_path.parent / "up.tsv").exists()


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    link = tarfile.TarInfo("train.tsv")
    link.type, link.linkname = tarfile.SYMTYPE, str(write_tsv(tmp_path / "outside.tsv", ["abc"]))
    with tarfile.open(tmp_path / "g.tar", "w") as archive:
        archive.addfile(link, io.BytesIO())
    with pytest.raises(InputError, match="not a regular file"):
        rows_of(tmp_path / "g.tar")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_that_is_cut_short_is_refused(folder, tmp_path, kind):
    archive = Location.of(shutil.make_archive(tmp_path / "graph", kind, folder.parent))
    content = archive.read()
    archive.write(content[: min(len(content) // 2, 4096)])
    with pytest.raises(InputError, match="cannot unpack"):
        rows_of(archive)


def test_a_packed_prepared_graph_is_not_read_as_names(folder, tmp_path):
    prepared(folder, tmp_path / "ready")
    with pytest.raises(InputError, match="unpack it first"):
        rows_of(shutil.make_archive(tmp_path / "ready", "zip", tmp_path / "ready"))
