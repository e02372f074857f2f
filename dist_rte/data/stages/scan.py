"""Stage 1: read the input in chunks, and write each chunk's distinct names and its rows to scratch files.

Data that only this process can see is first copied by `gather` to where every task can read it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.data.attributes import LABEL, attributes_among, values_of
from dist_rte.data.forms.piece import Piece, SourceFile
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport
from dist_rte.data.given import Gathered
from dist_rte.data.layout import MAX_RELATIONS
from dist_rte.data.names import offsets_and_text
from dist_rte.data.plausibility import GraphSample
from dist_rte.data.reading import CHECKED_COPY, divide, read_piece, read_splits
from dist_rte.data.stages.encoding import encode, inverse_of
from dist_rte.data.stages.workspace import (
    HASH_SLOTS,
    SpillColumn,
    Workspace,
    borders_of,
    hash_slots,
    write_arrays,
    write_spill,
)
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

_NO_ROWS = pa.schema(dict.fromkeys(NAME_COLUMNS, pa.string())).empty_table()

# Peak memory when no name repeats: the dictionary, the orderings, and the copies of the text.
_BYTES_PER_ROW = 100
_BYTES_PER_TEXT_BYTE = 4
_TYPICAL_BYTES_PER_FILE_BYTE = 9


@dataclass(frozen=True)
class ScannedChunk:
    """Consecutive rows of one split, few enough for one task to hold, as scratch files in `folder`."""

    split: str
    folder: Location
    rows: int
    attributes: tuple[str, ...]  # the optional columns that these rows have

    @property
    def names(self) -> Location:
        """The scratch file of the chunk's distinct entity names: their lengths and text, by hash slot."""
        return self.folder / "names"

    @property
    def relations(self) -> Location:
        """The JSON file that lists the chunk's distinct relation names."""
        return self.folder / "relations"

    @property
    def indexes(self) -> Location:
        """The scratch file of the rows, int32 [3, rows]: heads, tails and relations as indexes of names."""
        return self.folder / "indexes"

    def attribute(self, name: str) -> Location:
        """Return the scratch file that has the named attribute's value for each row."""
        return self.folder / f"attribute-{name}"


@dataclass
class ScannedInput:
    """What reading some or all of the input gave: its chunks, its relation names, and counts."""

    chunks: list[ScannedChunk]
    relations: set[str]
    slot_sizes: np.ndarray  # [2, HASH_SLOTS]: the names and the bytes of text that were spilled
    false_rows: int = 0
    report: ReadReport = field(default_factory=ReadReport)

    @classmethod
    def nothing(cls) -> "ScannedInput":
        """Return the result of reading no input, to which others can be added."""
        return cls([], set(), np.zeros((2, HASH_SLOTS), np.int64))

    def add(self, other: "ScannedInput") -> None:
        """Add to this result that of the input which comes next."""
        self.chunks += other.chunks
        self.relations |= other.relations
        self.slot_sizes += other.slot_sizes
        self.false_rows += other.false_rows
        self.report.add(other.report)


@dataclass(frozen=True)
class _ScanTask:
    split: str
    pieces: list[Piece]
    folder: Location
    memory_bytes: int


def scan(splits: dict[str, list[SourceFile]], reading: ReadingSettings, workspace: Workspace) -> ScannedInput:
    """Read every file into chunks, and return them. Train rows that are labelled false are left out.

    Log the roles of the columns, and raise an InputError if the graph is implausible.
    """
    total_bytes = sum(file.size for files in splits.values() for file in files) * _TYPICAL_BYTES_PER_FILE_BYTE
    share_bytes = workspace.even_share(total_bytes) // _TYPICAL_BYTES_PER_FILE_BYTE + 1
    tasks = [
        _ScanTask(split, pieces, workspace.spills / f"{split}-{number}", workspace.task_bytes)
        for split, files in splits.items()
        for number, pieces in enumerate(divide(files, share_bytes, reading))
    ]
    scanned, sample = ScannedInput.nothing(), GraphSample(reading)
    for result, sampled in workspace.map(_scan_pieces, tasks):
        scanned.add(result)
        sample.add(sampled)
        _check_relations(len(scanned.relations), sample)
    sample.check()
    return scanned


def _scan_pieces(task: _ScanTask) -> tuple[ScannedInput, GraphSample]:
    scanned, sample = ScannedInput.nothing(), GraphSample(task.pieces[0].reading)
    for number, table in enumerate(_chunks_of(task, scanned.report)):
        sample.add_table(task.split, table, scanned.report.layouts)
        if task.split == "train" and LABEL in table.column_names:
            true_rows = table.filter(values_of(table, [LABEL])[LABEL])
            scanned.false_rows += len(table) - len(true_rows)
            table = true_rows
        if len(table):
            attributes = attributes_among(table.column_names, task.split)
            chunk = ScannedChunk(task.split, task.folder / str(number), len(table), attributes)
            scanned.add(_spill(chunk, table, sample))
            _check_relations(len(scanned.relations), sample)
    return scanned, sample


def _chunks_of(task: _ScanTask, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the rows of a task's pieces of files, in tables as large as its memory allows."""
    tables, cost = [], 0
    for piece in task.pieces:
        for table in read_piece(piece, report):
            tables.append(table)
            cost += len(table) * _BYTES_PER_ROW + table.nbytes * _BYTES_PER_TEXT_BYTE
            if cost >= task.memory_bytes:
                yield pa.concat_tables(tables, promote_options="default")
                tables, cost = [], 0
    if tables:
        yield pa.concat_tables(tables, promote_options="default")


def _spill(chunk: ScannedChunk, table: pa.Table, sample: GraphSample) -> ScannedInput:
    """Write a table's names, rows and attributes to the chunk's scratch files, and return their counts."""
    relations, _, relation_indexes = encode(table["relation"])
    _check_relations(len(relations), sample)
    names, hashes, entity_indexes = encode(pa.chunked_array(table["head"].chunks + table["tail"].chunks))
    slots = hash_slots(hashes)
    order = np.argsort(slots, kind="stable")
    offsets, text = offsets_and_text(names.take(order))
    borders = borders_of(np.bincount(slots, minlength=HASH_SLOTS))
    write_spill(chunk.names, SpillColumn(np.diff(offsets), borders), SpillColumn(text, offsets[borders]))
    write_arrays(chunk.indexes, inverse_of(order).take(entity_indexes), relation_indexes)
    for name, values in values_of(table, chunk.attributes).items():
        write_arrays(chunk.attribute(name), values)
    relation_names = relations.to_pylist()
    chunk.relations.write_json(relation_names)
    return ScannedInput([chunk], set(relation_names), np.diff([borders, offsets[borders]]))


def _check_relations(count: int, sample: GraphSample) -> None:
    if count > MAX_RELATIONS:
        sample.check()  # which may know the flag that reads the file
        raise InputError(
            f"the data has over {MAX_RELATIONS:,} relations: if they are another column, give --columns"
        )


def gather(
    source: Gathered, reading: ReadingSettings, report: ReadReport, workspace: Workspace
) -> dict[str, list[SourceFile]]:
    """Copy data in memory or in this machine's cache to Parquet files, and return those by split.

    The rows are checked on the way, and an implausible graph raises an InputError.
    """
    copies: dict[str, list[SourceFile]] = {}
    sample = GraphSample(reading)
    for split, tables in read_splits(source, reading, report).items():
        report.layouts.clear()  # Splits may differ in layout, unlike the parts of one.
        # A split without rows is still a given one, so it too needs a file.
        for number, table in enumerate(chain([next(tables, _NO_ROWS)], tables)):
            sample.add_table(split, table, report.layouts)
            location = workspace.spills / "gathered" / f"{split}-{number}.parquet"
            copies.setdefault(split, []).append(write_copy(table, location))
    sample.check()
    return copies


def write_copy(table: pa.Table, location: Location) -> SourceFile:
    """Write rows that have passed the readers' checks to a scratch file, and describe it as input."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, compression="none", write_statistics=False)
    content = sink.getvalue()
    location.write(memoryview(content), durable=False)
    return SourceFile(location, len(content), "", CHECKED_COPY)
