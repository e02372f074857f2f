"""The reader of TSV and CSV: it chooses the separator, and finds the header and the comments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms import headers
from dist_rte.data.forms.columns import ColumnRoles, asked_names, choose_columns, task_advice, with_header
from dist_rte.data.forms.fields import Rows, split_plain, split_quoted
from dist_rte.data.forms.lines import MAX_LINE_BYTES, Lines, read_lines, read_top
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.preview import NUMBER, Preview
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport, RowFilter
from dist_rte.data.names import offsets_and_text
from dist_rte.errors import InputError

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

_COMMENT_MARKS = "#%!"
_MOST_WIDE_TITLE_LINES = 10
_MAYBE_A_COMMENT = (
    "it begins as a comment does, but has the fields of a row. If such lines are rows, give --comments no\n"
    "If they are comments, give --comments yes"
)
_MISQUOTED = (
    f"a quoted field must end at a separator, within {MAX_LINE_BYTES:,} bytes. "
    "Double each quote in it, or give --form tsv if quotes are part of the names"
)


@dataclass(frozen=True)
class Dialect:
    """How the lines of a text file are split into fields."""

    separator: str  # by its name
    is_quoted: bool = False
    is_padded: bool = False  # a space follows each separator, as in `a, b, c`

    def split(self, blocks: Iterable[Lines], width: int) -> Iterator[Rows]:
        """Yield the rows of the blocks of lines. `width` is the likely number of fields in a row."""
        mark = SEPARATORS[self.separator]
        if not self.is_quoted:
            return split_plain(blocks, mark)
        if self.is_padded:  # Arrow sees a quote only directly after the separator.
            pattern, unpadded = rf'[{mark}] +"([^"{mark}\r\n])', rf'{mark}"\1'
            blocks = (
                replace(it, text=pc.replace_substring_regex(it.text, pattern, unpadded)) for it in blocks
            )
        return split_quoted(blocks, mark, width)


class _Row(NamedTuple):
    """One of a file's first rows, with the byte offset at which it begins."""

    fields: list[str]
    offset: int
    is_comment: bool


class _Top(NamedTuple):
    """A file's first rows that are not blank, as one dialect splits them."""

    dialect: Dialect
    rows: list[_Row]
    width: int  # the most common one
    header: int | None  # the row that is a header beyond doubt

    @property
    def data(self) -> list[list[str]]:
        """The fields of the header and of the rows below it, without comments."""
        return [row.fields for row in self.rows[self.header or 0 :] if not row.is_comment]

    @property
    def fit(self) -> tuple[bool, int]:
        """How well the dialect fits: whether it shows a header, and how many rows are equally wide."""
        return self.header is not None, sum(len(fields) == self.width > 1 for fields in self.data)


def read(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the checked rows of a piece of a TSV or CSV file."""
    top = _choose_dialect(piece)
    if top.dialect.is_padded:
        piece = replace(piece, reading=piece.reading.model_copy(update={"trim_spaces": True}))
    preview, header = _preview(piece, top)
    if not (preview.names or preview.rows):
        columns = ColumnRoles(
            replace(preview, width=3), piece.content, dict(zip(NAME_COLUMNS, range(3), strict=True)), {}
        )
    else:
        columns = choose_columns(preview, piece.reading, piece.content, piece.file.partition)
    skipped = _rows_above_data(top, header)
    if piece.start == 0:
        report.title_lines += len(skipped) - (header is not None)
    last_skipped = skipped[-1].offset if skipped else -1
    for values, row_filter in read_fields(piece, top.dialect, columns, last_skipped, report):
        yield columns.checked(values, row_filter)


def read_fields(
    piece: Piece, dialect: Dialect, columns: ColumnRoles, last_skipped: int, report: ReadReport
) -> Iterator[tuple[dict[str, pa.StringArray], RowFilter]]:
    """Yield blocks of the rows that begin after byte `last_skipped`: their fields by role, and a filter.

    The filter has left out blank lines and comments, and has refused the rows with the wrong number of
    fields.
    """
    width = columns.preview.width
    for rows in dialect.split(read_lines(piece, report), width):
        row_filter, widths = rows.lines.row_filter(piece, report), rows.filled_widths()
        row_filter.ignore((rows.lines.offsets <= last_skipped) | (widths == 0))
        is_misfit = widths < columns.needed_width
        if columns.root_side and not columns.parent_side:
            # Unless a header names the parent, a line that ends early may just have another separator.
            separators = np.asarray(pc.count_substring(rows.lines.text, SEPARATORS[dialect.separator]))
            is_misfit |= np.maximum(separators, widths - 1) < columns.positions[columns.root_side]
        if not (piece.reading.columns and piece.content == "triples"):
            is_misfit |= widths > width
        values = {role: rows.column(at) for role, at in columns.positions.items()}
        is_comment = _are_comments(rows.lines, dialect, is_misfit, piece)
        if is_comment.any():
            if not piece.reading.comments:
                could_be_row = ~(is_misfit | _is_prose(rows.lines, dialect) | columns.repeats_header(values))
                row_filter.refuse(is_comment & could_be_row, _MAYBE_A_COMMENT, may_skip=False)
            report.title_lines += row_filter.ignore(is_comment)
        row_filter.refuse(rows.is_misquoted, _MISQUOTED)
        row_filter.refuse(is_misfit, partial(_misfit, rows, dialect, columns))
        if not row_filter.is_out.all():
            yield values, row_filter


def _rows_above_data(top: _Top, header: int | None) -> list[_Row]:
    """The title, the header, and the opening comments that have no field in common with the data."""
    first = 0 if header is None else header + 1
    names = {field.strip() for fields in top.data for field in fields}
    comments = takewhile(
        lambda row: row.is_comment and names.isdisjoint(map(str.strip, row.fields[1:])), top.rows[first:]
    )
    return [*top.rows[:first], *comments]


def _are_comments(lines: Lines, dialect: Dialect, is_misfit: np.ndarray, piece: Piece) -> np.ndarray:
    """Mark the comments among the lines. `is_misfit` marks those that lack the table's number of fields.

    A misfit is a comment if it begins with `#`, `%` or `!`. Any other line must begin with `#` and a space,
    unless `--comments` says otherwise. A list of names has no comments.
    """
    offsets, text = offsets_and_text(lines.text)
    firsts = text.take(offsets[:-1], mode="clip")
    is_marked = np.logical_or.reduce([firsts == ord(mark) for mark in _COMMENT_MARKS])
    if piece.content == "names" or not is_marked.any():
        return np.zeros_like(is_marked)
    if piece.reading.comments:
        return is_marked & (is_misfit | ((firsts == ord("#")) & (piece.reading.comments == "yes")))
    marks = _COMMENT_MARKS if dialect.separator == "space" else "#"
    return is_marked & (is_misfit | np.asarray(pc.match_substring_regex(lines.text, f"^[{marks}]+ ")))


def _is_prose(lines: Lines, dialect: Dialect) -> np.ndarray:
    """Mark the lines that split into fields only by chance, as sentences do at spaces or at `, `."""
    if dialect.separator == "space":
        return np.ones(len(lines), bool)
    is_punctuation = dialect.separator in ("comma", "semicolon") and not dialect.is_padded
    return is_punctuation & np.asarray(pc.match_substring(lines.text, f"{SEPARATORS[dialect.separator]} "))


def _misfit(rows: Rows, dialect: Dialect, columns: ColumnRoles, at: int) -> str:
    """The error message for row `at`, which has too few or too many fields."""
    found, line = rows.filled_widths()[at], rows.lines.text[at].as_py().rstrip("\r\n")
    roles = ", ".join(sorted(columns.positions, key=columns.positions.__getitem__))
    advice = ". If something else separates them, give --separator" if found == 1 else ""
    if found == 1 and not columns.root_side:
        first_row = columns.preview.names or next(iter(columns.preview.rows), [])
        advice = "".join(f". {it}" for it in task_advice(first_row)) or advice
    if found > columns.preview.width and columns.content == "triples":
        flag = columns.preview.flag(*map(columns.positions.get, NAME_COLUMNS))
        advice = f". If the further fields are no part of the triple, and no label, give {flag}"
        if dialect.is_quoted:
            advice = f". Put quotes around a name that holds a {dialect.separator}{advice}"
    return (
        f"expected {columns.preview.width} fields separated by {dialect.separator}s ({roles}), "
        f"but found {found}: {line!r:.80}{advice}"
    )


def _choose_dialect(piece: Piece) -> _Top:
    """Split the file's first rows with the separator and quoting that the flags give or that fit best.

    Raises an InputError if two separators fit equally well.
    """
    lines, reading, is_csv = read_top(piece), piece.reading, piece.file.form == "csv"

    def split(separator: str) -> _Top:
        is_guess = not reading.separator
        is_quoted = separator != "space" if is_csv else is_guess and separator in ("comma", "semicolon")
        top = _split_top(lines, Dialect(separator, is_quoted), piece)
        if not (is_quoted or reading.form) and (separator == "tab" or is_guess) and _is_all_quoted(top):
            return _split_top(lines, Dialect(separator, is_quoted=True), piece)
        later = [field.startswith(" ") for fields in top.data for field in fields[1:] if field]
        # A space after a tab is unusual, so it is padding only if no tab lacks one.
        is_spaced = len(later) > 2 and all(later) if separator == "tab" else 2 * sum(later) > len(later)
        is_padded = reading.trim_spaces or (is_guess and is_spaced)
        return _split_top(lines, Dialect(separator, is_quoted, True), piece) if is_padded else top

    usual = split(reading.separator or ("comma" if is_csv else "tab"))
    if reading.separator or (not is_csv and (any(usual.fit) or piece.content == "names")):
        return usual
    tops = [usual, split("semicolon"), split("tab")] if is_csv else [usual]
    if piece.content == "names":
        return next((top for top in tops if top.header is not None), usual)
    # Names often hold these, so they separate only where nothing likelier does, and nearly every row agrees.
    for separators in (["pipe"] if is_csv else ["comma", "semicolon", "pipe"], ["space"]):
        if not any(any(top.fit) for top in tops):
            tops += (top for top in map(split, separators) if _is_regular(top, reading.is_for_hierarchy))
    best, *others = sorted(tops, key=lambda top: top.fit, reverse=True)
    if others and best.fit == others[0].fit and any(best.fit):
        # Names such as `Smith, J.` are likelier than padding, so the other separator is advised first.
        one, other = sorted([best.dialect, others[0].dialect], key=lambda dialect: dialect.is_padded)
        flags = [f"--separator {it.separator}" + " --trim-spaces" * it.is_padded for it in (one, other)]
        raise InputError(
            f"{piece.location} could be split at each {one.separator} or at each {other.separator}: "
            f"give {' or '.join(flags)}"
        )
    return best


def _is_all_quoted(top: _Top) -> bool:
    """Whether every field but the numbers is in quotes, as R and spreadsheets can write TSV."""
    if top.dialect.separator == "space":  # A quoted name with spaces has been cut into several fields.
        return bool(top.data) and all(fields[0].startswith('"') for fields in top.data)
    texts = [field for fields in top.data for field in fields if field and not NUMBER.fullmatch(field)]
    return top.width > 1 and bool(texts) and all(text[0] == text[-1] == '"' for text in texts)


def _is_regular(top: _Top, is_for_hierarchy: bool) -> bool:
    """Whether nine rows in ten are equally wide, and are not merely the two words of people's names."""
    is_edge_list = top.width > 2 or all(any(map(str.isdigit, field)) for row in top.data[1:] for field in row)
    return top.fit[1] >= 0.9 * len(top.data) and (is_edge_list or is_for_hierarchy or top.header is not None)


def _split_top(lines: Lines, dialect: Dialect, piece: Piece) -> _Top:
    """Split a file's first lines with one dialect, and find their usual width, comments and header."""
    rows = []
    for part in dialect.split([lines] if len(lines) else [], 3):
        is_blank = np.asarray(pc.ascii_is_space(part.lines.text))
        are_comments = [
            _are_comments(part.lines, dialect, np.full(len(is_blank), it), piece) for it in (False, True)
        ]
        entries = zip(part.to_lists(), part.lines.offsets.tolist(), is_blank, *are_comments, strict=True)
        rows += [
            (fields, offset, *marks) for fields, offset, blank, *marks in entries if fields and not blank
        ]
    plain = [len(fields) for fields, _, _, is_marked in rows if len(fields) > 1 and not is_marked]
    widths = plain or [len(fields) for fields, _, is_comment, _ in rows if len(fields) > 1 and not is_comment]
    width = Counter(widths).most_common(1)[0][0] if widths else 1
    marked = [
        _Row(fields, offset, is_comment or (is_marked and len(fields) != width))
        for fields, offset, is_comment, is_marked in rows
    ]
    header = None if piece.reading.header == "no" else _find_header(marked, width, piece)
    return _Top(dialect, marked, width, header)


def _find_header(rows: list[_Row], width: int, piece: Piece) -> int | None:
    """The index of the row that has the usual names of columns, or those in `--columns`, if any has.

    That row may be a comment, or lie below a title.
    """
    if piece.content == "names":
        return (
            0
            if rows and len(rows[0].fields) > 1 and headers.position_of("name", rows[0].fields) is not None
            else None
        )
    asked, above = asked_names(piece.reading), Counter[int]()
    for at, row in enumerate(rows):
        own = _names_in(row)
        wide_lines = sum(count for fields, count in above.items() if fields >= len(own))
        above[len(own)] += not row.is_comment
        if wide_lines > _MOST_WIDE_TITLE_LINES or (row.is_comment and len(own) != width):
            continue
        names = [*own, *piece.file.partition]
        if asked and all(headers.position_of(name, names) is not None for name in asked):
            return at
        if piece.reading.is_for_hierarchy and not (asked or wide_lines):
            below = [other.fields for other in rows[at + 1 :]]
            if headers.names_child_and_parent(own, below):
                return at
        is_first = not wide_lines and bool(headers.roles_in(own, letters=True))
        if not asked and (
            headers.names_every_role(own) or (is_first and headers.names_every_role(names, letters=True))
        ):
            return at
        if (
            row.is_comment
            and not wide_lines
            and {"head", "tail"} <= headers.roles_in([own[0], *own[1:3]])
            and not asked
        ):
            return at
    return None


def _names_in(row: _Row) -> list[str]:
    """The fields of a header row, without the first if that is only a comment's mark, as in `# a b`."""
    return row.fields[1:] if row.is_comment and not row.fields[0].strip(_COMMENT_MARKS) else row.fields


def _preview(piece: Piece, top: _Top) -> tuple[Preview, int | None]:
    """The table's first rows and its columns' names, and the index of its header in `top.rows`, if any."""
    origin, header = str(piece.location), top.header
    if header is None:
        # Empty cells make a header wider or narrower than most rows. A row that is much narrower is a title.
        wide = [
            at
            for at, row in enumerate(top.rows)
            if len(row.fields) >= min(top.width, 3) and not row.is_comment
        ]
        rows = [top.rows[at].fields for at in wide]
        is_ragged = piece.reading.columns or piece.content != "triples"
        preview = Preview(origin, None, rows, max(map(len, rows), default=0) if is_ragged else top.width)
        if top.width == 1 and piece.content == "triples":
            return replace(preview, rows=[]), None
        # In a plain list, a first line such as `name` is a name like any other.
        if not (piece.content == "names" and ".txt" in piece.location.name.lower()):
            preview = with_header(preview, piece.reading, piece.content)
        header = wide[0] if preview.has_header_row else None
    else:
        names = _names_in(top.rows[header])
        rows = [row.fields for row in top.rows[header + 1 :] if not row.is_comment]
        if len(rows) > 1 and all(len(row) == len(names) + 1 for row in rows) and _are_numbered(rows):
            names = ["", *names]  # R writes no name above its row numbers.
        preview = Preview(origin, names, rows, len(names), has_header_row=True)
        _refuse_rows_above_header(top.rows[:header], preview)
    if not top.dialect.is_quoted and any(name.startswith('"') for name in preview.names or ()):
        raise preview.error("the header is quoted, but quotes in TSV are part of a name", ["Give --form csv"])
    return preview, header


def _are_numbered(rows: list[list[str]]) -> bool:
    """Whether the rows' first fields count 1, 2, 3 and so on."""
    return all(row[0] == str(number) for number, row in enumerate(rows, 1))


def _refuse_rows_above_header(title: list[_Row], preview: Preview) -> None:
    """Raise an InputError if a line above the header has the width and the names of the rows below it."""
    names = {field for row in preview.rows for field in row if field}
    for row in title:
        if not row.is_comment and len(row.fields) == preview.width and len(names & {*row.fields}) > 1:
            advice = "Move the header to the top. If it is a triple, give --header no"
            raise preview.error(f"the row {', '.join(row.fields)!r:.80} lies above the header", [advice])
