"""What the name of a file or folder tells: its form, its split, and the values of Hive's columns."""

import re
from typing import NamedTuple
from urllib.parse import unquote

SPLITS = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
}

FORMS = {
    "tsv": "tsv",
    "txt": "tsv",
    "csv": "csv",
    "parquet": "parquet",
    "pq": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "nt": "ntriples",
    "ttl": "turtle",
}
_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "xz": "xz"}
SUPPORTED = (
    f"triples are read from .{', .'.join(FORMS)} files (text may be .{', .'.join(_COMPRESSIONS)}). "
    "Save a spreadsheet as CSV, and for another ending give --form"
)
SPLIT_STEM = re.compile(rf"(?P<prefix>.*[-_.])?(?P<split>{'|'.join(SPLITS)})(?P<part>[-_.]?\d[-_.\dof]*)?")
HIVE_SPLIT = re.compile(rf"(?P<prefix>)split=(?P<split>{'|'.join(SPLITS)})(?P<part>)")
OPENKE_STEM = re.compile(rf"(?P<prefix>)(?P<split>{'|'.join(SPLITS)})2id(?P<part>)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class FileName(NamedTuple):
    stem: str
    form: str | None
    compression: str | None


def split_name(name: str) -> FileName:
    stem, _, ending = name.lower().rpartition(".")
    compression = _COMPRESSIONS.get(ending)
    if compression:
        stem, _, ending = stem.rpartition(".")
    form = FORMS.get(ending)
    if form == "tsv" and OPENKE_STEM.fullmatch(stem):
        form = "openke"
    return FileName(stem or ending, None if form == "parquet" and compression else form, compression)


def hive_values(folders: list[str]) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}
