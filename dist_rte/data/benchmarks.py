"""The standard benchmarks: where they are published, and how they are downloaded to the user's cache."""

import hashlib
import io
import logging
import os
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import platformdirs

from dist_rte.errors import DamagedError, InputError, StorageError
from dist_rte.storage import without_secrets

logger = logging.getLogger(__name__)

_ORIGIN = "https://raw.githubusercontent.com"
_SPLITS = ("train", "valid", "test")
_CHECKSUMS = "SHA256SUMS"
_MOST_BYTES = 2**27  # the largest file has about 40 MB
_PATIENCE_SECONDS = 60

_CONVE = "TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
_KG_BERT = "yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973"
_INFERBEDDINGS = "uclnlp/inferbeddings/80492a7aebcdcac21e758514c8af403d77e8594a"


class Download(NamedTuple):
    """A published file of a benchmark, and its checksum."""

    path: str  # owner/repository/commit/file
    sha256: str
    split: str | None = None  # None for an archive of train.txt, valid.txt and test.txt


class Benchmark(NamedTuple):
    """A benchmark's authors, and the files that hold it."""

    credit: str
    downloads: list[Download]


BENCHMARKS = {
    "wn18rr": Benchmark(
        "Dettmers, Minervini, Stenetorp and Riedel, 2018",
        [
            Download(
                f"{_CONVE}/WN18RR.tar.gz", "1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060"
            )
        ],
    ),
    "fb15k-237": Benchmark(
        "Toutanova and Chen, 2015",
        [
            Download(
                f"{_CONVE}/FB15k-237.tar.gz",
                "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
            )
        ],
    ),
    "umls": Benchmark(
        "McCray, 2003",
        [
            Download(
                f"{_CONVE}/umls.tar.gz", "26223aa91f0ec8db2324e0f489b9a4425e04d1d0df72ce5cfd62af4b91aee6fd"
            )
        ],
    ),
    "kinships": Benchmark(
        "Denham, 1973",
        [
            Download(
                f"{_CONVE}/kinship.tar.gz", "a3cb9ca67213eb38133aebc12901195e283d844ebd59f1a6cbf2d4fa12ced4e6"
            )
        ],
    ),
    "wn11": Benchmark(
        "Socher, Chen, Manning and Ng, 2013",
        [
            Download(
                f"{_KG_BERT}/data/WN11/train.tsv",
                "1a49d78c8bbd2285514f7aaa4d5c9390c1fbb4fdd7151013d8285b01420b4651",
                "train",
            ),
            Download(
                f"{_KG_BERT}/data/WN11/dev.tsv",
                "c98b66ad43717096069551df27b4261f5ddf336d6c742848b52d5f17c3bfaaa0",
                "valid",
            ),
            Download(
                f"{_KG_BERT}/data/WN11/test.tsv",
                "ebcf1c6f84d5f27c85e173f399ae7c4755fd582a0d95c7173369f6ca539c9f0f",
                "test",
            ),
        ],
    ),
    "fb13": Benchmark(
        "Socher, Chen, Manning and Ng, 2013",
        [
            Download(
                f"{_KG_BERT}/data/FB13/train.tsv",
                "a5fbd015907724cea39d1eb8379cdd5b4859515196beda261e302401428035fb",
                "train",
            ),
            Download(
                f"{_KG_BERT}/data/FB13/dev.tsv",
                "431d05a8dd27cf5adbfc9ae5f7f3f40037bcdc9632bfc87eccdb4895e2633c6c",
                "valid",
            ),
            Download(
                f"{_KG_BERT}/data/FB13/test.tsv",
                "a85b2e843f64b2020987bf3e99aac0a875ac5d05e900f5a63a37305b7c34741b",
                "test",
            ),
        ],
    ),
    "wn18": Benchmark(
        "Bordes, Glorot, Weston and Bengio, 2013",
        [
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-train.txt",
                "24c9b02dc57d3ae8ca8467ce355995edee7be8eddc3bd070ee34d3c6fc3c95eb",
                "train",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-valid.txt",
                "13347bfb5e17d1cae003e0bfe29b4716d3ab748e8cfb6af997138d37da3a51dc",
                "valid",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-test.txt",
                "d22c19d176d4ba6a6f0d0c6bfce39ab3c16e3b20e1df6f9efe0d9ed86542fa10",
                "test",
            ),
        ],
    ),
    "fb15k": Benchmark(
        "Bordes, Usunier, Garcia-Duran, Weston and Yakhnenko, 2013",
        [
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-train.txt",
                "f9cdfd2685f6483bd3a499d433919b15d62f0715c6cf18b2ca30c2aa5c47a704",
                "train",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-valid.txt",
                "471929cde9cf74b1caa8348c2b601c8010d6b2f2a56bae49b4ebfd14c9bce855",
                "valid",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-test.txt",
                "5b60b4de325482c3368e22d0b7452d465b09a610fea0ce3768d8b1e8b5a7e42a",
                "test",
            ),
        ],
    ),
}


def fetch(name: str) -> dict[str, Path]:
    """The path of each split's file of a benchmark. They are downloaded unless the cache holds them
    unchanged.
    """
    if (name := name.lower()) not in BENCHMARKS:
        raise InputError(f"there is no benchmark named {name!r}: choose from {', '.join(BENCHMARKS)}")
    cache = os.environ.get("DIST_RTE_CACHE") or platformdirs.user_cache_path("dist-rte") / "data"
    folder = Path(cache).expanduser().absolute() / name
    files = {split: folder / f"{split}.tsv" for split in _SPLITS}
    try:
        if not _is_intact(folder, files):
            logger.info("Downloading %s (%s)", name, BENCHMARKS[name].credit)
            contents: dict[str, bytes] = {}
            for download in BENCHMARKS[name].downloads:
                content = _download(download)
                contents |= {download.split: content} if download.split else _unpack(content, download)
            _store(folder, {files[split].name: contents[split] for split in _SPLITS})
    except OSError as error:
        raise StorageError(
            f"cannot keep {name} in {folder}: {error}. DIST_RTE_CACHE names another place"
        ) from None
    return files


def _is_intact(folder: Path, files: dict[str, Path]) -> bool:
    """Whether all the files are in the cache, with the checksums that were recorded for them."""
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums(
            {it.name: it.read_bytes() for it in files.values()}
        )
    except FileNotFoundError:
        return False


def _download(download: Download) -> bytes:
    """The content of a published file. Raises a DamagedError if its checksum is not the expected one."""
    url = f"{(os.environ.get('DIST_RTE_MIRROR') or _ORIGIN).rstrip('/')}/{download.path}"
    try:
        with urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise StorageError(without_secrets(f"cannot download {url}: {error}")) from None
    if hashlib.sha256(content).hexdigest() != download.sha256:
        raise DamagedError(f"{without_secrets(url)} did not arrive as it was published: its checksum differs")
    return content


def _unpack(content: bytes, download: Download) -> dict[str, bytes]:
    """The content of each split's file in a tar archive. Nothing is extracted to disk."""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        members = {PurePosixPath(member.name).name: member for member in archive if member.isfile()}
        contents = {}
        for split in _SPLITS:
            if not (file := (member := members.get(f"{split}.txt")) and archive.extractfile(member)):
                raise DamagedError(f"{download.path} holds no {split}.txt")
            contents[split] = file.read()
        return contents


def _store(folder: Path, contents: dict[str, bytes]) -> None:
    """Write the files and their checksums. Each appears whole, so two jobs may do this at once."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    contents = contents | {_CHECKSUMS: _checksums(contents)}
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as draft:
        for name, content in contents.items():
            Path(draft, name).write_bytes(content)
        folder.mkdir(exist_ok=True)
        for name in contents:
            Path(draft, name).replace(folder / name)


def _checksums(contents: dict[str, bytes]) -> bytes:
    """The SHA-256 of each file, in the format of `sha256sum`."""
    return "".join(
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in contents.items()
    ).encode()
