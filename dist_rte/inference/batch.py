"""Answer a file of any length, a batch at a time, in this process or on many workers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from dist_rte.checkpoint.run import Run
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.reading import read_names, read_queries, read_triples
from dist_rte.errors import InputError
from dist_rte.executor import LocalExecutor
from dist_rte.inference.columns import side_by_side
from dist_rte.inference.prediction import Wanted
from dist_rte.inference.trained import TrainedModel
from dist_rte.inference.written import parquet_metadata
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.settings import ReadingSettings
from dist_rte.storage import Location
from dist_rte.training.events import DriverChannel

# Each batch may read all of the run's names, so batches are large.
_ROWS_IN_A_BATCH = 1 << 19
_MOST_QUERIES_IN_A_BATCH = 1 << 15
_MARK = b"dist-rte answers"


class Questions(Protocol):
    @property
    def source(self) -> Location: ...

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        """At least one table, in the order of the source."""


@dataclass(frozen=True)
class Scoring:
    source: Location
    reading: ReadingSettings
    side: Literal["head", "tail"] | None = None

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        for table in _batches(read_triples(self.source, self.reading), NAME_COLUMNS, _ROWS_IN_A_BATCH):
            yield table.append_column("score", [model.score(*table.columns, side=self.side)])


@dataclass(frozen=True)
class Classifying:
    source: Location
    reading: ReadingSettings

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        batches = _batches(read_triples(self.source, self.reading), NAME_COLUMNS, _ROWS_IN_A_BATCH)
        return (model.classify(*table.columns) for table in batches)


@dataclass(frozen=True)
class Predicting:
    source: Location
    reading: ReadingSettings
    wanted: Wanted

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        batches = _query_batches(read_queries(self.source, self.reading), NAME_COLUMNS, self.wanted)
        return (model.complete(queries, self.wanted, first) for first, queries in batches)


@dataclass(frozen=True)
class Neighbouring:
    source: Location
    reading: ReadingSettings
    wanted: Wanted

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        for first, names in _query_batches(read_names(self.source, self.reading), ["name"], self.wanted):
            table = model.neighbors(names["name"], self.wanted.top, candidates=self.wanted.candidates)
            yield table.set_column(table.column_names.index("query"), "query", pc.add(table["query"], first))


@dataclass(frozen=True)
class BatchJob:
    """Every worker reads the questions, and works on its own entities. The first writes the answers."""

    run: Run
    checkpoint: str
    questions: Questions
    out: Location
    threads: int

    def __call__(self, group: WorkerGroup, channel: DriverChannel) -> dict[str, Any]:
        if group.size > 1:
            torch.set_num_threads(self.threads)
        tables = self.questions.answers(
            TrainedModel(self.run, self.checkpoint, group, LocalExecutor(self.threads))
        )
        return {"rows": _write(self.out, tables) if group.rank == 0 else sum(map(len, tables))}


def check_output(out: Location, source: Location) -> None:
    if not out.name.lower().endswith((".parquet", ".pq")):
        raise InputError(f"--out {out} must name a .parquet file. Without --out, answers are printed")
    if out.url == source.url:
        raise InputError(f"--out {out} is the input too: choose another")
    if out.exists() and _MARK not in parquet_metadata(out):
        raise InputError(f"{out} exists and does not hold earlier answers: choose another --out")


def _write(out: Location, tables: Iterator[pa.Table]) -> int:
    first, rows = next(tables), 0
    with out.writing() as sink, pq.ParquetWriter(sink, first.schema.with_metadata({_MARK: b""})) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _query_batches(
    tables: Iterable[pa.Table], columns: Sequence[str], wanted: Wanted
) -> Iterator[tuple[int, pa.Table]]:
    """Batches of queries, each with the number of its first query."""
    size = max(1, min(_MOST_QUERIES_IN_A_BATCH, _ROWS_IN_A_BATCH // wanted.top))
    return ((size * place, batch) for place, batch in enumerate(_batches(tables, columns, size)))


def _batches(tables: Iterable[pa.Table], columns: Sequence[str], size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows, and then one with the rest, which may be empty."""
    held = side_by_side(dict.fromkeys(columns, ()))
    for table in tables:
        held = pa.concat_tables([held, table])
        while len(held) > size:
            yield held[:size]
            held = held[size:]
    yield held
