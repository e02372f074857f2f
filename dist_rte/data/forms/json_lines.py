"""JSON Lines: an object or an array on each line. Integers stand for the names that they spell."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dist_rte.data.forms.columns import Columns, choose_columns
from dist_rte.data.forms.lines import decode, is_blank, joined, read_lines, read_top
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.rows import Sieve, Tally

_TYPES = {int: pa.int64(), bool: pa.bool_()}


@dataclass(frozen=True)
class _Shape:
    columns: Columns
    keys: dict[str, Any]  # for each role, its key in an object or its position in an array
    width: int | None  # of the arrays
    schema: pa.Schema | None  # of the objects, if Arrow can read them
    lacks_label: bool


def read(piece: Piece, tally: Tally) -> Iterator[pa.Table]:
    shape = _find_shape(piece)
    for block in read_lines(piece):
        lines, sieve = decode(block, piece, tally)
        lines = pc.ascii_trim_whitespace(lines)
        sieve.ignore(is_blank(lines))
        values = _parse_together(lines, shape, sieve) or _parse_each(lines, shape, sieve)
        yield shape.columns.checked({role: sieve.as_text(each) for role, each in values.items()}, sieve)


def _find_shape(piece: Piece) -> _Shape:
    rows = []
    for line in read_top(piece).lines.to_pylist():
        with suppress(ValueError, RecursionError):
            rows.append(json.loads(line))
    rows = [row for row in rows if row and isinstance(row, dict | list)]
    objects = [row for row in rows if isinstance(row, dict)] if rows and isinstance(rows[0], dict) else []
    width = len(rows[0]) if rows else 3
    keys: list[Any] = list(dict.fromkeys(key for row in objects for key in row) or range(width))

    def sample(at: int) -> list[Any]:
        if objects:
            return [row[keys[at]] for row in objects if keys[at] in row]
        return [row[at] for row in rows if isinstance(row, list) and at < len(row)]

    # A file without rows has no columns to disagree with those that were asked for.
    reading = piece.reading if rows else piece.reading.model_copy(update={"columns": None})
    columns = choose_columns(
        piece.location, keys if objects else width, sample, reading, piece.file.partition
    )
    chosen = {role: keys[at] for role, at in columns.positions.items()}
    if not objects:
        return _Shape(columns, chosen, width, None, lacks_label=False)
    lacks_label = "label" not in keys and "label" not in chosen and "label" not in reading.named_columns()
    kinds = {role: type(sample(at)[0]) for role, at in columns.positions.items()}
    fields = {chosen[role]: _TYPES.get(kind, pa.string()) for role, kind in kinds.items()}
    fits_arrow = all(kind is not bool or role == "label" for role, kind in kinds.items())
    schema = pa.schema(fields | ({"label": pa.string()} if lacks_label else {}))
    return _Shape(columns, chosen, None, schema if fits_arrow else None, lacks_label)


def _parse_together(lines: pa.StringArray, shape: _Shape, sieve: Sieve) -> dict[str, pa.BinaryArray] | None:
    """None unless all lines are objects of the first one's types, since Arrow cannot tell which is not."""
    lines = pc.if_else(sieve.is_out, "{}", lines) if sieve.is_out.any() else lines
    if shape.schema is None or pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")).false_count:
        return None
    content = joined(pc.binary_join_element_wise(lines, "", "\n"))
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(shape.schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines) or (shape.lacks_label and table["label"].null_count < len(table)):
        return None
    return {
        role: table[key].combine_chunks().cast(pa.string()).view(pa.binary())
        for role, key in shape.keys.items()
    }


def _parse_each(lines: pa.StringArray, shape: _Shape, sieve: Sieve) -> dict[str, pa.BinaryArray]:
    values: dict[str, list[bytes | None]] = {role: [None] * len(lines) for role in shape.keys}
    causes = {}
    for index, line in enumerate(lines.to_pylist()):
        try:
            for role, value in _fields_of(json.loads(line), shape):
                values[role][index] = value
        except json.JSONDecodeError as error:
            causes[index] = f"the line is not one JSON value: {error.msg} at character {error.pos + 1}"
        except (ValueError, RecursionError) as error:
            causes[index] = str(error)
    sieve.refuse_each(causes)
    return {role: pa.array(each, pa.binary()) for role, each in values.items()}


def _fields_of(row: Any, shape: _Shape) -> Iterator[tuple[str, bytes]]:
    if shape.width is None and not isinstance(row, dict):
        raise ValueError("expected a JSON object")
    if shape.width is not None and not (isinstance(row, list) and len(row) == shape.width):
        raise ValueError(f"expected a JSON array of {shape.width} values, or an object on every line")
    if shape.lacks_label and row.get("label") is not None:
        raise ValueError("the row has a label, but the first rows have none")
    for role, key in shape.keys.items():
        value = row.get(key) if shape.width is None else row[key]
        if value is not None:
            if type(value) not in (str, int) and role != "label":
                raise ValueError(f"the {role} is {json.dumps(value):.40}, not text or an integer")
            yield role, str(value).encode(errors="surrogatepass")
