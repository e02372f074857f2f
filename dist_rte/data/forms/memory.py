"""Triples that Python holds: tables, mappings of columns, arrays, and lists of rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.columns import choose_columns, with_header
from dist_rte.data.forms.headers import roles_in
from dist_rte.data.forms.preview import PREVIEW_ROWS, Preview
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport, RowFilter, row_at
from dist_rte.data.forms.typed import BATCH_ROWS, as_bytes, check_type
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings

_PANDAS_ADVICE = "pandas loses names such as NA, unless it reads with dtype=str, keep_default_na=False"


class _Table(NamedTuple):
    """The columns of data in memory, with their names if they have any."""

    columns: list[Any]  # of any kind, because those that are not used may hold anything
    names: list[str] | None = None
    misfits: np.ndarray | None = None  # marks the rows of another width


def read(triples: Any, origin: str, reading: ReadingSettings, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the checked rows of triples in memory. `origin` is what error messages call them."""
    table = _table_of(triples, origin)
    if not table.columns or not len(table.columns[0]):
        return
    top = [list(map(_shown, row)) for row in islice(zip(*table.columns, strict=True), PREVIEW_ROWS)]
    preview = Preview(origin, table.names, top, len(table.columns))
    preview = preview if table.names else with_header(preview, reading, "triples")
    columns = choose_columns(preview, reading, "triples", {})
    row = int(preview.has_header_row)
    chosen = {
        role: _as_arrow(table.columns[at][row:] if row else table.columns[at], origin, row)
        for role, at in columns.positions.items()
    }
    for role, at in columns.positions.items():
        name = table.names[at] if table.names else at + 1
        check_type(origin, role, name, chosen[role].type, columns.may_be_float(role))
    for batch in pa.table(chosen).to_batches(BATCH_ROWS):
        for part in as_bytes(batch):
            row_filter = RowFilter(len(part), origin, partial(row_at, row), reading, report)
            if table.misfits is not None:
                row_filter.refuse(
                    table.misfits[row : row + len(part)], f"expected {len(table.columns)} values"
                )
            for role in filter(chosen.__contains__, NAME_COLUMNS) if hasattr(triples, "iloc") else ():
                if role not in columns.empty_in_a_root:
                    row_filter.refuse(part[role].is_null(), f"the {role} is empty. {_PANDAS_ADVICE}")
            yield columns.checked({role: row_filter.as_text(part[role]) for role in chosen}, row_filter)
            row += len(part)


def _table_of(triples: Any, origin: str) -> _Table:
    """The columns of a data frame, an Arrow table, a mapping of columns, an array or a list of rows."""
    if hasattr(triples, "iloc") and triples.ndim == 2:  # pandas, which numbers the columns that have no names
        is_named = any(isinstance(name, str) for name in triples.columns)
        columns = [triples.iloc[:, at] for at in range(triples.shape[1])]
        return _Table(columns, list(map(str, triples.columns)) if is_named else None)
    if hasattr(triples, "__arrow_c_stream__") and not hasattr(triples, "iloc"):
        table = pa.table(triples)
        return _Table(table.columns, table.column_names)
    if isinstance(triples, Mapping):
        if not all(map(_is_row, triples.values())) or len(set(map(len, triples.values()))) > 1:
            raise InputError(
                f"{origin} must map train, valid and test to triples, or names to columns of one length"
            )
        return _Table(list(triples.values()), list(map(str, triples)))
    if hasattr(triples, "__array__"):
        array = np.asarray(triples)
        if array.dtype.names:
            return _Table([array[name] for name in array.dtype.names], list(array.dtype.names))
        if array.ndim == 2:
            return _Table(list(array.T))
    return _table_of_rows(list(triples), origin)


def _table_of_rows(rows: list[Any], origin: str) -> _Table:
    """The columns of a list of dicts, tuples or other sequences."""
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return _Table([[row.get(key) for row in rows] for key in keys], list(map(str, keys)))
    if not rows:
        return _Table([])
    widths = [len(row) if type(row) is tuple or _is_row(row) else 0 for row in rows]
    width = Counter(widths).most_common(1)[0][0]
    if width < 2:
        raise InputError(f"{origin} must be rows of head, relation and tail, but begins with {rows[0]!r:.80}")
    misfits = np.array(widths) != width
    if misfits.any():
        rows = [[None] * width if is_misfit else row for row, is_misfit in zip(rows, misfits, strict=True)]
    columns = [[row[at] for row in rows] for at in range(width)]
    fields = list(getattr(rows[0], "_fields", ()))  # of a named tuple
    is_named = {"head", "tail"} <= roles_in(fields, letters=True)
    return _Table(columns, fields if is_named else None, misfits)


def _shown(value: Any) -> str:
    """A value as text for an error message. A missing value, such as None or NaN, is empty."""
    text = str(value).encode(errors="replace").decode()
    return "" if text in ("None", "nan", "<NA>") and not isinstance(value, str) else text


def _is_row(value: Any) -> bool:
    """Whether a value is a sequence or a one-dimensional array, and not a text."""
    is_sequence = isinstance(value, Sequence | pa.Array | pa.ChunkedArray) or getattr(value, "ndim", 0) == 1
    return is_sequence and not isinstance(value, str | bytes)


def _as_arrow(column: Any, origin: str, first_row: int) -> pa.Array | pa.ChunkedArray:
    """A column as an Arrow array. One that mixes texts with integers becomes the bytes that they spell."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.array(
            [_spelt(value, origin, row) for row, value in enumerate(column, first_row)], pa.binary()
        )


def _spelt(value: Any, origin: str, row: int) -> bytes | None:
    """The UTF-8 bytes of a text or an integer, or None if it is missing. Other values raise an InputError."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    if not isinstance(value, str | Integral):
        raise InputError(f"{origin}, {row_at(row, 0)}: {value!r:.40} is not text or an integer")
    return str(value).encode(errors="surrogatepass")
