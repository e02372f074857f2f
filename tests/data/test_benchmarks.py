import hashlib
import io
import tarfile
from pathlib import Path

import pytest

from dist_rte.cli import main
from dist_rte.data.benchmarks import BENCHMARKS, Benchmark, Download, fetch
from dist_rte.errors import DamagedError, InputError, StorageError
from tests.data.graphs import contents, prepared, random_graph, read_rows, saved, split_of, tsv, write_tsv
from tests.data.server import serving

SPLITS = {split: random_graph(50, 20, seed=seed) for seed, split in enumerate(("train", "valid", "test"))}


def archive(folder_in_it=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for split, rows in SPLITS.items():
            member, text = tarfile.TarInfo(f"{folder_in_it}{split}.txt"), tsv(rows).encode()
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    return content.getvalue()


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Serves files as the benchmark `toy`: an archive under the key None, or a file for each split."""

    def publish(files):
        downloads = []
        for split, content in files.items():
            saved(tmp_path / "server" / str(split), content)
            downloads.append(Download(str(split), hashlib.sha256(content).hexdigest(), split))
        monkeypatch.setitem(BENCHMARKS, "toy", Benchmark("generated", downloads))

    with serving(tmp_path / "server") as url:
        monkeypatch.setenv("DIST_RTE_MIRROR", url)
        monkeypatch.setenv("DIST_RTE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield publish


def test_the_command_downloads_once_and_prints_a_folder_of_splits(publish, tmp_path, capsys):
    publish({None: archive()})
    main(["fetch", "TOY"])
    (tmp_path / "server" / "None").unlink()
    assert read_rows(capsys.readouterr().out.strip()) == read_rows("toy") == sum(SPLITS.values(), [])  # noqa: RUF017


def test_a_name_is_data_unless_a_path_has_it(publish, tmp_path):
    publish({split: tsv(rows).encode() for split, rows in SPLITS.items()})
    assert split_of(prepared("toy", tmp_path / "out"), "test") == SPLITS["test"]
    write_tsv(tmp_path / "toy" / "train.tsv", ["abc"])
    assert read_rows("toy") == [(*"abc",)]


def test_a_changed_file_in_the_cache_is_fetched_again(publish):
    publish({None: archive()})
    fetch("toy")["test"].write_text("a\tb\tc\n")
    assert read_rows(fetch("toy")["test"]) == SPLITS["test"]


def test_names_in_an_archive_do_not_decide_where_files_go(publish, tmp_path):
    publish({None: archive("../../")})
    folder = fetch("toy")["train"].parent
    assert {path.parent for path in contents(tmp_path)} == {folder, tmp_path / "server"}


@pytest.mark.parametrize(
    ("spoil", "failure"), [(Path.unlink, StorageError), (lambda file: file.write_text("a\tb"), DamagedError)]
)
def test_a_failed_or_corrupt_download_leaves_nothing(publish, tmp_path, spoil, failure):
    publish({split: tsv(rows).encode() for split, rows in SPLITS.items()})
    spoil(tmp_path / "server" / "test")
    with pytest.raises(failure, match="/test"):
        fetch("toy")
    assert not (tmp_path / "cache").exists()


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="choose from wn18rr"):
        fetch("wn19")
