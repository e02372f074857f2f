"""Stage 0, for data that only this process can see: copy it to where every task can."""

from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS, Tally
from dist_rte.data.given import Gathered
from dist_rte.data.reading import read_splits
from dist_rte.data.sources import find_files
from dist_rte.data.stages.workspace import Workspace
from dist_rte.settings.data import ReadingSettings

_NO_ROWS = pa.schema(dict.fromkeys(NAME_COLUMNS, pa.string())).empty_table()


def gather(
    source: Gathered, reading: ReadingSettings, tally: Tally, workspace: Workspace
) -> dict[str, list[SourceFile]]:
    """Write the checked rows as parts of Parquet, and return those."""
    folder = workspace.spills / "gathered"
    for split, tables in read_splits(source, reading, tally).items():
        # A split without rows is still a given one, so it too needs a file.
        for number, table in enumerate(chain([next(tables, _NO_ROWS)], tables)):
            sink = pa.BufferOutputStream()
            pq.write_table(table, sink, use_dictionary=False, compression="none", write_statistics=False)
            (folder / split / f"{number:09}.parquet").write(memoryview(sink.getvalue()), durable=False)
    return find_files(folder, warns=False)
