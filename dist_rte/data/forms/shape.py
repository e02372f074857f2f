"""What the top of a TSV or CSV file says about its rows: the separator, any header, and the columns."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from dist_rte.data.forms.columns import Columns, asked_names, choose_columns, position_of, role_of, roles_in
from dist_rte.data.forms.lines import BYTE_ORDER_MARK, CR_ALONE, Block, line_at, read_top
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.quoting import join_rows
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.errors import InputError

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

_MOST_WIDE_TITLE_LINES = 10
_ROWS_TO_COMPARE = 10


@dataclass(frozen=True)
class Shape:
    separator: str  # by its name
    is_quoted: bool
    columns: Columns
    width: int
    first_byte: int = 0  # of the first line below the header
    title_lines: int = 0
    header: list[str] | None = None
    header_lookalike: list[str] | None = None  # the first row, if it is read as a triple but is unlike one


class _Row(NamedTuple):
    fields: list[str]  # without empty ones at the end
    start: int
    stop: int


class _Top(NamedTuple):
    """The rows that are not blank, as one separator splits them."""

    separator: str
    rows: list[_Row]
    header: int | None

    @property
    def width(self) -> int:
        """The most common, among the rows that could be triples."""
        widths = Counter(len(row.fields) for row in self.rows if len(row.fields) > 1)
        return widths.most_common(1)[0][0] if widths else 3

    @property
    def fit(self) -> tuple[bool, int]:
        width = self.width
        return self.header is not None, sum(len(row.fields) == width for row in self.rows)


class _Place(NamedTuple):
    """Counts the lines only if it is printed."""

    piece: Piece
    offset: int

    def __str__(self) -> str:
        return f"{self.piece.location}, {line_at(self.piece, self.offset)}"


def find_shape(piece: Piece) -> Shape:
    reading, top = piece.reading, _choose_separator(piece)
    is_quoted, width, header = _is_quoted(piece, top.separator), top.width, top.header
    first = next((at for at, row in enumerate(top.rows) if len(row.fields) == width), None)
    if header is None and reading.header == "yes":
        # Empty cells make a header wider or narrower than most rows, and none of those may be taken for it.
        header = next((at for at, row in enumerate(top.rows) if len(row.fields) >= min(width, 3)), None)
    below = top.rows if header is None else top.rows[header + 1 :]
    if is_quoted and not (reading.separator or reading.trim_spaces):
        _refuse_padding(piece, below)

    def sample(at: int) -> list[str]:
        return [row.fields[at] for row in below if at < len(row.fields)]

    if header is None:
        row = _Row([], 0, 0) if first is None else top.rows[first]
        place = _Place(piece, row.start)
        if not top.rows:
            return Shape(
                top.separator, is_quoted, Columns(dict(zip(NAME_COLUMNS, range(3), strict=True)), {}), 3
            )
        if names := asked_names(reading):
            raise InputError(f"{place}: found no header with {', '.join(names)}, which --columns asks for")
        if reading.header is None and len(roles_in(field for field in row.fields if len(field) > 1)) > 1:
            raise InputError(f"{place}: this may be a header or a triple: give --header yes or --header no")
        columns = choose_columns(place, width, sample, reading, piece.file.partition)
        lookalike = None if reading.header else _header_lookalike(top.rows, columns)
        return Shape(top.separator, is_quoted, columns, width, header_lookalike=lookalike)
    row = top.rows[header]
    place = _Place(piece, row.start)
    if not is_quoted and any(field.startswith('"') and role_of(field) for field in row.fields):
        raise InputError(
            f"{place}: the header is quoted, but quotes in TSV are part of a name: give --form csv"
        )
    in_order = all(
        role_of(field) in (None, role) for field, role in zip(row.fields, NAME_COLUMNS, strict=False)
    )
    by_order = reading.header == "yes" and not reading.columns and in_order and len(row.fields) <= 3
    named = len(row.fields) if by_order and "tail" not in roles_in(row.fields) else row.fields
    columns = choose_columns(place, named, sample, reading, piece.file.partition)
    return Shape(
        top.separator, is_quoted, columns, len(row.fields), row.stop, title_lines=header, header=row.fields
    )


def _is_quoted(piece: Piece, separator: str) -> bool:
    return piece.file.form == "csv" and separator != "space"


def _choose_separator(piece: Piece) -> _Top:
    usual = ["comma", "semicolon", "tab"] if piece.file.form == "csv" else ["tab"]
    candidates = [piece.reading.separator] if piece.reading.separator else usual
    block = read_top(piece)
    if len(block.lines):
        line = block.lines[0].as_py().rstrip(b"\t\r\n")
        if b"\r" in (re.sub(rb'"[^"]*"?', b"", line) if _is_quoted(piece, candidates[0]) else line):
            raise InputError(
                f"{_Place(piece, block.offset)}: {CR_ALONE}. From a spreadsheet, save as CSV UTF-8"
            )
    tops = sorted((_split(block, piece, each) for each in candidates), key=lambda top: top.fit, reverse=True)
    if len(tops) > 1 and tops[0].fit == tops[1].fit and tops[0].fit[1]:
        one, other = tops[0].separator, tops[1].separator
        raise InputError(
            f"{piece.location} could be split at each {one} or at each {other}: "
            f"give --separator {one} or --separator {other}"
        )
    return tops[0]


def _split(block: Block, piece: Piece, separator: str) -> _Top:
    mark, is_quoted, rows = SEPARATORS[separator], _is_quoted(piece, separator), []
    if is_quoted and len(block.lines):
        block, _ = next(join_rows([block], mark), (block, None))
    borders = (block.offset + block.borders).tolist()
    for line, start, stop in zip(block.lines.to_pylist(), borders, borders[1:], strict=False):
        text = line.decode(errors="replace").lstrip(BYTE_ORDER_MARK).rstrip(mark + "\r\n")
        fields = text.split(None if separator == "space" else mark)
        if is_quoted and '"' in text:
            fields = [text]
            with suppress(csv.Error):
                fields = next(csv.reader(fields, delimiter=mark, strict=True))
            while fields and not fields[-1]:
                fields.pop()
        if fields and text.strip(" \t\r\n\v\f"):
            rows.append(_Row(fields, start, stop))
    return _Top(separator, rows, None if piece.reading.header == "no" else _find_header(rows, piece))


def _find_header(rows: list[_Row], piece: Piece) -> int | None:
    """Below lines as wide as itself, which may be triples, only a row that leaves no doubt is the header."""
    asked, above = asked_names(piece.reading), Counter[int]()
    for at, row in enumerate(rows):
        wide_lines = sum(count for width, count in above.items() if width >= len(row.fields))
        above[len(row.fields)] += 1
        if wide_lines > _MOST_WIDE_TITLE_LINES:
            continue
        names = [*row.fields, *piece.file.partition]
        if asked:
            is_header = all(position_of(name, names) is not None for name in asked)
        else:
            roles, in_words = roles_in(names), roles_in(name for name in names if len(name) > 1)
            needed = {"head", "tail"} if len(row.fields) == 2 else set(NAME_COLUMNS)
            is_header = needed <= in_words or (
                not wide_lines and (needed <= roles or {"head", "tail"} <= in_words)
            )
        if is_header and (asked or roles_in(row.fields)):
            return at
    return None


def _header_lookalike(rows: list[_Row], columns: Columns) -> list[str] | None:
    """The first row, if no other has its names, and its relation is the only rare one or is a usual name."""
    at = columns.positions.get("relation")
    if at is None or len(rows[0].fields) <= at:
        return None
    first, *others = (row.fields for row in rows if len(row.fields) > at)
    if not others or set(first).intersection(filter(None, chain(*others))):
        return None
    is_only_rare = min(Counter(fields[at] for fields in others).values()) > 1
    is_odd = role_of(first[at]) == "relation" or (is_only_rare and len(others) >= _ROWS_TO_COMPARE)
    return first if is_odd else None


def _refuse_padding(piece: Piece, rows: list[_Row]) -> None:
    later = [field for row in rows for field in row.fields[1:] if field]
    if later and all(field.startswith(" ") for field in later):
        raise InputError(
            f"{_Place(piece, rows[0].start)}: a space follows every separator. "
            "Give --trim-spaces to remove them, or name the --separator to keep them in the names"
        )
