"""Decide which column of a table is the head, the relation, the tail and the label."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms import headers, parents
from dist_rte.data.forms.piece import Content
from dist_rte.data.forms.preview import ATTRIBUTE, FRACTION, NUMBER, VERB, Preview, holds_both_labels, share
from dist_rte.data.forms.relations import is_usual
from dist_rte.data.forms.rows import LABELS, NAME_COLUMNS, RowFilter, checked_names, checked_rows
from dist_rte.errors import InputError
from dist_rte.settings.data import NO_COLUMN, ReadingSettings

ONLY_RELATION = "related_to"

_NOT = r"(?i)(^|[|,;])\s*(not|negated)\s*($|[|,;\s])"
_NOT_NEGATED = pa.array(["", "false", "f", "0", "0.0", "no", "n", "-", "na", "nan", "none", "null"])
NEGATIONS = ("negated", "qualifier", "modifier")
_LIKE_A_LABEL = re.compile(
    "^(y|pos)$|label|true|truth|fact|exist|target|valid|correct|positive|polar|gold|class|active"
)
# With other values than flags, a column of such a name may hold a corrupted entity.
_LIKE_A_NEGATION = ("not", "neg", "negative", "false", "isfalse", "isneg")
_PROVENANCE = ("database", "db", "dataset", "provenance", "evidence", "note", "notes", "comment")
# The role of an ignored column that shows only true labels at first, as in a file that is sorted by label.
_WATCHED = "watched"
_FALSE_LABELS = pa.array([text for text, is_true in LABELS.items() if not is_true])
_NAMES_OF_NAMES = ("name", "entity", "candidate", "id")


@dataclass(frozen=True)
class ColumnRoles:
    """Which column of a table has which role. `positions` maps a role, such as `head`, to its column."""

    preview: Preview
    content: Content
    positions: dict[str, int]
    constants: dict[str, str]  # for the roles that are the same in every row
    parent_side: str | None = None  # head or tail, if a hierarchy's header calls that column the parent
    root_side: str | None = (
        None  # the end that is empty in the row of a root, if the table may have such rows
    )

    @property
    def empty_in_a_root(self) -> tuple[str, ...]:
        """The roles that are empty in the row that a hierarchy's table may have for a root."""
        return ("relation", self.root_side) if self.root_side else ()

    @cached_property
    def has_integer_ids(self) -> bool:
        """Whether the table may have rows for roots, and the children in its first rows are all integers."""
        at = self.positions.get("head" if self.root_side == "tail" else "tail")
        children = self.preview.column(at) if self.root_side and at is not None else []
        return bool(children) and all(map(str.isdecimal, children))

    def may_be_float(self, role: str) -> bool:
        """Whether a column of names may have the type float, as integer parents do beside a root's NaN."""
        return role == self.root_side and self.has_integer_ids

    def may_be_list(self, role: str) -> bool:
        """Whether a cell of this role may hold several names, as under the header `parents`."""
        names = self.preview.names or []
        return role == self.parent_side and headers.lists_parents(names[self.positions[role]])

    @property
    def needed_width(self) -> int:
        """The fewest fields that a row may have.

        It may lack a negation, a root may lack its parent, and a query may lack all but one.
        """
        optional = (*NEGATIONS, _WATCHED, *self.empty_in_a_root)
        needed = [at for role, at in self.positions.items() if role not in optional]
        return 1 if self.content == "queries" else max(needed, default=0) + 1

    def describe(self) -> str:
        """A line for the log that says which column took which role, and which were ignored."""
        title = self.preview.title
        used = {role: at for role, at in self.positions.items() if role != _WATCHED}
        parts = [f"{role} = {title(at)}" for role, at in used.items()]
        parts += [f"{role} from the folder's name" for role in self.constants if role != "relation"]
        if "relation" in self.constants:
            is_absent = self.constants["relation"] == ONLY_RELATION
            parts.append(
                f"every relation is {ONLY_RELATION}" if is_absent else "relation from the folder's name"
            )
        ignored = [title(at) for at in range(self.preview.width) if at not in used.values()]
        return f"{', '.join(parts)}; ignored: {', '.join(ignored) or 'none':.300}"

    def checked(self, values: dict[str, pa.StringArray], row_filter: RowFilter) -> pa.Table:
        """Turn a batch's text `values`, by role, into a table of the rows that pass the checks.

        Triples get a boolean `label` column if the table has labels, or if a row of the batch is negated.
        """
        row_filter.report.layouts.setdefault(self.describe(), self)
        if self.preview.has_header_row:
            row_filter.ignore(self.repeats_header(values))
        values = values | {
            role: pa.repeat(name, len(row_filter.is_out)) for role, name in self.constants.items()
        }
        if self.content != "triples":
            return checked_names(values, row_filter, ["name"] if self.content == "names" else NAME_COLUMNS)
        if side := self.root_side:
            is_root = parents.are_missing(values[side], self.has_integer_ids)
            row_filter.report.parentless_rows += row_filter.ignore(is_root)
            if self.has_integer_ids:
                children = values["head" if side == "tail" else "tail"]
                values[side] = parents.as_integers(values[side], children, row_filter)
        if _WATCHED in values:
            is_false = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(values[_WATCHED])), _FALSE_LABELS)
            if (np.asarray(is_false) & ~row_filter.is_out).any():
                raise _label_in_doubt(self.preview, self.positions, self.positions[_WATCHED])
        further = {
            role: parse(self, values[role], row_filter) for role, parse in _PARSERS.items() if role in values
        }
        for role in filter(values.__contains__, NEGATIONS):
            is_affirmed = _is_affirmed(role, values[role])
            # Where no row is negated, a qualifier must not make a table look as if it had labels.
            if not is_affirmed.all():
                further["label"] = further.get("label", True) & is_affirmed
        rows = checked_rows(values, row_filter, **further)
        return parents.one_row_each(rows, side) if side and self.may_be_list(side) else rows

    def repeats_header(self, values: dict[str, pa.StringArray]) -> np.ndarray:
        """Mark the rows that repeat the header, as files that were joined together have."""
        names = self.preview.names or []
        matches = np.full(len(next(iter(values.values()))), self.preview.has_header_row)
        for role, at in self.positions.items():
            if at < len(names) and matches.any():
                matches &= np.asarray(pc.equal(values[role], names[at]).fill_null(False))
        return matches


def _parse_labels(columns: ColumnRoles, labels: pa.StringArray, row_filter: RowFilter) -> np.ndarray:
    """Turn texts such as `1`, `-1` and `false` into booleans, and refuse the rows that have another text."""

    def cause(index: int) -> str:
        flag = columns.preview.flag(*map(columns.positions.get, NAME_COLUMNS), None)
        value = labels[index].as_py() or ""
        return f"the label is {value!r:.40}, but must be 1, -1 or 0. If the column is no label, give {flag}"

    found = pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(labels)), pa.array(LABELS))
    # If an unnamed column were a weight, skipping would keep just the rows whose weight happens to be 1.
    is_declared = columns.preview.names is not None or "label" in row_filter.reading.named_columns()
    row_filter.refuse(found.is_null(), cause, may_skip=is_declared)
    return np.asarray(pa.array(LABELS.values()).take(found).fill_null(True))


# The columns that a triple may carry, each with the function that turns its text into values. A role that is
# listed here and in the usual names of `headers` is found by its name, and read in every tabular form.
# The function also meets headers and comments, so it gives bad text to `RowFilter.refuse` and does not raise.
_PARSERS: dict[str, Callable[[ColumnRoles, pa.StringArray, RowFilter], np.ndarray]] = {"label": _parse_labels}


def asked_names(reading: ReadingSettings) -> list[str]:
    """The entries of `--columns` for head, relation and tail that are names, and not numbers."""
    asked = [entry for role, entry in reading.named_columns().items() if role != "label"]
    return [entry for entry in asked if entry != NO_COLUMN and not entry.isdecimal()]


def with_header(preview: Preview, reading: ReadingSettings, content: Content) -> Preview:
    """Decide whether the first row is a header, and if so return a preview that has it as the names.

    Raises an InputError if the row may be either a header or a triple.
    """
    if not preview.rows or reading.header == "no":
        return preview
    first, *below = preview.rows
    if content == "names":
        answer = "yes" if any(cell.strip().lower() in _NAMES_OF_NAMES for cell in first) else "no"
    elif reading.header or (content == "queries" and len(headers.roles_in(first, letters=True)) > 1):
        answer = "yes"
    elif asked := asked_names(reading):
        found = sum(headers.position_of(name, first) is not None for name in asked)
        answer = "yes" if found >= min(len(asked), 2 if content == "queries" else 3) else "no"
    elif reading.is_for_hierarchy and headers.names_child_and_parent(first, below):
        answer = "yes"
    else:
        answer = headers.is_header(first, below)
    if answer == "maybe":
        raise preview.error("the first row may be a header or a triple", header_advice(preview, reading))
    return preview if answer == "no" else Preview(preview.origin, first, below, len(first), True)


def header_advice(preview: Preview, reading: ReadingSettings) -> list[str]:
    """The lines of an error that say which flags to give if the first row is a header, and if it is not."""
    named = replace(preview, names=preview.rows[0], rows=preview.rows[1:], has_header_row=True)
    options = ["Give --header yes"] if reading.columns else named.advice()
    options += [] if reading.is_for_hierarchy else task_advice(preview.rows[0])
    return [
        "If the first row is a header:",
        *(f"  {it}" for it in options),
        "If it is a triple, give --header no",
    ]


def task_advice(names: list[str]) -> list[str]:
    """The line of an error that suggests the task hierarchy, if a header names a child and a parent."""
    return ["If it gives each entity's parent, give --task hierarchy"] * bool(headers.child_and_parent(names))


def choose_columns(
    preview: Preview, reading: ReadingSettings, content: Content, partition: dict[str, str]
) -> ColumnRoles:
    """Give the columns their roles: by `--columns`, or else by their names, or else by their order.

    Raises an InputError with advice if that is in doubt. `partition` has the columns that come from the names
    of Hive folders, such as `relation=likes/`.
    """
    if content == "names":
        return ColumnRoles(preview, content, {"name": _column_of_names(preview)}, {})
    known = preview.names or (headers.published_names(preview.rows) if preview.rows else None)
    own = [*(known or []), *[""] * preview.width][: preview.width]
    taken = {*own, *filter(None, map(headers.role_of, own))}
    names = [*own, *(key for key in partition if key not in taken and headers.role_of(key) not in taken)]
    if content == "queries":
        positions = _of_queries(preview, names, reading)
    else:
        if reading.columns:
            positions = _as_asked(preview, names, reading.named_columns())
        elif reading.is_for_hierarchy and (ends := headers.child_and_parent(names)):
            positions = _of_hierarchy(preview, names, *ends)
        elif known and not _is_named_only_by_flag(preview, reading):
            positions = _by_name(preview, names)
        else:
            positions = _by_order(preview, names)
        positions |= _negation_columns(preview, names, positions)
        positions |= _further_columns(preview, names, positions, reading)
        positions |= _possible_label(preview, names, positions, reading)
    constants = {role: partition[names[at]] for role, at in positions.items() if at >= len(own)}
    if content == "triples" and "relation" not in positions:
        constants["relation"] = ONLY_RELATION
    own_positions = {role: at for role, at in positions.items() if at < len(own)}
    ends_named_parent = [
        role for role in ("head", "tail") if own_positions.get(role) in headers.parent_columns(own)
    ]
    parent_side = ends_named_parent[0] if reading.is_for_hierarchy and len(ends_named_parent) == 1 else None
    is_pairs = reading.is_for_hierarchy and content == "triples" and own_positions.keys() == {"head", "tail"}
    root_side = parent_side or ("tail" if is_pairs else None)
    return ColumnRoles(preview, content, own_positions, constants, parent_side, root_side)


def _as_asked(preview: Preview, names: list[str], asked: dict[str, str]) -> dict[str, int]:
    """The position of each role that `--columns` gives a column, by name or by number."""
    positions: dict[str, int] = {}
    for role, entry in asked.items():
        # Train often lacks the label that valid and test have.
        if entry == NO_COLUMN or (role == "label" and len(positions) == len(names)):
            continue
        at = int(entry) - 1 if entry.isdecimal() else headers.position_of(entry, names)
        if at is None or not 0 <= at < len(names):
            raise preview.error(f"--columns asks for column {entry}, which is not there", preview.advice())
        if at in positions.values():
            raise preview.error(f"--columns asks for column {entry} twice", [])
        is_negation = role == "label" and (
            headers.role_of(names[at]) in NEGATIONS or _flags_false_rows(preview, names, at)
        )
        if not is_negation:
            positions[role] = at
    return positions


def _is_named_only_by_flag(preview: Preview, reading: ReadingSettings) -> bool:
    """Whether `--header yes` marks a header of unknown names, so that the columns are read by order."""
    names = preview.names or []
    roles = ("head", "tail") if len(names) == 2 else NAME_COLUMNS
    return (
        reading.header == "yes"
        and preview.has_header_row
        and len(names) <= 3
        and all(headers.role_of(name) in (None, role) for name, role in zip(names, roles, strict=False))
        and not (headers.paired_columns(names) or any(map(headers.is_measure, names)) or _lists_nodes(names))
    )


def _by_order(preview: Preview, names: list[str]) -> dict[str, int]:
    """The positions of head, relation and tail in a table without a header. Raises if it is too wide."""
    if preview.width == 2:
        in_folders = headers.columns_for("relation", names)
        return {"head": 0, "relation": in_folders[0], "tail": 1} if in_folders else {"head": 0, "tail": 1}
    fourth = preview.column(3)
    if preview.width == 3 or (preview.width == 4 and (_holds_labels(fourth) or _holds_confidences(fourth))):
        return {"head": 0, "relation": 1, "tail": 2}
    raise preview.error(
        f"it has {preview.width} columns, and no header to say what they are", preview.advice()
    )


def _by_name(preview: Preview, names: list[str]) -> dict[str, int]:
    """The positions of head, tail and any relation, by the columns' names. Raises if these leave doubt."""
    heads, relations, tails = (headers.columns_for(role, names) for role in NAME_COLUMNS)
    stems = list(map(headers.stem_of, names))
    no_header = ["If the first row is no header, give --header no"] if preview.has_header_row else []
    if not (heads and tails) and (pairs := headers.paired_columns(names)):
        # A relation says which way it points, so in `parent, mother_of, child` the order must stay.
        pairs = [(min(pair), max(pair)) for pair in pairs] if relations and "parent" in stems else pairs
        heads, tails = map(list, zip(*pairs, strict=True))
    if not (heads and tails):
        if _lists_nodes(names):
            advice = (
                "Give the table of edges instead. If these rows are edges, give --columns HEAD,RELATION,TAIL"
            )
            raise preview.error(
                "this looks like a table of nodes, and not of facts", [*task_advice(names), advice]
            )
        raise preview.error(
            "its header does not say which columns are head and tail",
            task_advice(names) + preview.advice() + no_header,
        )
    # KGTK calls the relation `label`, and the Gene Ontology calls it `qualifier`.
    if not relations and stems[heads[0]] == "node1":
        relations = [
            at for at, stem in enumerate(stems) if stem == "label" and not _holds_labels(preview.column(at))
        ]
    if not relations and preview.names is None and "qualifier" in stems:
        relations = [stems.index("qualifier")]
    rivals = max(heads, relations, tails, key=len)
    if len(rivals) > 1:
        # PrimeKG's x_id and x_name repeat across types of entity, so only its x_index gives the right graph.
        choices = 1 if headers.words_of(names[heads[0]]) == "x index" else len(rivals)
        options = [
            preview.option(
                heads[at % len(heads)],
                (relations * choices)[at] if relations else None,
                tails[at % len(tails)],
            )
            for at in range(choices)
        ]
        raise preview.error(
            f"the columns {' and '.join(map(preview.title, rivals))} fit the same role", options
        )
    head, tail = heads[0], tails[0]
    if relations:
        return {"head": head, "relation": relations[0], "tail": tail}
    doubts = [at for at in range(len(names)) if _may_be_relation(preview, names, at, head, tail)]
    if doubts:
        # A column with one value, such as Gephi's `Type`, is the least likely.
        doubts.sort(key=lambda at: len(set(preview.column(at))) < 2)
        options = [preview.option(head, at, tail) for at in [*doubts[:3], None]]
        raise preview.error(f"column {preview.title(doubts[0])} may be the relation", options + no_header)
    return {"head": head, "tail": tail}


def _of_hierarchy(preview: Preview, names: list[str], child: int, parent: int) -> dict[str, int]:
    """The positions of head, tail and any relation, in a table whose header names a child and a parent."""
    others = [at for at in range(len(names)) if at not in (child, parent)]
    relations = [at for at in headers.columns_for("relation", names) if at in others] or [
        at
        for at in others
        if any(map(is_usual, preview.column(at)))
        or (headers.may_be_relation(names[at]) and share(VERB, preview.column(at)) > 0.5)
    ]
    return {"head": child, **({"relation": relations[0]} if relations else {}), "tail": parent}


def _may_be_relation(preview: Preview, names: list[str], at: int, head: int, tail: int) -> bool:
    """Whether column `at` could be the relation, by its name or values, in a header that names none."""
    name, values = names[at], preview.column(at)
    if at in (head, tail) or headers.is_measure(name) or headers.role_of(name) == "negated":
        return False
    if headers.role_of(name) == "label":
        is_sign = any(value.lower().startswith(("pos", "neg")) for value in values)
        return at < preview.width and (is_sign or not _holds_labels(values))
    are_words = not (share(NUMBER, values) or share(ATTRIBUTE, values) or _holds_labels(values))
    # Such as `source_type` and `target_name`.
    describes_an_end = headers.role_of(headers.words_of(name).partition(" ")[0]) in ("head", "tail")
    if (describes_an_end and len(names) > 3) or headers.stem_of(name) in _PROVENANCE:
        return False
    has_few_words = are_words and 2 <= len(set(values)) <= len(values) / 2
    return min(head, tail) < at < max(head, tail) or headers.may_be_relation(name) or has_few_words


def _negation_columns(preview: Preview, names: list[str], taken: dict[str, int]) -> dict[str, int]:
    """The positions of the columns that negate rows, by role. They count whatever `--columns` says."""
    found = {}
    for at in range(len(names)):
        values = set(preview.column(at))
        if at in taken.values():
            continue
        if _flags_false_rows(preview, names, at):
            found["negated"] = at
        elif preview.names is None and any(value.partition("|")[0] == "NOT" for value in values):
            found["qualifier"] = at
        elif len(values) <= 2 and {"not", "negated"} & {value.lower() for value in values}:
            found["modifier"] = at
    return found | {role: at for role in NEGATIONS for at in headers.columns_for(role, names)}


def _flags_false_rows(preview: Preview, names: list[str], at: int) -> bool:
    """Whether column `at` has a name such as `negative` or `is_false`, and holds only yes-or-no values."""
    values = {value.strip().lower() for value in preview.column(at)}
    is_flag = bool(values) and values <= LABELS.keys() - {"pos", "positive"}
    return is_flag and headers.stem_of(names[at]) in _LIKE_A_NEGATION


def _further_columns(
    preview: Preview, names: list[str], taken: dict[str, int], reading: ReadingSettings
) -> dict[str, int]:
    """The positions of the columns that a triple carries, such as its label, if `--columns` omits them."""
    found = {
        role: at
        for role in _PARSERS
        for at in reversed(headers.columns_for(role, names))
        if at not in taken.values() and role not in reading.named_columns()
    }
    at = found.get("label")
    # A hierarchy, or a table whose columns the user has chosen, may have a `label` that is text to display.
    may_be_text = reading.columns or reading.is_for_hierarchy
    if at is not None and may_be_text and at < preview.width and not _holds_labels(preview.column(at)):
        del found["label"]
    is_fourth_free = preview.width == 4 and preview.names is None and not names[3] and 3 not in taken.values()
    if is_fourth_free and "label" not in reading.named_columns() and _holds_labels(preview.column(3)):
        found.setdefault("label", 3)
    return found


def _possible_label(
    preview: Preview, names: list[str], taken: dict[str, int], reading: ReadingSettings
) -> dict[str, int]:
    """Raise an InputError if a column without a role looks as if it told true rows from false ones.

    If its first rows are all true, return its position instead, so that the later rows can be watched.
    """
    if "label" in taken | reading.named_columns():
        return {}
    watched: dict[str, int] = {}
    for at, name in enumerate(names):
        values = preview.column(at)
        is_unnamed = not name and preview.names is None
        is_suspect = is_unnamed or _LIKE_A_LABEL.search(headers.stem_of(name)) or "-1" in values
        if is_suspect and at not in taken.values():
            if holds_both_labels(values):
                raise _label_in_doubt(preview, taken, at)
            if {LABELS.get(value.strip().lower()) for value in values} == {True}:
                watched.setdefault(_WATCHED, at)
    return watched


def _label_in_doubt(preview: Preview, positions: dict[str, int], at: int) -> InputError:
    """The error for a column that may be the label, with the flags that read it as one and that ignore it."""
    triple = positions["head"], positions.get("relation"), positions["tail"]
    advice = [preview.option(*triple, at), f"If it does not, give {preview.flag(*triple, None)}"]
    return preview.error(f"column {preview.title(at)} may say whether a row is true", advice)


def _of_queries(preview: Preview, names: list[str], reading: ReadingSettings) -> dict[str, int]:
    """The positions of head, relation and tail in a table of queries, which may lack any one of them."""
    found = {role: headers.columns_for(role, names) for role in NAME_COLUMNS}
    usual = {role: at[0] for role, at in found.items() if len(at) == 1}
    asked = {
        role: int(entry) - 1 if entry.isdecimal() else headers.position_of(entry, names)
        for role, entry in reading.named_columns().items()
        if role != "label"
    }
    given = {role: at for role, at in asked.items() if at is not None and at < len(names)}
    if len(given) >= 2:
        return given
    if len(usual) >= 2 and all(len(at) < 2 for at in found.values()):
        return usual
    if preview.names is None and preview.width <= 3:
        return dict(zip(NAME_COLUMNS, range(preview.width), strict=False))
    raise preview.error("queries need one column each for two or three of head, relation and tail", [])


def _column_of_names(preview: Preview) -> int:
    """The position of the names in a table of names: the column called so, or else the only one."""
    found = [headers.position_of(name, preview.names or []) for name in _NAMES_OF_NAMES]
    at = next((at for at in found if at is not None), None)
    if at is None and preview.width > 1:
        raise preview.error("a list of names needs a column called name, or only one column", [])
    return at or 0


def _lists_nodes(names: list[str]) -> bool:
    """Whether a header is like that of a table of nodes: it has an id, and a name or a description."""
    words = {headers.words_of(name).rpartition(" ")[2] for name in names}
    return bool(
        words & {"id", "index", "curie"} and words & {"name", "label", "category", "description", "title"}
    )


def _holds_labels(values: list[str]) -> bool:
    """Whether most values are labels. Not all need be, so that a mistyped one is reported as a bad row."""
    others = [value for value in values if value.strip().lower() not in LABELS]
    return 2 * len(others) < len(values) and not share(FRACTION, others)


def _holds_confidences(values: list[str]) -> bool:
    """Whether every value is a number from 0 to 1."""
    return share(NUMBER, values) == 1 and all(0 <= float(it.replace(",", ".")) <= 1 for it in values)


def _is_affirmed(role: str, values: pa.StringArray) -> np.ndarray:
    """Mark the rows that a column does not negate. `negated` holds flags, and other roles the word NOT."""
    values = values.fill_null("")
    if role == "negated":
        return np.asarray(pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(values)), _NOT_NEGATED))
    return ~np.asarray(pc.match_substring_regex(values, _NOT))
