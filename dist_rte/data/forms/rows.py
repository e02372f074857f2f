"""The checks that every reader applies to rows, and the counts of the rows that were left out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings

if TYPE_CHECKING:
    from dist_rte.data.forms.columns import ColumnRoles

Parsed = TypeVar("Parsed")

logger = logging.getLogger(__name__)

NAME_COLUMNS = ("head", "relation", "tail")
MAX_NAME_BYTES = 2**16
LABELS = {
    **dict.fromkeys(("1", "+1", "1.0", "true", "t", "yes", "y", "pos", "positive"), True),
    **dict.fromkeys(("-1", "0", "-1.0", "0.0", "false", "f", "no", "n", "neg", "negative"), False),
}


@dataclass
class ReadReport:
    """Counts of the lines and rows that reading left out, and the roles that it gave to the columns."""

    title_lines: int = 0  # comments, and lines above a header
    literals: int = 0
    parentless_rows: int = 0  # of the roots of a hierarchy
    bad_rows: int = 0
    first_bad_row: str = ""
    layouts: dict[str, "ColumnRoles"] = field(default_factory=dict)  # the first of each, by its description

    def add(self, other: "ReadReport") -> None:
        """Add the counts and the layouts of another report to this one."""
        self.title_lines += other.title_lines
        self.literals += other.literals
        self.parentless_rows += other.parentless_rows
        self.bad_rows += other.bad_rows
        self.first_bad_row = self.first_bad_row or other.first_bad_row
        for description, columns in other.layouts.items():
            self.layouts.setdefault(description, columns)

    def parent_side(self) -> str | None:
        """Return head or tail if the headers of a hierarchy's tables call that the parent, and else None."""
        sides = {columns.parent_side for columns in self.layouts.values()} - {None}
        if len(sides) > 1:
            raise InputError("--columns takes the parent first in some files and last in others: use names")
        return sides.pop() if sides else None

    def warn(self) -> None:
        """Log a warning with an example, if any bad rows were skipped."""
        if self.bad_rows:
            logger.warning("Skipped %s bad rows. One is in %s", f"{self.bad_rows:,}", self.first_bad_row)


class RowFilter:
    """Marks which rows of one batch are left out, in the boolean array `is_out`.

    A bad row raises an InputError that names its place. With `--skip-bad-rows` it is marked and counted
    instead.
    """

    def __init__(
        self,
        rows: int,
        origin: object,
        place: Callable[[int], str],
        reading: ReadingSettings,
        report: ReadReport,
    ) -> None:
        """`place` turns a row's index into a text such as `line 7`. It may read the file `origin` again."""
        self.is_out = np.zeros(rows, bool)
        self.reading, self.report = reading, report
        self._origin, self._place = origin, place

    def ignore(self, marks: np.ndarray | pa.BooleanArray) -> int:
        """Leave out the marked rows without an error, and return how many had not been left out before."""
        if isinstance(marks, pa.Array) and not marks.true_count:
            return 0
        is_new = np.asarray(marks) & ~self.is_out
        self.is_out |= is_new
        return int(np.count_nonzero(is_new))

    def refuse(
        self, is_bad: np.ndarray | pa.BooleanArray, cause: str | Callable[[int], str], may_skip: bool = True
    ) -> None:
        """Raise an InputError for the first row that `is_bad` marks, unless it is already left out.

        If `may_skip` and the user gave `--skip-bad-rows`, count the rows and leave them out instead. `cause`
        is the message, or a function that makes it from the row's index.
        """
        is_new = np.asarray(is_bad) & ~self.is_out
        if not is_new.any():
            return
        index = int(is_new.argmax())
        text = cause if isinstance(cause, str) else cause(index)
        if not (may_skip and self.reading.skip_bad_rows):
            advice = " (--skip-bad-rows leaves such rows out)" if may_skip else ""
            raise InputError(f"{self._origin}, {self._place(index)}: {text}{advice}")
        self.report.add(ReadReport(bad_rows=self.ignore(is_new), first_bad_row=f"{self._origin}: {text}"))

    def parse_lines(
        self, lines: pa.StringArray, parse: Callable[[pa.StringArray], Parsed], first: int = 0
    ) -> Iterator[Parsed]:
        """Yield what `parse` makes of the lines, which are the batch's rows from index `first` on.

        All lines are parsed in one call. If that raises a ValueError, bisection finds the bad lines to
        refuse.
        """
        try:
            parsed = parse(lines)
        except ValueError as error:
            if len(lines) == 1:
                self.refuse(np.arange(len(self.is_out)) == first, str(error))
            else:
                half = len(lines) // 2
                yield from self.parse_lines(lines[:half], parse, first)
                yield from self.parse_lines(lines[half:], parse, first + half)
        else:
            yield parsed

    def as_text(self, values: pa.BinaryArray) -> pa.StringArray:
        """Decode bytes as UTF-8, and refuse the rows in which they are not valid."""
        try:
            return values.cast(pa.string())
        except pa.ArrowInvalid:
            is_bad = is_not_utf8(values)
            self.refuse(is_bad, "the text is not UTF-8")
            return pc.if_else(is_bad, b"", values).cast(pa.string())

    def spread(self, values: pa.Array) -> pa.Array:
        """Given a value for each row that is kept, return one for every row, with fillers for the others."""
        return values.take(np.maximum(np.cumsum(~self.is_out) - 1, 0)) if self.is_out.any() else values

    def remaining(self, table: pa.Table) -> pa.Table:
        """The table without the rows that have been left out."""
        return table.filter(~self.is_out) if self.is_out.any() else table


def is_not_utf8(values: pa.BinaryArray) -> np.ndarray:
    """Mark the values that are not UTF-8. Arrow can tell that there is one, but not which."""
    return np.array([it.decode(errors="ignore").encode() != it for it in values.fill_null(b"").to_pylist()])


def row_at(first: int, index: int) -> str:
    """The place of a row for an error message, given its `index` in a batch that begins at row `first`."""
    return f"row {first + index + 1}"


def checked_rows(
    columns: dict[str, pa.StringArray], row_filter: RowFilter, **further: np.ndarray | pa.Array
) -> pa.Table:
    """Refuse empty and overlong names, and return the remaining rows in the shape that all readers yield.

    That is the text columns head, relation and tail, and then any `further` ones, such as a boolean label.
    """
    checked = {}
    for role in NAME_COLUMNS:
        names = pc.utf8_trim_whitespace(columns[role]) if row_filter.reading.trim_spaces else columns[role]
        lengths = pc.binary_length(names).fill_null(0).to_numpy()
        row_filter.refuse(lengths == 0, f"the {role} is empty")
        row_filter.refuse(lengths > MAX_NAME_BYTES, f"the {role} is over {MAX_NAME_BYTES:,} bytes long")
        checked[role] = names
    return row_filter.remaining(pa.table(checked | further))


def checked_names(
    columns: dict[str, pa.StringArray], row_filter: RowFilter, roles: Sequence[str]
) -> pa.Table:
    """The remaining rows of queries or names, with a column for each role. An empty value is null."""
    checked = {}
    for role in roles:
        names = columns.get(role, pa.nulls(len(row_filter.is_out), pa.string()))
        names = pc.utf8_trim_whitespace(names) if row_filter.reading.trim_spaces else names
        checked[role] = pc.if_else(pc.equal(names, ""), None, names)
    return row_filter.remaining(pa.table(checked))
