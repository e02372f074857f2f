"""The formats that hold every parameter and any name."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.inference.export.contents import Contents, Part
from dist_rte.inference.export.files import MODEL_KEY, PARQUET_FILES, Files
from dist_rte.inference.tables import as_arrow


def write_parquet(contents: Contents, files: Files) -> None:
    metadata = {MODEL_KEY if key == "model" else key: fact for key, fact in contents.facts.items()}

    def table(part: Part) -> pa.Table:
        columns = {name: as_arrow(values) for name, values in part.columns.items()}
        return pa.table({"name": part.names} | columns, metadata=metadata)

    sinks = [files.open(name) for name in PARQUET_FILES]
    for sink, (_, _, layout, parts) in zip(sinks, _kinds(contents), strict=True):
        schema = table(
            Part(pa.array([], pa.string()), {name: rows[:0] for name, rows in layout.items()})
        ).schema
        # Coordinates do not compress, and nobody filters by their extremes.
        scalars = [field.name for field in schema if not pa.types.is_nested(field.type)]
        with pq.ParquetWriter(
            sink, schema, use_dictionary=False, compression={"name": "snappy"}, write_statistics=scalars
        ) as writer:
            for part in parts:
                writer.write_table(table(part))


def write_numpy(contents: Contents, files: Files) -> None:
    """Names are JSON, since NumPy's own strings either have one width or need pickle."""
    for kind, count, layout, parts in _kinds(contents):
        names = files.open(f"{kind}.json")
        sinks = {
            name: files.open(f"{kind}.npy" if name == "embedding" else f"{kind}-{name}.npy")
            for name in layout
        }
        for name, rows in layout.items():
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(rows))
            np.lib.format.write_array_header_1_0(sinks[name], header | {"shape": (count, *rows.shape[1:])})
        for place, part in enumerate(parts):
            names.write((b"," if place else b"[") + json.dumps(part.names.to_pylist())[1:-1].encode())
            for name, rows in part.columns.items():
                sinks[name].write(rows.tobytes())
        names.write(b"]\n")


def _kinds(contents: Contents) -> Iterator[tuple[str, int, dict[str, np.ndarray], Iterable[Part]]]:
    """Entities and then relations: their number, columns that show types and shapes, and their parts."""
    relations = contents.relations()
    yield "entities", contents.entity_count, contents.layout, contents.entities()
    yield "relations", len(relations.names), relations.columns, [relations]
