"""Tables of answers on standard output: aligned on a terminal, and TSV or JSON for programs."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from dist_rte.errors import InputError
from dist_rte.inference.tables import as_lines

logger = logging.getLogger(__name__)


def print_rows(tables: Iterable[pa.Table], as_json: bool) -> None:
    """Print one table of answers or more: as JSON if asked, aligned on a terminal, and otherwise as TSV.

    Nothing is printed until the first table has been made and checked, so an early error leaves no output.
    """
    if sys.stdout.isatty() and not as_json:
        sys.stdout.writelines(line for table in tables for line in _aligned(table))
    else:
        sys.stdout.buffer.writelines(_json(tables) if as_json else _tsv(tables))


def _json(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield the pieces of one JSON object, {"rows": [...]}, that has an object for each row."""
    before = b'{"rows": ['
    for batch in (batch for table in tables for batch in table.to_batches(1 << 14) if len(batch)):
        yield before + json.dumps(batch.to_pylist())[1:-1].encode()
        before = b", "
    yield before.removeprefix(b", ") + b"]}\n"


def _tsv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield the tables as TSV with one header. Raise InputError for a name with a tab or a line break.

    Names are not quoted, so they come out as they went in.
    """
    has_warned = False
    for index, table in enumerate(tables):
        if broken := _first_name(table, r"[\t\n\r]"):
            raise InputError(f"TSV cannot hold the name {broken!r}: use --json, or --out for Parquet")
        if not has_warned and (formula := _first_name(table, r"^[=+@-]")):
            has_warned = True
            logger.warning("A spreadsheet would take %r for a formula: import the names as text", formula)
        header = "" if index else "\t".join(table.column_names) + "\n"
        yield header.encode() + as_lines(table.columns, "\t", ",")


def _first_name(table: pa.Table, pattern: str) -> str | None:
    """Return the first name in a table's text columns that matches `pattern`, or None."""
    for names in (column for column in table.columns if column.type == pa.string()):
        if matches := names.filter(pc.match_substring_regex(names, pattern)):
            return matches[0].as_py()
    return None


def _aligned(table: pa.Table) -> Iterator[str]:
    """Yield a table's lines with its columns aligned. Nothing is wrapped, cut short or read as markup."""
    columns = []
    for title, column in zip(table.column_names, table.columns, strict=True):
        cells = [title, *map(_shown, column.to_pylist())]
        width = max(map(cell_len, cells))
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        cells.insert(1, "-" * width)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(
            [gap + cell if is_number else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
        )
    return ("  ".join(cells).rstrip(" ") + "\n" for cells in zip(*columns, strict=True))


def _shown(value: Any) -> str:
    """Return a value as text for a terminal.

    A name that a terminal would hide or take for a command is quoted, with escapes. So is one that already
    looks quoted.
    """
    if isinstance(value, str):
        is_plain = value.isprintable() and value == value.strip() and value[:1] not in "'\""
        return value if is_plain else repr(value)
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    return f"{value:.4f}" if isinstance(value, float) else str(value).lower()
