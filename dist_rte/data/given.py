"""The kinds of value that users may give as data, and their conversion to a source that can be read."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from dist_rte.data.benchmarks import BENCHMARKS, fetch
from dist_rte.data.file_names import SPLITS
from dist_rte.errors import InputError
from dist_rte.storage import Location


class ArrowTable(Protocol):
    """Any table that exports Arrow's C stream, as those of PyArrow and Polars do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True, eq=False)
class Gathered:
    """Data that a cluster's workers cannot read for themselves: triples in memory, or a cached benchmark.

    `splits` maps each split to its triples or to the location of its files.
    """

    name: str
    splits: dict[str, Any]

    def __str__(self) -> str:
        return self.name


Source: TypeAlias = Location | Gathered
# A path, a URL or a benchmark's name; a table, an array or rows; or train, valid and test mapped to these.
Data: TypeAlias = str | os.PathLike[str] | Source | ArrowTable | Iterable[Any]


def source_of(data: Data, patience_seconds: float = 60.0) -> Source:
    """Turn what a user gave as data into the location of its files, or into its splits in this process.

    A benchmark that is not yet in the cache is downloaded. `patience_seconds` bounds the retries of storage.
    """
    if isinstance(data, str) and data.lower() in BENCHMARKS and not os.path.lexists(data):
        files = fetch(data)
        return Gathered(data, {split: Location.of(path) for split, path in files.items()})
    if isinstance(data, Gathered):
        return data
    if not (isinstance(data, Mapping) and any(str(key).lower() in SPLITS for key in data)):
        part = _part_of(data, patience_seconds)
        return part if isinstance(part, Location) else Gathered("the data", {"train": part})
    splits = {SPLITS.get(str(key).lower()): part for key, part in data.items()}
    if None in splits or "train" not in splits or len(splits) < len(data):
        raise InputError(
            f"the data's splits must be train, and valid or test if any, not {', '.join(map(str, data))}"
        )
    given = [
        split for split in ("train", "valid", "test") if split == "train" or splits.get(split) is not None
    ]
    return Gathered("the data", {split: _part_of(splits[split], patience_seconds) for split in given})


def _part_of(data: Any, patience_seconds: float) -> Any:
    """Return one split's data as a location, or as triples that a retry can read again.

    `patience_seconds` is how long requests to a location are retried.
    """
    if isinstance(data, Location):
        return data
    if isinstance(data, str) and not data:
        raise InputError("the data's path is empty")  # as an unset shell variable leaves it
    if isinstance(data, str | os.PathLike):
        return Location.of(data, patience_seconds)
    if hasattr(data, "read_all"):  # a stream of Arrow batches
        return data.read_all()
    if not (
        isinstance(data, Iterable) or hasattr(data, "__arrow_c_stream__") or hasattr(data, "__getitem__")
    ):
        raise InputError(f"data must be a path, a table, an array or a list of triples, not {data!r:.80}")
    return list(data) if isinstance(data, Iterator) else data
