"""Stage 1: read the input in chunks. Spill their distinct names by hash, and their rows as indexes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.piece import Piece, SourceFile
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.layout import MAX_RELATIONS
from dist_rte.data.names import offsets_and_text
from dist_rte.data.plausibility import GraphSample
from dist_rte.data.reading import divide, read_piece
from dist_rte.data.stages.encoding import encode, inverse_of
from dist_rte.data.stages.spill import SpillColumn, borders_of, write_arrays, write_spill
from dist_rte.data.stages.workspace import Workspace
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

HASH_SLOT_BITS = 12
HASH_SLOTS = 2**HASH_SLOT_BITS

# Peak memory when no name repeats: the dictionary, the orderings, and the copies of the text.
_BYTES_PER_ROW = 100
_BYTES_PER_TEXT_BYTE = 4
_TYPICAL_BYTES_PER_FILE_BYTE = 9


@dataclass(frozen=True)
class ScannedChunk:
    """Consecutive rows of one split, few enough for one task to hold."""

    split: str
    stem: Location
    rows: int
    has_labels: bool

    @property
    def names(self) -> Location:
        """A spill of the distinct entity names, as lengths and text, by hash slot."""
        return self.stem / "names"

    @property
    def relations(self) -> Location:
        """A JSON list of the distinct relation names."""
        return self.stem / "relations"

    @property
    def indexes(self) -> Location:
        """int32 [3 or 4, rows]: heads and tails among `names`, relations among `relations`, any labels."""
        return self.stem / "indexes"


@dataclass
class Scanned:
    chunks: list[ScannedChunk]
    relations: set[str]
    slot_sizes: np.ndarray  # [2, HASH_SLOTS]: the names and the bytes of text that were spilled
    false_rows: int = 0
    report: ReadReport = field(default_factory=ReadReport)

    @classmethod
    def nothing(cls) -> "Scanned":
        return cls([], set(), np.zeros((2, HASH_SLOTS), np.int64))

    def add(self, other: "Scanned") -> None:
        self.chunks += other.chunks
        self.relations |= other.relations
        self.slot_sizes += other.slot_sizes
        self.false_rows += other.false_rows
        self.report.add(other.report)


@dataclass(frozen=True)
class _Task:
    split: str
    pieces: list[Piece]
    stem: Location
    memory_bytes: int


def scan(splits: dict[str, list[SourceFile]], reading: ReadingSettings, workspace: Workspace) -> Scanned:
    """Read every file, log the roles of the columns, and raise an InputError if the graph is implausible."""
    total_bytes = sum(file.size for files in splits.values() for file in files) * _TYPICAL_BYTES_PER_FILE_BYTE
    share_bytes = workspace.even_share(total_bytes) // _TYPICAL_BYTES_PER_FILE_BYTE + 1
    tasks = [
        _Task(split, pieces, workspace.spills / f"{split}-{number}", workspace.task_bytes)
        for split, files in splits.items()
        for number, pieces in enumerate(divide(files, share_bytes, reading))
    ]
    scanned, survey = Scanned.nothing(), GraphSample(reading)
    for result, surveyed in workspace.map(_scan_pieces, tasks):
        scanned.add(result)
        survey.add(surveyed)
        _check_relations(len(scanned.relations), survey)
    survey.check()
    return scanned


def hash_slots(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> (64 - HASH_SLOT_BITS)).astype(np.uint16)


def _scan_pieces(task: _Task) -> tuple[Scanned, GraphSample]:
    scanned, survey = Scanned.nothing(), GraphSample(task.pieces[0].reading)
    for number, table in enumerate(_chunks_of(task, scanned.report)):
        survey.add_table(task.split, table, scanned.report.layouts)
        if task.split == "train" and "label" in table.column_names:
            true_rows = table.filter(table["label"].fill_null(True)).drop_columns("label")
            scanned.false_rows += len(table) - len(true_rows)
            table = true_rows
        if len(table):
            chunk = ScannedChunk(
                task.split, task.stem / str(number), len(table), "label" in table.column_names
            )
            scanned.add(_spill(chunk, table, survey))
            _check_relations(len(scanned.relations), survey)
    return scanned, survey


def _chunks_of(task: _Task, report: ReadReport) -> Iterator[pa.Table]:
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


def _spill(chunk: ScannedChunk, table: pa.Table, survey: GraphSample) -> Scanned:
    relations, _, relation_indexes = encode(table["relation"])
    _check_relations(len(relations), survey)
    names, hashes, entity_indexes = encode(pa.chunked_array(table["head"].chunks + table["tail"].chunks))
    slots = hash_slots(hashes)
    order = np.argsort(slots, kind="stable")
    offsets, text = offsets_and_text(names.take(order))
    borders = borders_of(np.bincount(slots, minlength=HASH_SLOTS))
    write_spill(chunk.names, SpillColumn(np.diff(offsets), borders), SpillColumn(text, offsets[borders]))
    labels = [table["label"].fill_null(True).to_numpy().astype(np.int32)] if chunk.has_labels else []
    write_arrays(chunk.indexes, inverse_of(order).take(entity_indexes), relation_indexes, *labels)
    relation_names = relations.to_pylist()
    chunk.relations.write_json(relation_names)
    return Scanned([chunk], set(relation_names), np.diff([borders, offsets[borders]]))


def _check_relations(count: int, survey: GraphSample) -> None:
    if count > MAX_RELATIONS:
        survey.check()  # which may know the flag that reads the file
        raise InputError(
            f"the data has over {MAX_RELATIONS:,} relations: if they are another column, give --columns"
        )
