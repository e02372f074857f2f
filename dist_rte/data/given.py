"""What users may give as data, and the source that it stands for."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from dist_rte.storage import Location

# pandas and Arrow tables, arrays and lists of triples. Each of them has a length or can be iterated over.
Triples: TypeAlias = Iterable[Any] | Any
# A path, a URL or the name of a benchmark; triples in memory; or train, valid and test mapped to either.
Data: TypeAlias = str | os.PathLike[str] | Location | Triples | Mapping[str, Any]


def source_of(data: Data, patience_seconds: float = 60.0) -> Location:
    return data if isinstance(data, Location) else Location.of(data, patience_seconds)  # type: ignore[arg-type]
