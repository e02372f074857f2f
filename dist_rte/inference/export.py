"""Write a model's parameters to Parquet, by name, a shard at a time."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.inference.trained import TrainedModel
from dist_rte.storage import Location

_MODEL_KEY = b"dist-rte model"
_INVERSE = "inverse_"


def export(trained: TrainedModel, out: Location) -> list[Location]:
    graph, parameters = trained.graph, trained.parameters
    entities = (
        _table(trained, graph.entity_names(ids), parameters.entities(ids))
        for ids in parameters.entity_ranges()
    )
    first_rows = np.arange(graph.relations) * trained.model.directions
    rows = parameters.relations(first_rows)
    if trained.settings.reciprocal:
        inverses = parameters.relations(first_rows + 1)
        rows |= {
            _INVERSE + block.name: inverses[block.name]
            for block in trained.model.blocks()
            if block.scope == "relation"
        }
    relations = _table(trained, pa.array(graph.relation_names), rows)
    files = {out / "entities.parquet": entities, out / "relations.parquet": iter([relations])}
    for file in files:
        if file.exists() and not _is_export(file):
            raise InputError(f"{file} exists and is not an earlier export: choose another --out")
    for file, tables in files.items():
        _write(file, tables)
    return list(files)


def _table(trained: TrainedModel, names: pa.Array, rows: dict[str, Tensor]) -> pa.Table:
    """A point of the model's manifold is a list of coordinates. Any other single number stands alone."""
    columns, model = {"name": names}, trained.model
    points = {block.name for block in model.blocks() if block.manifold is model.manifold} | {"embedding"}
    for name, block_rows in rows.items():
        values, width = pa.array(block_rows.numpy().ravel()), block_rows.shape[1]
        is_scalar = width == 1 and name.removeprefix(_INVERSE) not in points
        columns[name] = values if is_scalar else pa.FixedSizeListArray.from_arrays(values, width)
    settings = trained.settings
    return pa.table(
        columns,
        metadata={_MODEL_KEY: settings.model, b"manifold": repr(model.manifold), b"norm": settings.norm},
    )


def _is_export(file: Location) -> bool:
    try:
        return _MODEL_KEY in (
            file.request("read", lambda: pq.read_schema(file.path, filesystem=file.fs)).metadata or {}
        )
    except pa.ArrowInvalid:
        return False


def _write(file: Location, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with file.writing() as sink, pq.ParquetWriter(sink, first.schema, use_dictionary=False) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
