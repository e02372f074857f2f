"""The reader of Parquet files, of which each task reads some of the row groups."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.forms.columns import choose_columns
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.preview import Preview
from dist_rte.data.forms.rows import ReadReport, RowFilter, row_at
from dist_rte.data.forms.typed import BATCH_BYTES, BATCH_ROWS, as_bytes, check_type, shown
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError

_BUFFER_BYTES = 2**20
_PREVIEW_ROWS = 32  # few, because a value may be huge
_MOST_BYTES_PER_DICTIONARY_ROW = 4


def read(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the checked rows of a piece of a Parquet file. A damaged file raises an InputError."""
    try:
        yield from _read_groups(piece, report)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {piece.location} as Parquet: {error}") from None


def _read_groups(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Choose the columns' roles, and yield the checked rows of the row groups that fall in the piece."""
    source = RangedFile(piece.location, piece.file.size)
    opened = partial(
        pq.ParquetFile, source, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    file = opened()
    schema, footer = file.schema_arrow, file.metadata

    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    top = next(file.iter_batches(_PREVIEW_ROWS, columns=flat, use_threads=False), None)
    texts = dict(zip(top.schema.names, map(shown, top.columns), strict=True)) if top else {}
    rows = [
        [texts[name][at] if name in texts else "" for name in schema.names] for at in range(len(top or ()))
    ]
    preview = Preview(str(piece.location), schema.names, rows, len(schema))
    columns = choose_columns(preview, piece.reading, piece.content, piece.file.partition)
    names = {role: schema.names[at] for role, at in columns.positions.items()}
    for role, at in columns.positions.items():
        check_type(piece.location, role, names[role], schema.field(at).type, columns.may_be_float(role))
    wanted, next_row = list(dict.fromkeys(names.values())), 0
    for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
        row, next_row = next_row, next_row + group.num_rows
        # Row groups are divided among the pieces as if all rows took the same number of bytes.
        if row == next_row or not piece.start <= row * piece.file.size // footer.num_rows < piece.stop:
            continue
        batch_rows, as_dictionaries = _plan(group, wanted)
        file = opened(metadata=footer, read_dictionary=as_dictionaries)
        for batch in file.iter_batches(batch_rows, [number], wanted, use_threads=False):
            for part in as_bytes(batch):
                row_filter = RowFilter(len(part), piece.location, partial(row_at, row), piece.reading, report)
                yield columns.checked(
                    {role: row_filter.as_text(part[name]) for role, name in names.items()}, row_filter
                )
                row += len(part)


def _plan(group: pq.RowGroupMetaData, names: list[str]) -> tuple[int, list[str]]:
    """How to read a row group in bounded memory: the rows in a batch, and the columns to keep as
    dictionaries.

    A dictionary-encoded column may be far larger in memory than on disk, so it is decoded a part at a time.
    """
    chunks = [chunk for chunk in map(group.column, range(group.num_columns)) if chunk.path_in_schema in names]
    row_bytes = sum(chunk.total_uncompressed_size for chunk in chunks) // group.num_rows + 1
    return max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes)), [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.has_dictionary_page
        and chunk.total_uncompressed_size
        < _MOST_BYTES_PER_DICTIONARY_ROW * group.num_rows + 4 * _BUFFER_BYTES
    ]
