"""Download a benchmark to the user's cache, whole and verified or not at all."""

import hashlib
import io
import logging
import os
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path, PurePosixPath

import platformdirs

from dist_rte.data.benchmarks import BENCHMARKS, Download
from dist_rte.errors import DamagedError, InputError, StorageError
from dist_rte.storage import without_secrets

logger = logging.getLogger(__name__)

_ORIGIN = "https://raw.githubusercontent.com"
_SPLITS = ("train", "valid", "test")
_CHECKSUMS = "SHA256SUMS"
_MOST_BYTES = 2**27  # the largest file has about 40 MB
_PATIENCE_SECONDS = 60


def fetch(name: str) -> dict[str, Path]:
    """Each split's file. They are downloaded unless the cache holds them unchanged."""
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
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums(
            {it.name: it.read_bytes() for it in files.values()}
        )
    except FileNotFoundError:
        return False


def _download(download: Download) -> bytes:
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
    """Members are only read, so no name in the archive can decide where anything is written."""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        members = {PurePosixPath(member.name).name: member for member in archive if member.isfile()}
        contents = {}
        for split in _SPLITS:
            if not (file := (member := members.get(f"{split}.txt")) and archive.extractfile(member)):
                raise DamagedError(f"{download.path} holds no {split}.txt")
            contents[split] = file.read()
        return contents


def _store(folder: Path, contents: dict[str, bytes]) -> None:
    """Two jobs may do this at once: they write the same bytes, and each file appears whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    contents = contents | {_CHECKSUMS: _checksums(contents)}
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as draft:
        for name, content in contents.items():
            Path(draft, name).write_bytes(content)
        folder.mkdir(exist_ok=True)
        for name in contents:
            Path(draft, name).replace(folder / name)


def _checksums(contents: dict[str, bytes]) -> bytes:
    return "".join(
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in contents.items()
    ).encode()
