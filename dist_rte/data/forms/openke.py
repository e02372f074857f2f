"""OpenKE's files: a count, and then rows of head, tail and relation, as ids into two lists of names."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.columns import ColumnRoles
from dist_rte.data.forms.delimited import Dialect, read_fields
from dist_rte.data.forms.lines import read_lines, read_top
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.preview import Preview
from dist_rte.data.forms.rows import ReadReport, RowFilter
from dist_rte.errors import InputError

_ID = r"\d{1,18}"


class _Count(NamedTuple):
    """The number of rows that the first line of an OpenKE file announces."""

    rows: int
    offset: int  # of its line


class _NamesById(NamedTuple):
    """The content of entity2id.txt or relation2id.txt: the ids in order, and the name of each."""

    origin: str
    ids: np.ndarray  # sorted
    names: pa.LargeStringArray

    def look_up(self, ids: pa.StringArray, role: str, row_filter: RowFilter) -> pa.StringArray:
        """The name of each id. A row whose id is not in the list is refused."""
        is_id = pc.match_substring_regex(ids, f"^{_ID}$").fill_null(False)
        asked = pc.if_else(is_id, ids, "-1").cast(pa.int64()).to_numpy()
        rows = np.minimum(np.searchsorted(self.ids, asked), len(self.ids) - 1)
        row_filter.refuse(
            self.ids[rows] != asked, lambda at: f"the {role} {ids[at].as_py()!r:.40} is not in {self.origin}"
        )
        return self.names.take(rows).cast(pa.string())


def read(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the triples of a file such as train2id.txt, by name if the lists of names lie beside it."""
    count = _read_count(piece)
    if count is None:
        raise InputError(
            f"{piece.location}, line 1: expected the number of rows, as OpenKE writes it. For other text, "
            "give --form tsv, with --columns 1,3,2 if it has head, tail and relation in that order"
        )
    preview = Preview(str(piece.location), None, [], 3)
    columns = ColumnRoles(preview, "triples", {"head": 0, "relation": 2, "tail": 1}, {})
    lists = {
        kind: _read_names(Piece.whole(file, piece.reading)) for kind, file in piece.file.name_lists.items()
    }
    rows = -report.bad_rows
    for values, row_filter in read_fields(piece, Dialect("space"), columns, count.offset, report):
        for role, ids in values.items():
            if names := lists.get("relation" if role == "relation" else "entity"):
                values[role] = names.look_up(ids, role, row_filter)
        table = columns.checked(values, row_filter)
        rows += len(table)
        yield table
    _check_count(piece, count, rows + report.bad_rows)


def _read_count(piece: Piece) -> _Count | None:
    """The count in the file's first line that is not blank, or None if that line is not a number."""
    top = read_top(piece)
    for line, offset in zip(top.text.to_pylist(), top.offsets.tolist(), strict=True):
        if text := line.strip():
            return _Count(int(text), offset) if text.isdecimal() and len(text) < 19 else None
    return None


def _check_count(piece: Piece, count: _Count | None, rows: int) -> None:
    """Raise an InputError if the file announces another number of rows than it has."""
    if count and count.rows != rows:
        raise InputError(f"{piece.location}, line 1: the count is {count.rows:,}, but {rows:,} rows follow")


def _read_names(piece: Piece) -> _NamesById:
    """Read entity2id.txt or relation2id.txt, in which each row is a name, perhaps with spaces, and its id."""
    count, id_parts, name_parts = _read_count(piece), [], []
    for lines in read_lines(piece, ReadReport()):
        row_filter = lines.row_filter(piece, ReadReport())
        row_filter.ignore(lines.offsets <= (count.offset if count else -1))
        fields = pc.extract_regex(lines.text, rf"^(?P<name>.+?)(?:\t[\t ]*| +)(?P<id>{_ID})\s*$")
        row_filter.refuse(fields.is_null(), "expected a name and then its id", may_skip=False)
        fields = fields.filter(~row_filter.is_out)
        id_parts.append(fields.field("id").cast(pa.int64()).to_numpy())
        name_parts.append(fields.field("name").cast(pa.large_string()))
    ids, names = np.concatenate(id_parts), pa.concat_arrays(name_parts)
    _check_count(piece, count, len(ids))
    if not len(ids):
        raise InputError(f"{piece.location} lists no names")
    for kind, values in (("id", pa.array(ids)), ("name", names)):
        counts = pc.value_counts(values)
        if len(counts) < len(values):
            repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0].as_py()
            raise InputError(f"{piece.location} lists the {kind} {repeated!r:.80} twice")
    order = np.argsort(ids)
    return _NamesById(piece.location.name, ids[order], names.take(order))
