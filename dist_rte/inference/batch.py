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
from dist_rte.data.reading import read_names, read_queries
from dist_rte.errors import InputError
from dist_rte.executor import LocalExecutor
from dist_rte.inference.prediction import AnswerOptions
from dist_rte.inference.tables import parquet_metadata, side_by_side
from dist_rte.inference.trained import TrainedModel
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.settings import ReadingSettings
from dist_rte.storage import Location

# Each batch may read all of the run's names, so batches are large.
_ROWS_IN_A_BATCH = 1 << 19
_MOST_QUERIES_IN_A_BATCH = 1 << 15
_MARK = b"dist-rte answers"


class FileQueries(Protocol):
    """Queries of one kind in a file, folder or glob, which can be sent to workers and answered there."""

    @property
    def source(self) -> Location:
        """Where the queries are read from."""

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        """Yield the answers in the order of the source, as one table or more, even if there are no rows."""


@dataclass(frozen=True)
class TriplesToScore:
    """`FileQueries` for `score`: each triple is answered with its score."""

    source: Location
    reading: ReadingSettings
    side: Literal["head", "tail"] | None = None

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        for table in _batches(model.read_triples(self.source, self.reading), NAME_COLUMNS, _ROWS_IN_A_BATCH):
            yield table.append_column("score", [model.score(*table.columns, side=self.side)])


@dataclass(frozen=True)
class TriplesToClassify:
    """`FileQueries` for `classify`: each triple is answered with its score, threshold and label."""

    source: Location
    reading: ReadingSettings

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        batches = _batches(model.read_triples(self.source, self.reading), NAME_COLUMNS, _ROWS_IN_A_BATCH)
        return (model.classify(*table.columns) for table in batches)


@dataclass(frozen=True)
class TriplesToComplete:
    """`FileQueries` for `predict`: each row lacks one name, and is answered with its best completions."""

    source: Location
    reading: ReadingSettings
    options: AnswerOptions

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        batches = _query_batches(read_queries(self.source, self.reading), NAME_COLUMNS, self.options)
        return (model.complete(queries, self.options, first) for first, queries in batches)


@dataclass(frozen=True)
class NeighborQueries:
    """`FileQueries` for `neighbors`: each name is answered with the entities nearest to it."""

    source: Location
    reading: ReadingSettings
    options: AnswerOptions

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        for first, names in _query_batches(read_names(self.source, self.reading), ["name"], self.options):
            table = self._answer(model, names["name"])
            yield table.set_column(table.column_names.index("query"), "query", pc.add(table["query"], first))

    def _answer(self, model: TrainedModel, names: pa.ChunkedArray) -> pa.Table:
        return model.neighbors(names, self.options.top, candidates=self.options.candidates)


class ParentQueries(NeighborQueries):
    """`FileQueries` for `parents`: each name is answered with its likeliest parents."""

    def _answer(self, model: TrainedModel, names: pa.ChunkedArray) -> pa.Table:
        options = self.options
        return model.parents(names, options.top, known=options.known, candidates=options.candidates)


@dataclass(frozen=True)
class DepthQueries:
    """`FileQueries` for `depth`: each name is answered with its radius and its depth."""

    source: Location
    reading: ReadingSettings

    def answers(self, model: TrainedModel) -> Iterator[pa.Table]:
        batches = _batches(read_names(self.source, self.reading), ["name"], _ROWS_IN_A_BATCH)
        return (model.depth(names["name"]) for names in batches)


@dataclass(frozen=True)
class BatchJob:
    """The job that each worker runs to answer a file of queries.

    Every worker reads all the queries, and searches its own entities. Worker 0 writes the answers to `out`.
    """

    run: Run
    checkpoint: str
    questions: FileQueries
    out: Location
    threads: int

    def __call__(self, group: WorkerGroup, channel: object) -> dict[str, Any]:
        """Answer all queries and return the number of `rows`. It reports nothing to `channel`."""
        if group.size > 1:
            torch.set_num_threads(self.threads)
        tables = self.questions.answers(
            TrainedModel(self.run, self.checkpoint, group, LocalExecutor(self.threads))
        )
        return {"rows": _write(self.out, tables) if group.rank == 0 else sum(map(len, tables))}


def check_output(out: Location, source: Location) -> None:
    """Raise InputError unless `out` is a Parquet file name that is free or holds earlier answers."""
    if not out.name.lower().endswith((".parquet", ".pq")):
        raise InputError(f"--out {out} must name a .parquet file. Without --out, answers are printed")
    if out.url == source.url:
        raise InputError(f"--out {out} is the input too: choose another")
    if out.exists() and _MARK not in parquet_metadata(out):
        raise InputError(f"{out} exists and does not hold earlier answers: choose another --out")


def _write(out: Location, tables: Iterator[pa.Table]) -> int:
    """Write one table or more to a Parquet file that is marked as answers, and return the number of rows."""
    first, rows = next(tables), 0
    with out.writing() as sink, pq.ParquetWriter(sink, first.schema.with_metadata({_MARK: b""})) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _query_batches(
    tables: Iterable[pa.Table], columns: Sequence[str], options: AnswerOptions
) -> Iterator[tuple[int, pa.Table]]:
    """Yield batches of queries whose answers take bounded memory, each after its first query's index."""
    size = max(1, min(_MOST_QUERIES_IN_A_BATCH, _ROWS_IN_A_BATCH // options.top))
    return ((size * index, batch) for index, batch in enumerate(_batches(tables, columns, size)))


def _batches(tables: Iterable[pa.Table], columns: Sequence[str], size: int) -> Iterator[pa.Table]:
    """Yield the rows of `tables` in tables of `size` rows, and then one with the rest, which may be empty."""
    held = side_by_side(dict.fromkeys(columns, ()))
    for table in tables:
        held = pa.concat_tables([held, table])
        while len(held) > size:
            yield held[:size]
            held = held[size:]
    yield held
