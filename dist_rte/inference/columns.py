"""Names as users pass them, made into Arrow columns."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

from dist_rte.errors import InputError

# One name, or a list, an array or a pandas series of them.
Names: TypeAlias = str | Iterable[str] | pa.Array | pa.ChunkedArray

_TEXT = pa.string(), pa.large_string(), pa.string_view(), pa.null()


def as_column(names: Names) -> pa.ChunkedArray:
    """In an array, integers stand for the names that they spell, as they do in the data."""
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
    """A table with a column for each key. A single name, or None, is repeated in every row."""
    lists = {role: as_column(names) for role, names in given.items() if is_batch(names)}
    lengths = {len(names) for names in lists.values()} or {1}
    if len(lengths) > 1:
        raise InputError("head, relation and tail must be single names, or lists of one length")
    singles = {role: as_column([names])[0] for role, names in given.items() if role not in lists}
    return pa.table(
        {role: lists[role] if role in lists else pa.repeat(singles[role], *lengths) for role in given}
    )


def is_batch(names: Names | None) -> bool:
    return not (names is None or isinstance(names, str))
