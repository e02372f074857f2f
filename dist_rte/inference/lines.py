"""Arrow columns as lines of text."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc


def as_text(column: pa.Array | pa.ChunkedArray, between_numbers: str) -> pa.Array | pa.ChunkedArray:
    """A number gets the fewest digits that read back as the same number."""
    if pa.types.is_fixed_size_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), between_numbers)
    return column.cast(pa.string())


def as_lines(columns: Sequence[pa.Array | pa.ChunkedArray], between: str, between_numbers: str) -> bytes:
    fields = pc.binary_join_element_wise(*(as_text(column, between_numbers) for column in columns), between)
    return "\n".join([*fields.to_pylist(), ""]).encode()
