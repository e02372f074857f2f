"""What all file forms share: the piece that is read, the usual column names, and the checks on a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.storage import Location

NAME_COLUMNS = ("head", "relation", "tail")
MAX_NAME_BYTES = 2**16

_USUAL_NAMES = {
    "head": "head subject subj source src from lhs headentity h s",
    "relation": "relation predicate pred rel property relationship relationtype edgetype r p",
    "tail": "tail object obj target dst destination to rhs tailentity t o",
    "label": "label",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
_LABELS = {"1": True, "+1": True, "true": True, "-1": False, "0": False, "false": False}


@dataclass(frozen=True)
class Piece:
    """The rows of a file of `size` bytes that begin in the byte range from `start` to `stop`."""

    location: Location
    size: int
    start: int
    stop: int
    compression: str | None


class RowError(Exception):
    """A bad row, by its index in a batch. The form's reader knows where in the file that is."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def role_of(column_name: str) -> str | None:
    """Head, relation, tail or label, if this is one of their usual names, such as `Subject` or `tail_id`."""
    return _ROLES.get(re.sub(r"[ _-](id|name)$|[ _\"-]", "", column_name.strip().lower()))


def find_columns(column_names: Sequence[str]) -> dict[str, int] | None:
    """The position of each role's column, or None unless all three parts of a triple are named."""
    roles = [role_of(name) for name in column_names]
    if not set(NAME_COLUMNS) <= set(roles):
        return None
    columns = {}
    for role in filter(roles.__contains__, _USUAL_NAMES):
        rivals = [name for name in column_names if role_of(name) == role]
        exact = [name for name in rivals if name.strip().lower() == role]
        if len(exact or rivals) > 1:
            raise RowError(0, f"the columns {' and '.join(rivals)} could each be the {role}: keep one")
        columns[role] = column_names.index((exact or rivals)[0])
    return columns


def checked_rows(columns: dict[str, pa.StringArray]) -> pa.Table:
    """The table that readers yield: head, relation and tail as text, and a boolean label if there is one."""
    for role in NAME_COLUMNS:
        lengths = pc.binary_length(columns[role]).fill_null(0)
        refuse_any(pc.equal(lengths, 0), f"the {role} is empty")
        refuse_any(pc.greater(lengths, MAX_NAME_BYTES), f"the {role} is over {MAX_NAME_BYTES:,} bytes long")
    if "label" in columns:
        columns = columns | {"label": _parse_labels(columns["label"])}
    return pa.table(columns)


def refuse_any(is_bad: pa.BooleanArray, cause: str) -> None:
    if is_bad.true_count:
        raise RowError(pc.index(is_bad, True).as_py(), cause)


def as_text(values: pa.Array) -> pa.StringArray:
    """Read bytes as UTF-8, which Arrow checks but without telling where it failed."""
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        rows = (row or b"" for row in values.to_pylist())
        index = next(index for index, row in enumerate(rows) if row.decode(errors="ignore").encode() != row)
        raise RowError(index, "the text is not UTF-8: save the file as UTF-8") from None


def _parse_labels(labels: pa.StringArray) -> pa.BooleanArray:
    found = pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(labels)), pa.array(_LABELS))
    if found.null_count:
        index = pc.index(found.is_null(), True).as_py()
        raise RowError(index, f"the label is {labels[index].as_py() or ''!r:.40}, but must be 1, -1 or 0")
    return pa.array(_LABELS.values()).take(found)
