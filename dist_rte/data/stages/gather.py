"""Stage 0, for data that only this process can see: copy it to where every task can."""

from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport
from dist_rte.data.given import Gathered
from dist_rte.data.plausibility import GraphSample
from dist_rte.data.reading import CHECKED_COPY, read_splits
from dist_rte.data.stages.workspace import Workspace
from dist_rte.settings.data import ReadingSettings

_NO_ROWS = pa.schema(dict.fromkeys(NAME_COLUMNS, pa.string())).empty_table()


def gather(
    source: Gathered, reading: ReadingSettings, report: ReadReport, workspace: Workspace
) -> dict[str, list[SourceFile]]:
    """Write the checked rows as parts of Parquet, and return those. Stop if the graph is implausible."""
    copies: dict[str, list[SourceFile]] = {}
    survey = GraphSample(reading)
    for split, tables in read_splits(source, reading, report).items():
        report.layouts.clear()  # Splits may differ in layout, unlike the parts of one.
        # A split without rows is still a given one, so it too needs a file.
        for number, table in enumerate(chain([next(tables, _NO_ROWS)], tables)):
            survey.add_table(split, table, report.layouts)
            sink = pa.BufferOutputStream()
            pq.write_table(table, sink, use_dictionary=False, compression="none", write_statistics=False)
            location, content = workspace.spills / "gathered" / f"{split}-{number}.parquet", sink.getvalue()
            location.write(memoryview(content), durable=False)
            copies.setdefault(split, []).append(SourceFile(location, len(content), "", CHECKED_COPY))
    survey.check()
    return copies
