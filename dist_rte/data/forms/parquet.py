"""Parquet whose columns have the usual names. Integers stand for the names that they spell."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.forms.rows import Piece, RowError, as_text, checked_rows, find_columns
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError

_BATCH_ROWS = 2**15
_BUFFER_BYTES = 2**20
_NAME_TYPES = ("string", "binary", "int", "null")


def read(piece: Piece) -> Iterator[pa.Table]:
    try:
        file = pq.ParquetFile(
            RangedFile(piece.location, piece.size),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        yield from _read_groups(file, piece)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {piece.location} as Parquet: {error}") from None


def _read_groups(file: pq.ParquetFile, piece: Piece) -> Iterator[pa.Table]:
    columns = _choose_columns(file.schema_arrow, piece)
    total_rows, next_row = file.metadata.num_rows, 0
    for group in range(file.num_row_groups):
        row, next_row = next_row, next_row + file.metadata.row_group(group).num_rows
        # Row groups are dealt to the pieces as if all rows took the same number of bytes.
        if row == next_row or not piece.start <= row * piece.size // total_rows < piece.stop:
            continue
        for batch in file.iter_batches(_BATCH_ROWS, [group], list(columns.values()), use_threads=False):
            try:
                yield checked_rows({role: as_text(_plain(batch[name])) for role, name in columns.items()})
            except RowError as error:
                raise InputError(f"{piece.location}, row {row + error.index + 1}: {error}") from None
            row += len(batch)


def _choose_columns(schema: pa.Schema, piece: Piece) -> dict[str, str]:
    try:
        positions = find_columns(schema.names)
    except RowError as error:
        raise InputError(f"{piece.location}: {error}") from None
    if positions is None:
        found = ", ".join(schema.names)
        raise InputError(f"{piece.location} needs columns named head, relation and tail, but has: {found}")
    for role, position in positions.items():
        field = schema.field(position)
        if role != "label" and not _can_hold_names(field.type):
            raise InputError(f"{piece.location}: {field.name} holds {field.type}, not text or integers")
    return {role: schema.names[position] for role, position in positions.items()}


def _can_hold_names(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return not pa.types.is_nested(kind) and any(word in str(kind) for word in _NAME_TYPES)


def _plain(values: pa.Array) -> pa.Array:
    """Parquet's reader does not check that text is UTF-8, so hand text on as bytes."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return values.cast(pa.string(), safe=False).view(pa.binary())
