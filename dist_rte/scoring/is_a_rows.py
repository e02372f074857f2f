"""Turn the rows that users ask a hierarchy about into rows of child, `is_a` and parent."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.columns import ONLY_RELATION
from dist_rte.data.forms.relations import LABEL_RELATIONS, is_usual, points_down
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport
from dist_rte.data.given import Source
from dist_rte.data.is_a import DOWN, IS_A, UNUSED, UP
from dist_rte.data.manifest import HierarchySummary
from dist_rte.data.plausibility import log_layouts
from dist_rte.data.reading import read_splits
from dist_rte.errors import InputError
from dist_rte.settings import ReadingSettings


class IsARows:
    """Decides which end of a row is the parent, as the run's own data was read wherever that can apply."""

    def __init__(self, trained: HierarchySummary) -> None:
        self._trained = trained

    def read(self, source: Source, reading: ReadingSettings) -> Iterator[pa.Table]:
        """Yield the `oriented` head, relation and tail of all rows, whatever their label, in input order."""
        report = ReadReport()
        tables = chain.from_iterable(read_splits(source, reading, report).values())
        yield from (table.select(NAME_COLUMNS) for table in self.as_read(tables, report))
        log_layouts(report.layouts.values())
        report.warn()

    def as_read(
        self, tables: Iterable[pa.Table], report: ReadReport, skip_others: bool = False
    ) -> Iterator[pa.Table]:
        """Yield the `oriented` rows of tables whose reading fills `report`, without an ontology's labels.

        With `skip_others`, the rows of any relation that is not "is a" are left out, as in training.
        """
        for table in tables:
            sides = {columns.parent_side for columns in report.layouts.values()} - {None}
            if len(sides) > 1:
                raise InputError("--columns takes the parent first in some files and last in others")
            names = pc.unique(table["relation"]).to_pylist()
            others = [name for name in names if skip_others and self._direction(name, None) == UNUSED]
            is_skipped = pc.is_in(table["relation"], pa.array([*LABEL_RELATIONS, *others]))
            yield self.oriented(table.filter(pc.invert(is_skipped)), next(iter(sides), None))

    def oriented(self, rows: pa.Table, parent_side: str | None = None) -> pa.Table:
        """Return the rows with the child as head, `is_a` as relation, and the parent as tail.

        A row's relation may be missing. One that does not mean "is a" raises an InputError. `parent_side` is
        head or tail, if the rows' header calls that end the parent.
        """
        relations = rows["relation"].fill_null("")
        names = pc.unique(relations)
        directions = np.array([self._direction(name, parent_side) for name in names.to_pylist()], int)
        if UNUSED in directions:
            own = " or ".join(map(repr, sorted({IS_A, *self._trained.is_a} - {ONLY_RELATION})))
            other = names.filter(directions == UNUSED)[0].as_py()
            raise InputError(f"the run is a hierarchy, with no relation {other!r:.100}: give {own}, or none")
        is_down = directions[pc.index_in(relations, names).to_numpy()] == DOWN
        changed = {
            "head": pc.if_else(is_down, rows["tail"], rows["head"]),
            "relation": pa.repeat(IS_A, len(rows)),
            "tail": pc.if_else(is_down, rows["head"], rows["tail"]),
        }
        return pa.table({name: changed.get(name, rows[name]) for name in rows.column_names})

    def _direction(self, relation: str, parent_side: str | None) -> int:
        """Return UP if a relation's tail is the parent, DOWN if its head is, and otherwise UNUSED."""
        is_own = relation in (ONLY_RELATION, *self._trained.is_a)
        if relation and not is_own and not is_usual(relation):
            return UNUSED
        # Answers are printed with `is_a`, so it keeps its meaning when they are read back.
        if is_own and relation != IS_A:
            parent_side = parent_side or self._trained.parent_side
        return DOWN if (parent_side == "head" if parent_side else points_down(relation)) else UP
