"""The parent's column in a hierarchy's table, as databases, pandas and ontology portals save it."""

import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import RowFilter

_NO_NAME = pa.array(["", "NULL", r"\N"])
# Among names in words, these may be names too, as `NA` is of North America.
_NO_INTEGER = pa.array([*_NO_NAME.to_pylist(), "null", "None", "NA", "<NA>", "N/A", "#N/A", "NaN", "nan"])
_WHOLE_FLOAT = r"^-?\d+(\.0|(\.\d+)?e\+\d+)$"
_INEXACT_FLOAT = 2.0**53


def are_missing(parents: pa.StringArray, has_integer_ids: bool) -> pa.BooleanArray:
    """Mark the cells that name no parent: the empty ones, and those with a word for that, such as `NULL`."""
    cells = pc.utf8_trim_whitespace(parents.fill_null(""))
    return pc.is_in(cells, _NO_INTEGER if has_integer_ids else _NO_NAME)


def as_integers(parents: pa.StringArray, children: pa.StringArray, row_filter: RowFilter) -> pa.StringArray:
    """Spell parents such as `12.0` as integers where their children are, or refuse them if digits are lost.

    pandas turns a column of integers into floats as soon as a root leaves one of its cells empty.
    """
    is_float = pc.and_(pc.match_substring_regex(parents, _WHOLE_FLOAT), pc.ascii_is_decimal(children))
    if not is_float.true_count:
        return parents
    is_float = is_float.fill_null(False)
    numbers = pc.if_else(is_float, parents, "0").cast(pa.float64())
    row_filter.refuse(
        pc.greater_equal(pc.abs(numbers), _INEXACT_FLOAT),
        "the parent's id was saved as a floating-point number, and may have lost digits. "
        "Save the ids as text, as pandas does with dtype=str",
        may_skip=False,
    )
    return pc.if_else(is_float, numbers.cast(pa.int64(), safe=False).cast(pa.string()), parents)


def one_row_each(rows: pa.Table, side: str) -> pa.Table:
    """Return a row for each of the parents that the column `side` lists with `|` between them."""
    lists = pc.split_pattern_regex(rows[side].combine_chunks(), r"\s*\|\s*")
    rows = rows.take(pc.list_parent_indices(lists))
    rows = rows.set_column(rows.schema.get_field_index(side), side, lists.flatten())
    return rows.filter(pc.not_equal(rows[side], ""))
