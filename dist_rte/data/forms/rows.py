"""What all forms share: the checks on a row, and what becomes of one that fails them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings

logger = logging.getLogger(__name__)

NAME_COLUMNS = ("head", "relation", "tail")
MAX_NAME_BYTES = 2**16
LABELS = {
    **dict.fromkeys(("1", "+1", "1.0", "true"), True),
    **dict.fromkeys(("-1", "0", "-1.0", "0.0", "false"), False),
}


@dataclass
class Tally:
    """What reading has left out."""

    title_lines: int = 0
    literals: int = 0
    bad_rows: int = 0
    first_bad_row: str = ""

    def add(self, other: "Tally") -> None:
        self.title_lines += other.title_lines
        self.literals += other.literals
        self.bad_rows += other.bad_rows
        self.first_bad_row = self.first_bad_row or other.first_bad_row

    def warn(self) -> None:
        if self.bad_rows:
            logger.warning("Skipped %s bad rows. One is in %s", f"{self.bad_rows:,}", self.first_bad_row)


class Sieve:
    """Marks the rows of one batch that are left out. A bad one stops the reading, unless such are skipped."""

    def __init__(
        self, rows: int, origin: object, place: Callable[[int], str], reading: ReadingSettings, tally: Tally
    ) -> None:
        """`place` tells where in `origin` a row is. It may have to read a file again to do so."""
        self.is_out = np.zeros(rows, bool)
        self.reading = reading
        self._origin, self._place, self._tally = origin, place, tally

    def ignore(self, marks: np.ndarray | pa.BooleanArray) -> int:
        """Leave rows out, and return how many of them were still in."""
        if isinstance(marks, pa.Array) and not marks.true_count:
            return 0
        is_new = np.asarray(marks) & ~self.is_out
        self.is_out |= is_new
        return int(np.count_nonzero(is_new))

    def refuse(
        self, is_bad: np.ndarray | pa.BooleanArray, cause: str | Callable[[int], str], may_skip: bool = True
    ) -> None:
        is_new = np.asarray(is_bad) & ~self.is_out
        if not is_new.any():
            return
        index = int(is_new.argmax())
        text = cause if isinstance(cause, str) else cause(index)
        if not (may_skip and self.reading.skip_bad_rows):
            advice = " (--skip-bad-rows leaves such rows out)" if may_skip else ""
            raise InputError(f"{self._origin}, {self._place(index)}: {text}{advice}")
        self._tally.add(Tally(bad_rows=self.ignore(is_new), first_bad_row=f"{self._origin}: {text}"))

    def refuse_each(self, causes: dict[int, str]) -> None:
        is_bad = np.zeros(len(self.is_out), bool)
        is_bad[list(causes)] = True
        self.refuse(is_bad, causes.__getitem__)

    def as_text(self, values: pa.BinaryArray, advice: str = "") -> pa.StringArray:
        """Read bytes as UTF-8, which Arrow checks but without telling where it failed."""
        try:
            return values.cast(pa.string())
        except pa.ArrowInvalid:
            rows = (row or b"" for row in values.to_pylist())
            is_bad = np.array([row.decode(errors="ignore").encode() != row for row in rows])
            self.refuse(is_bad, f"the text is not UTF-8{advice}")
            return pc.if_else(is_bad, b"", values).cast(pa.string())


def row_at(first: int, index: int) -> str:
    return f"row {first + index + 1}"


def checked_rows(columns: dict[str, pa.StringArray], sieve: Sieve, label_is_guess: bool = False) -> pa.Table:
    """The table that readers yield: head, relation and tail as text, and a boolean label if there is one."""
    checked = {}
    for role in NAME_COLUMNS:
        names = pc.utf8_trim_whitespace(columns[role]) if sieve.reading.trim_spaces else columns[role]
        lengths = pc.binary_length(names).fill_null(0).to_numpy()
        sieve.refuse(lengths == 0, f"the {role} is empty")
        sieve.refuse(lengths > MAX_NAME_BYTES, f"the {role} is over {MAX_NAME_BYTES:,} bytes long")
        checked[role] = names
    if "label" in columns:
        checked["label"] = _parse_labels(columns["label"], sieve, label_is_guess)
    table = pa.table(checked)
    return table.filter(~sieve.is_out) if sieve.is_out.any() else table


def _parse_labels(labels: pa.StringArray, sieve: Sieve, is_guess: bool) -> pa.BooleanArray:
    def cause(index: int) -> str:
        advice = (
            "If the fourth column is no label, give --columns 1,2,3,-"
            if is_guess
            else "If the column is no label, name the others with --columns HEAD,RELATION,TAIL,-"
        )
        return f"the label is {labels[index].as_py() or ''!r:.40}, but must be 1, -1 or 0. {advice}"

    found = pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(labels)), pa.array(LABELS))
    # Skipping by a wrong guess would keep just the rows whose weight happens to be 1.
    sieve.refuse(found.is_null(), cause, may_skip=not is_guess)
    return pa.array(LABELS.values()).take(found)
