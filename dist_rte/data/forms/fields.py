"""Split lines into fields with Arrow: at every separator, or as CSV where fields may be quoted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dist_rte.data.forms.lines import MAX_LINE_BYTES, NO_LINES, Lines, joined
from dist_rte.data.names import offsets_and_text

_END = "end"


@dataclass(frozen=True)
class Rows:
    """Lines of text that have been split into fields. The rows may differ in their number of fields.

    Field `at` of row `i` is `values[starts[i] + at * strides[i]]`, if `at` is less than `widths[i]`.
    """

    lines: Lines  # the first of each row
    values: pa.StringArray
    starts: np.ndarray
    strides: np.ndarray | int
    widths: np.ndarray
    is_misquoted: np.ndarray

    def column(self, at: int) -> pa.StringArray:
        """The fields at a position, which are null in the rows that are too short."""
        places, is_short = self.starts + at * self.strides, self.widths <= at
        if is_short.any():
            return self.values.take(pa.array(places, mask=is_short))
        is_run = len(places) and places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all()
        return self.values[places[0] : places[-1] + 1] if is_run else self.values.take(places)

    def filled_widths(self) -> np.ndarray:
        """The number of fields in each row, without the empty ones at its end."""
        is_empty, widths = np.diff(offsets_and_text(self.values)[0]) == 0, self.widths.copy()
        while is_empty.any():
            ends_empty = (widths > 0) & is_empty[self.starts + np.maximum(widths - 1, 0) * self.strides]
            if not ends_empty.any():
                break
            widths -= ends_empty
        return widths

    def to_lists(self) -> list[list[str]]:
        """Each row as a Python list of its fields, without the empty ones at its end."""
        values, strides = self.values.to_pylist(), np.broadcast_to(self.strides, len(self.starts))
        return [
            values[start : start + width * stride : stride]
            for start, width, stride in zip(self.starts, self.filled_widths(), strides, strict=True)
        ]


def split_plain(blocks: Iterable[Lines], separator: str) -> Iterator[Rows]:
    """Split lines at every separator, and give quotes no meaning. A run of spaces is one separator."""
    for lines in blocks:
        if separator == " ":
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines.text))
        else:
            fields = pc.split_pattern(pc.ascii_rtrim(lines.text, separator + "\r\n"), separator)
        offsets = fields.offsets.to_numpy()
        yield Rows(lines, fields.values, offsets[:-1], 1, np.diff(offsets), np.zeros(len(lines), bool))


def split_quoted(blocks: Iterable[Lines], separator: str, width: int) -> Iterator[Rows]:
    """Split lines as CSV, in which a quoted field may hold separators and line ends.

    `width` is the likely number of fields in a row. Rows of any other width are read too, but more slowly.
    """
    pending = NO_LINES
    for block in chain(blocks, [None]):
        pending = pending if block is None else pending + block if len(pending) else block
        while len(pending):
            rows, firsts, is_open = _parse(pending, separator, width)
            width = int(np.bincount(rows.widths).argmax())
            rows.is_misquoted[-1] |= is_open
            # A stray quote has swallowed the lines below it, which must be parsed again without it.
            strays = np.flatnonzero(rows.is_misquoted & (np.diff(firsts) > 1)).tolist()
            last = strays[0] if strays else len(rows.lines) - 1
            goes_on = is_open and block is not None and last == len(rows.lines) - 1
            waits = goes_on and pending[firsts[last] :].text.nbytes <= MAX_LINE_BYTES
            yield _first(rows, last + (not waits))
            pending = pending[firsts[last] + (not waits) :] if waits or strays else NO_LINES
            if waits:
                break


def _first(rows: Rows, count: int) -> Rows:
    """The first `count` rows."""
    if count == len(rows.starts):
        return rows
    strides = np.broadcast_to(rows.strides, len(rows.starts))
    arrays = (array[:count] for array in (rows.starts, strides, rows.widths, rows.is_misquoted))
    return Rows(rows.lines[:count], rows.values, *arrays)


def _parse(lines: Lines, separator: str, width: int) -> tuple[Rows, np.ndarray, bool]:
    """Parse lines as CSV, and mark the rows whose quotes are malformed.

    Returns the rows, the index of each row's first line followed by the number of lines, and whether the text
    ends inside a quoted field.
    """
    content, firsts = joined(lines.text), np.arange(len(lines) + 1)
    if not (content == ord('"')).any():
        return _read_csv(lines, content, separator, width), firsts, False
    # A last line of our own comes back as a row unless an open quote swallows it.
    content = np.append(content, np.frombuffer(_END.encode(), np.uint8))
    rows = _read_csv(lines, content, separator, width)
    is_open = rows.widths[-1] > 1 or rows.values[rows.starts[-1]].as_py() != _END
    rows = _first(rows, len(rows.starts) - (not is_open))
    if len(rows.starts) < len(lines):
        breaks = pc.count_substring_regex(rows.values, r"\r\n?|\n").to_numpy()
        heights = np.ones(len(rows.starts), np.int64)
        for members, places in _places(rows):
            heights[members] += breaks[places]
        firsts = np.append(np.cumsum(heights) - heights, len(lines))
        rows = replace(rows, lines=Lines(lines.text.take(firsts[:-1]), lines.offsets[firsts[:-1]]))
    offsets, _ = offsets_and_text(lines.text)
    _mark_misquoted(rows, content, offsets[firsts[:-1]] - offsets[0])
    return rows, firsts, is_open


def _read_csv(lines: Lines, content: np.ndarray, separator: str, width: int) -> Rows:
    """Parse `content` with Arrow's CSV reader, and return rows of every width in their original order.

    Arrow reads one width at a time, so rows without `width` fields are set aside and read by their own width.
    """
    others: dict[int, list[csv.InvalidRow]] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        others.setdefault(row.actual_columns, []).append(row)
        return "skip"

    def read(text: np.ndarray | bytes, fields: int) -> pa.Table:
        names = list(map(str, range(fields)))
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )

    tables = [read(content, width)]
    tables += [
        read("".join(f"{row.text}\n" for row in rows).encode(), fields) for fields, rows in others.items()
    ]
    values = pa.concat_arrays(
        [chunk for table in tables for column in table.columns for chunk in column.chunks]
    )
    count = sum(map(len, tables))
    starts, widths, is_misquoted = np.arange(count), np.full(count, width), np.zeros(count, bool)
    if not others:
        return Rows(lines, values, starts, count, widths, is_misquoted)
    for fields, rows in others.items():
        widths[[row.number - 1 for row in rows]] = fields
    strides, first = np.empty(count, np.int64), 0
    for table in tables:
        members = widths == table.num_columns
        starts[members], strides[members] = first + np.arange(len(table)), len(table)
        first += len(table) * table.num_columns
    return Rows(lines, values, starts, strides, widths, is_misquoted)


def _places(rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each position in turn, the rows that have a field there, and where those fields are in `values`."""
    members, strides = np.arange(len(rows.starts)), np.broadcast_to(rows.strides, len(rows.starts))
    for at in range(rows.widths.max()):
        members = members[rows.widths[members] > at]
        yield members, rows.starts[members] + at * strides[members]


def _mark_misquoted(rows: Rows, text: np.ndarray, cursors: np.ndarray) -> None:
    """Set `rows.is_misquoted` where text follows a closing quote, since Arrow reads `"a"b` as `ab`.

    `cursors` holds the offset in `text` at which each row begins, and is overwritten.
    """
    lengths = np.diff(offsets_and_text(rows.values)[0])
    has_quotes = (joined(rows.values) == ord('"')).any()
    quotes = pc.count_substring(rows.values, '"').to_numpy() if has_quotes else np.zeros_like(lengths)
    for members, places in _places(rows):
        begins = cursors[members]
        is_quoted = text.take(begins, mode="clip") == ord('"')
        ends = begins + lengths[places] + is_quoted * (quotes[places] + 2)
        rows.is_misquoted[members] |= is_quoted & (text.take(ends - 1, mode="clip") != ord('"'))
        cursors[members] = ends + 1
