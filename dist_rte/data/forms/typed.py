"""Turn typed columns, from Parquet or memory, into text. Integers stand for the names that they spell."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.errors import InputError

BATCH_ROWS = 2**15
BATCH_BYTES = 2**25
_NAME_TYPES = ("string", "binary", "int", "null")


def check_type(origin: object, role: str, column: object, kind: pa.DataType, may_be_float: bool) -> None:
    """Raise an InputError unless a column of type `kind` suits the role. Names must be text or integers."""
    if role == "qualifier" and _is_list(kind):
        kind = kind.value_type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if may_be_float and pa.types.is_float64(kind):
        return
    is_label = role not in (*NAME_COLUMNS, "name") and (
        pa.types.is_boolean(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )
    if not is_label and (pa.types.is_nested(kind) or not any(word in str(kind) for word in _NAME_TYPES)):
        raise InputError(f"{origin}: column {column} holds {kind}, not text or integers")


def as_bytes(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield the batch in parts of bounded size, with each value as the bytes of its text.

    They are bytes and not strings, because Parquet's reader does not check that text is UTF-8.
    """
    columns = [
        pa.DictionaryArray.from_arrays(column.indices, _bytes_of(column.dictionary), safe=False)
        if pa.types.is_dictionary(column.type)
        else _bytes_of(column)
        for column in batch.columns
    ]
    # A long name is stored once in a dictionary, and must not be spelt out for all its rows at once.
    dictionaries = [column.dictionary for column in columns if pa.types.is_dictionary(column.type)]
    step = max(1, BATCH_BYTES // (1 + sum(pc.max(pc.binary_length(it)).as_py() or 0 for it in dictionaries)))
    for first in range(0, len(batch), step):
        parts = [column[first : first + step] for column in columns]
        plain = [part.dictionary_decode() if pa.types.is_dictionary(part.type) else part for part in parts]
        yield pa.record_batch(plain, batch.schema.names)


def shown(values: pa.Array) -> list[str]:
    """The values of a column of any type as short texts, for a preview."""
    try:
        return [(value or b"")[:200].decode(errors="replace") for value in _bytes_of(values).to_pylist()]
    except pa.ArrowException:
        return [f"<{values.type}>"] * len(values)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _bytes_of(values: pa.Array) -> pa.BinaryArray:
    """Each value as the bytes of its text. The items of a list are joined with `|`."""
    if _is_list(values.type):  # of qualifiers
        values = pc.binary_join(values.cast(pa.list_(pa.string())), "|")
    return values.cast(pa.string(), safe=False).view(pa.binary())
