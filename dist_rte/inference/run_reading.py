"""How queries are read: with the flags that the run's data was read with, wherever those can apply.

A run stores its flags, but not the layout of its files. So each flag that describes a layout is checked
against the top of the queries, and is dropped if they are plainly laid out in another way.
"""

import logging
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_rte.data.file_names import split_name
from dist_rte.data.forms import json_lines
from dist_rte.data.forms.delimited import SEPARATORS, Dialect
from dist_rte.data.forms.headers import child_and_parent, role_of
from dist_rte.data.forms.lines import Lines, read_top
from dist_rte.data.forms.piece import Content, Piece, SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.given import Gathered, Source
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.ranged_file import RangedFile
from dist_rte.data.sources import QueryReading, find_files
from dist_rte.errors import InputError
from dist_rte.scoring.names import find_relations
from dist_rte.settings.data import NO_COLUMN, ReadingSettings
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

Flags = dict[str, Any]

_LAYOUT_FLAGS = ("form", "separator", "header", "columns", "encoding")
_PRINTED_HEADERS = (
    "head\trelation\ttail\tscore",
    "name\tdistance",
    "name\tscore\tknown",
    "name\tradius\tdepth",
)


class _HierarchyQueryReading(QueryReading):
    """The settings for reading queries to a hierarchy, whose header may name a child and a parent."""

    is_for_hierarchy: ClassVar[bool] = True


class _TableShape(NamedTuple):
    """The names of a table's columns, and their number."""

    names: list[str]  # empty if it has no header
    width: int


@dataclass(frozen=True)
class RunReading:
    """Chooses the reading flags for queries from those that a run's training data was read with."""

    settings: ReadingSettings  # the run's own
    graph: PreparedGraph

    def for_queries(
        self, source: Source, given: Mapping[str, Any], content: Content = "triples"
    ) -> QueryReading:
        """The settings for reading `source`: the flags that the user has `given`, then the run's that fit."""
        flags = ReadingSettings.parse(given).model_dump(exclude_unset=True, exclude_none=True)
        stored = {name: value for name, value in self.settings.reading_choices().items() if name not in flags}
        layout = {name: stored.pop(name) for name in _LAYOUT_FLAGS if name in stored}
        may_name_ends = self.graph.manifest.hierarchy and content == "queries" and "columns" not in flags
        fitting, shape = (
            self._applicable(source, layout, flags, content) if layout or may_name_ends else ({}, None)
        )
        # A query gives a child to ask for ancestors, so the head must be the child whatever the run's order.
        if may_name_ends and shape and (ends := child_and_parent(shape.names)):
            flags |= {"columns": [at + 1 for at in ends], "header": fitting.pop("header", "yes")}
            fitting.pop("columns", None)
        if inherited := stored | fitting:
            logger.info("Reading %s with the run's own %s", source, _as_flags(inherited))
        kind = _HierarchyQueryReading if self.graph.manifest.hierarchy else QueryReading
        return kind.parse(inherited | flags)

    def _applicable(
        self, source: Source, layout: Flags, given: Flags, content: Content
    ) -> tuple[Flags, _TableShape | None]:
        """Those of the run's flags in `layout` that fit the source's first file, and that file's shape."""
        part = next(iter(source.splits.values())) if isinstance(source, Gathered) else source
        if not isinstance(part, Location):
            # Rows in memory are head, relation and tail, unless they have the columns that the run names.
            columns, names = layout.get("columns"), _names_in_memory(part)
            by_name = columns and _if_named(columns, names, content)
            return {"columns": by_name} if by_name else {}, None
        if PreparedGraph.exists_at(part):
            return {}, None
        asked = QueryReading.parse({"form": given.get("form", layout.get("form"))})
        file = find_files(part, asked, logs_choice=False)["train"][0]
        fitting: Flags = {}
        columns = None
        # A file that cannot be looked at is left for its reader to explain.
        with suppress(InputError, OSError, pa.ArrowException):
            fitting, columns = self._look_at(file, layout, given, content)
        if "columns" in layout and columns and content != "names":
            fitting["columns"] = _fitting_columns(layout["columns"], columns, content, file.location)
        return {name: value for name, value in fitting.items() if value and name in layout}, columns

    def _look_at(
        self, file: SourceFile, layout: Flags, given: Flags, content: Content
    ) -> tuple[Flags, _TableShape | None]:
        """Read the file's first lines, and return the flags other than `columns` that fit, and its shape.

        The shape is None if the file is not a table, or if the run's `--columns` cannot apply to it.
        """
        name, flags = split_name(file.location.name), layout | given
        form = given.get("form") or name.form or file.form
        if form == "parquet":
            names = [*pq.read_schema(RangedFile(file.location, file.size)).names, *file.partition]
            return {"form": form == file.form and form}, _TableShape(names, len(names))
        if _is_printed_answers(file):
            return {"form": name.form != "tsv" and "tsv"}, None
        piece = Piece.whole(
            file, ReadingSettings(encoding=flags.get("encoding"), skip_bad_rows=True), content
        )
        lines = _without_comments(read_top(piece))
        # Text of any form may be saved as .txt, and only tabs show that it is a table.
        is_open = name.ending == "txt" and content != "names" and not _is_split_by("tab", lines)
        if is_open and file.form not in ("parquet", "openke"):
            form = file.form
        fitting = {"form": form == file.form and form, "encoding": layout.get("encoding")}
        if form == "jsonl" and (preview := json_lines.preview_of(piece)):
            return fitting, _TableShape(preview.names or [], preview.width)
        if form not in ("tsv", "csv") or not lines or (content == "names" and name.ending == "txt"):
            return fitting, None
        usual = ["tab"] if form == "tsv" else ["comma", "semicolon", "tab"]
        # Names may hold spaces, pipes and commas, but hardly a tab.
        rivals = [
            each for each in ("tab", flags.get("separator", "tab"), *usual) if _is_split_by(each, lines)
        ]
        separator = given.get("separator") or [*rivals, *usual][0]
        fitting["separator"] = separator == layout.get("separator") and separator
        if (
            file.form in ("tsv", "csv")
            and rivals[:1] == [flags.get("separator", "tab")]
            and content != "names"
        ):
            fitting["form"] = file.form  # the run's rule for quotes
        dialect = Dialect(separator, is_quoted=separator not in ("tab", "space"))
        row = [field.strip() for field in next(dialect.split([lines[:1]], len(NAME_COLUMNS))).to_lists()[0]]
        has_header = flags["header"] == "yes" if "header" in given else self._is_header(row, flags)
        fitting["header"] = layout.get("header") == ("yes" if has_header else "no") and layout["header"]
        return fitting, _TableShape([*row, *file.partition] if has_header else [], len(row))

    def _is_header(self, row: list[str], flags: Flags) -> bool:
        """Whether a first row is a header. It is not if two of its fields are names in the run's graph."""
        fields = pa.array(row, pa.string())
        is_known = (self.graph.entity_ids(fields) >= 0) | (find_relations(self.graph, fields) >= 0)
        if is_known.sum() >= min(2, len(row)):
            return False
        if self.graph.manifest.hierarchy and not is_known.any() and child_and_parent(row):
            return True
        named = [entry for entry in flags.get("columns", "").split(",") if _is_name(entry)]
        telling = [field for field in row if role_of(field) or _is_among(field, named)]
        return len(telling) >= 2 or (flags.get("header") == "yes" and not is_known.any())


def _fitting_columns(stored: str, found: _TableShape, content: Content, origin: Location) -> str | None:
    """The run's `--columns` as far as they fit a file, or None if its own header or order should decide.

    Raises an InputError if the file could be meant in either the run's order or its own.
    """
    entries = [entry.strip() for entry in stored.split(",")]
    if any(map(_is_name, entries[:3])):
        return _if_named(stored, found.names, content)
    numbers = [int(entry) for entry in entries[:3] if entry != NO_COLUMN]
    roles = {role_of(name): at + 1 for at, name in enumerate(found.names)}
    by_header = [roles[role] for role in NAME_COLUMNS if role in roles]
    numbers_fit = max(numbers) <= found.width
    if len(by_header) >= 2 and by_header != numbers:
        if not numbers_fit or all(found.names[at - 1].lower() in NAME_COLUMNS for at in by_header):
            return None
        # The run's own file may have had this header, which the user overruled.
        if len(by_header) >= len(numbers):
            raise InputError(
                f"the run's data was read with --columns {stored}, but the header of {origin} says "
                f"--columns {','.join(map(str, by_header))}: give the one that is meant"
            )
    if numbers_fit:
        has_label = len(entries) == 4 and entries[3].isdecimal() and int(entries[3]) <= found.width
        return stored if has_label or entries[3:] == [NO_COLUMN] else ",".join(entries[:3])
    if numbers != sorted(numbers):
        raise InputError(
            f"the run's data was read with --columns {stored}, but {origin} has {found.width} columns: "
            "say which are the head, the relation and the tail, as in --columns 1,2,3"
        )
    return None


def _if_named(stored: str, names: list[str], content: Content) -> str | None:
    """The run's `--columns` if it names columns that are among `names`, without a missing label, or None."""
    entries = [entry.strip() for entry in stored.split(",")]
    asked = [entry for entry in entries[:3] if _is_name(entry)]
    present = [entry for entry in asked if _is_among(entry, names)]
    if not present or len(present) < (min(2, len(asked)) if content == "queries" else len(asked)):
        return None
    lacks_label = len(entries) == 4 and _is_name(entries[3]) and not _is_among(entries[3], names)
    return ",".join(entries[:3]) if lacks_label else stored


def _is_name(entry: str) -> bool:
    """Whether an entry of `--columns` is a name, and not a number or `-`."""
    return entry.strip() not in ("", NO_COLUMN) and not entry.strip().isdecimal()


def _is_among(name: str, names: list[str]) -> bool:
    """Whether `name` is one of `names`, whatever its case and outer spaces."""
    return name.strip().lower() in (each.strip().lower() for each in names)


def _names_in_memory(table: Any) -> list[str]:
    """The names of the columns of an Arrow or pandas table, a dict of columns or a list of dicts."""
    if isinstance(table, list | tuple) and table:
        table = table[0]
    names = table if isinstance(table, Mapping) else getattr(table, "column_names", None)
    return list(map(str, getattr(table, "columns", ()) if names is None else names))


def _is_printed_answers(file: SourceFile) -> bool:
    """Whether the file begins with a header that our own commands print, always as TSV in UTF-8."""
    try:
        top = read_top(Piece.whole(file, ReadingSettings(skip_bad_rows=True)))
    except InputError:
        return False
    return len(top) > 0 and top.text[0].as_py().startswith(_PRINTED_HEADERS)


def _without_comments(lines: Lines) -> Lines:
    """The lines that are not blank and do not begin with `#`."""
    is_kept = pc.invert(pc.match_substring_regex(lines.text, r"^(#|\s*$)"))
    return Lines(lines.text.filter(is_kept), lines.offsets[np.asarray(is_kept)])


def _is_split_by(separator: str, lines: Lines) -> bool:
    """Whether most of the lines hold the separator, which is given by its name."""
    return 2 * pc.match_substring(lines.text, SEPARATORS[separator]).true_count > len(lines)


def _as_flags(flags: Flags) -> str:
    """Settings as they would be typed on a command line."""
    return " ".join(
        f"--{name.replace('_', '-')}" + ("" if value is True else f" {shlex.quote(str(value))}")
        for name, value in flags.items()
    )
