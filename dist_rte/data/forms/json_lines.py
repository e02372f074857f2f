"""JSON Lines: an object or an array on each line. Integers stand for the names that they spell.

The shape of a block of lines decides which library parses it, and neither is tried after the other. Arrow
takes objects of exactly three texts, at which it is faster. It cannot parse arrays, or a key that holds both
texts and integers, so pydantic takes every other block.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pydantic_core import from_json, to_json

from dist_rte.data.forms.columns import NEGATIONS, ColumnRoles, choose_columns, with_header
from dist_rte.data.forms.headers import role_of
from dist_rte.data.forms.lines import joined, read_lines, read_top
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.preview import Preview
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport
from dist_rte.data.names import offsets_and_text

_LINES_AT_ONCE = 2**11  # so that their Python objects stay in the processor's cache


def read(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the checked rows of a piece of a JSON Lines file."""
    columns = _choose_columns(piece)
    for lines in read_lines(piece, report):
        row_filter = lines.row_filter(piece, report)
        if columns is None:
            row_filter.refuse(~row_filter.is_out, "expected a JSON object or array")
            continue
        if _is_plain(lines.text, columns):
            parse, step = partial(_parse_plain, columns=columns), len(lines)
        else:
            parse, step = partial(_parse_any, columns=columns, piece=piece), _LINES_AT_ONCE
        tables = [
            table
            for first in range(0, len(lines), step)
            for table in row_filter.parse_lines(lines.text[first : first + step], parse, first)
        ]
        if not row_filter.is_out.all():
            table = pa.concat_tables(tables, promote_options="default")
            values = {role: row_filter.spread(table[role].combine_chunks()) for role in table.column_names}
            yield columns.checked(values, row_filter)


def _parse(lines: pa.StringArray, piece: Piece) -> list[Any]:
    """The value on each line that is not blank. Raise a ValueError if any line has not exactly one."""
    is_blank = pc.ascii_is_space(lines)
    lines = lines.filter(pc.invert(is_blank)) if is_blank.true_count else lines
    items = joined(pc.binary_join_element_wise(lines, "", ","))[:-1].tobytes() if len(lines) else b""
    try:
        values = from_json(b"[%b]" % items, cache_strings="keys")
    except ValueError as error:
        raise ValueError(f"the line is not one JSON value: {re.sub(' at line .*', '', str(error))}") from None
    if len(values) != len(lines):
        raise ValueError("the line is not one JSON value")
    if piece.content == "names":
        return [value if isinstance(value, dict | list) else [value] for value in values]
    return values


def preview_of(piece: Piece) -> Preview | None:
    """The first rows of the file as text, under their keys if they are objects. None if there are none."""
    top = read_top(piece)
    parsed = top.row_filter(piece, ReadReport()).parse_lines(top.text, partial(_parse, piece=piece))
    rows = [row for row in chain.from_iterable(parsed) if row and isinstance(row, dict | list)]
    if not rows:
        return None
    if isinstance(rows[0], dict):
        objects = [row for row in rows if isinstance(row, dict)]
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        texts = [[_spelt(row.get(key)) or "" for key in keys] for row in objects]
        return Preview(str(piece.location), keys, texts, len(keys))
    texts = [[_spelt(value) or "" for value in row] for row in rows if isinstance(row, list)]
    return Preview(str(piece.location), None, texts, len(texts[0]))


def _choose_columns(piece: Piece) -> ColumnRoles | None:
    """The role of each key or position. None if the first lines hold no row."""
    if not (preview := preview_of(piece)):
        return None
    if preview.names is None:
        preview = with_header(preview, piece.reading, piece.content)
    return choose_columns(preview, piece.reading, piece.content, piece.file.partition)


def _is_plain(lines: pa.StringArray, columns: ColumnRoles) -> bool:
    """Whether each line is an object with the twelve quotes of three keys and three texts."""
    has_three_keys = columns.preview.width == 3 and columns.positions.keys() == set(NAME_COLUMNS)
    return (
        has_three_keys
        and columns.content == "triples"
        and not (columns.preview.names is None or columns.preview.has_header_row)
        and not pc.starts_with(lines, "{").false_count
        and _each_has_quotes(lines, 12)
    )


def _each_has_quotes(lines: pa.StringArray, count: int) -> bool:
    """Whether every line has exactly `count` double quotes."""
    is_quote, offsets = joined(lines) == ord('"'), offsets_and_text(lines)[0]
    # Sums of one byte are fast. They wrap around at 256, which the total rules out.
    counts = np.add.reduceat(is_quote.view(np.uint8), offsets[:-1] - offsets[0], dtype=np.uint8)
    return bool((counts == count).all()) and np.count_nonzero(is_quote) == count * len(lines)


def _parse_plain(lines: pa.StringArray, columns: ColumnRoles) -> pa.Table:
    """Parse objects of three texts with Arrow, into a column for each role. A bad line raises ValueError."""
    keys, content = columns.preview.names or [], joined(lines)
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(pa.schema(dict.fromkeys(keys, pa.string())), False, "error"),
        )
        table.validate(full=True)  # An escape may spell text that is not UTF-8.
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"the line is not an object of three texts: {str(error).partition(' in row')[0]}"
        ) from None
    if len(table) != len(lines):
        raise ValueError("the line is not one JSON value")
    return pa.table({role: table[keys[at]] for role, at in columns.positions.items()})


def _parse_any(lines: pa.StringArray, columns: ColumnRoles, piece: Piece) -> pa.Table:
    """Parse objects or arrays with pydantic, into a column for each role. A bad line raises ValueError."""
    rows, preview = _parse(lines, piece), columns.preview
    if preview.names is None or preview.has_header_row:
        widths = range(columns.needed_width, 2**20) if piece.reading.columns else [preview.width]
        if any(type(row) is not list or len(row) not in widths for row in rows):
            raise ValueError(f"expected a JSON array of {preview.width} values, or an object on every line")
        return pa.table(
            {
                role: _as_text([row[at] if at < len(row) else None for row in rows], role, columns)
                for role, at in columns.positions.items()
            }
        )
    if set(map(type, rows)) - {dict}:
        raise ValueError("expected a JSON object")
    keys = {role: preview.names[at] for role, at in columns.positions.items()}
    # Writers leave out empty values, so the first rows need not have shown every key.
    if len(keys) > 3 or piece.content == "queries" or sum(map(len, rows)) != len(keys) * len(rows):
        is_unlabelled = piece.content == "triples" and "label" not in keys | piece.reading.named_columns()
        for key in sorted(set().union(*rows).difference(preview.names)):
            role = role_of(key)
            if role in {"triples": NEGATIONS, "queries": NAME_COLUMNS, "names": ()}[piece.content]:
                keys.setdefault(role, key)
            elif role == "label" and is_unlabelled and any(row.get(key) is not None for row in rows):
                raise ValueError("the row has a label, but the first rows have none")
    try:
        structs = pa.array(rows, pa.struct(dict.fromkeys(keys.values(), pa.string())))
    except pa.ArrowTypeError:  # Not every value is text.
        return pa.table(
            {role: _as_text([row.get(key) for row in rows], role, columns) for role, key in keys.items()}
        )
    return pa.table({role: structs.field(key) for role, key in keys.items()})


def _as_text(values: list[Any], role: str, columns: ColumnRoles) -> pa.StringArray:
    """JSON values as an Arrow column of text. Raises a ValueError if a name is not text or an integer."""
    others = set(map(type, values)) - {str, int, type(None)}
    others -= {float} if columns.may_be_float(role) else set()
    if columns.may_be_list(role) and all(
        type(it) is str for row in values if type(row) is list for it in row
    ):
        others.discard(list)
    if role in (*NAME_COLUMNS, "name") and others:
        raise ValueError(f"the {role} is {to_json(values[0]).decode():.40}, not text or an integer")
    return pa.array(list(map(_spelt, values)), pa.string())


def _spelt(value: Any) -> str | None:
    """A JSON value as the text that a TSV file would hold, or None for null."""
    if value is None or type(value) is str:
        return value
    if type(value) is list and all(type(each) is str for each in value):
        return "|".join(value)  # as qualifiers are written in text
    return str(value) if type(value) is int else to_json(value).decode()
