"""Arrow columns in and out: names as users pass them, answers as text, and the marks of our Parquet files."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_rte.errors import InputError
from dist_rte.storage import Location

# One name, or a list, an array or a pandas series of them.
Names: TypeAlias = str | Iterable[str] | pa.Array | pa.ChunkedArray

_TEXT = pa.string(), pa.large_string(), pa.string_view(), pa.null()


def as_column(names: Names) -> pa.ChunkedArray:
    """Return one name or many as a column of text. Raise InputError for anything that is not a name.

    In a NumPy, pandas or Arrow array, integers stand for the names that they spell, as they do in the data.
    """
    try:
        if isinstance(names, pa.Array | pa.ChunkedArray):
            column = names
        elif (hasattr(names, "dtype") or hasattr(names, "__arrow_array__")) and not isinstance(names, str):
            column = pa.array(names)
        else:
            column = pa.array([names] if isinstance(names, str) else names, pa.string())
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if len(column) and kind not in _TEXT and not pa.types.is_integer(kind):
            raise TypeError(f"these are {kind}")
        # A very long list is several arrays already.
        return (column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])).cast(
            pa.string()
        )
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"names must be text, even numbers such as '7': {error}") from None


def side_by_side(given: Mapping[str, Names | None]) -> pa.Table:
    """Return a table with a column of names for each key. A single name, or None, fills its whole column."""
    lists = {key: as_column(names) for key, names in given.items() if is_batch(names)}
    lengths = {len(names) for names in lists.values()} or {1}
    if len(lengths) > 1:
        raise InputError("head, relation and tail must be single names, or lists of one length")
    singles = {key: as_column([names])[0] for key, names in given.items() if key not in lists}
    return pa.table({key: lists[key] if key in lists else pa.repeat(singles[key], *lengths) for key in given})


def is_batch(names: Names | None) -> bool:
    """Return whether this is a collection of names, as opposed to a single name or None."""
    return not (names is None or isinstance(names, str))


def as_arrow(values: np.ndarray) -> pa.Array:
    """Return a vector as an Arrow column of numbers, or a matrix as a column with a list for each row."""
    numbers = pa.array(values.ravel())
    return numbers if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(numbers, values.shape[1])


def as_text(column: pa.Array | pa.ChunkedArray, between_numbers: str) -> pa.Array | pa.ChunkedArray:
    """Return a column as text, with the numbers of a list joined by `between_numbers`.

    A number gets the fewest digits that read back as the same number.
    """
    if pa.types.is_fixed_size_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), between_numbers)
    return column.cast(pa.string())


def as_lines(columns: Sequence[pa.Array | pa.ChunkedArray], between: str, between_numbers: str) -> bytes:
    """Return one line of UTF-8 for each row, with `between` between its fields. Nothing is quoted."""
    fields = pc.binary_join_element_wise(*(as_text(column, between_numbers) for column in columns), between)
    return "\n".join([*fields.to_pylist(), ""]).encode()


def parquet_metadata(file: Location) -> dict[bytes, bytes]:
    """Return the key-value metadata of a Parquet file, or an empty dict for anything else.

    Our writers leave a mark there, which tells the files that we may replace from users' own.
    """
    if file.details()["type"] != "file":
        return {}
    try:
        return file.request("read", lambda: pq.read_schema(file.path, filesystem=file.fs)).metadata or {}
    except pa.ArrowInvalid:
        return {}
