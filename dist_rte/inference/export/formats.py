"""The writers of the export formats.

Parquet and NumPy hold every parameter and any name. word2vec and TensorBoard's projector hold only the
entities' vectors, as text, and have no way to quote a name.
"""

import json
import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_rte.inference.export.contents import ExportContents, NamedRows
from dist_rte.inference.export.files import MODEL_KEY, PARQUET_FILES, ExportFiles
from dist_rte.inference.tables import as_arrow, as_lines

logger = logging.getLogger(__name__)

# Whatever C, Python or JavaScript takes for white space.
_SPACE = r"\pZ\t-\r\x1c-\x1f\x85"
# For each text format: a pattern for the names that it cannot hold, and their description for a message.
UNFIT_NAMES = {
    "word2vec": (rf"[{_SPACE}\x00]", "names with white space"),
    "projector": (
        rf"[\t\n\r]|^\x{{feff}}|^[{_SPACE}]+$",
        "names that are blank, or have a tab or a line break",
    ),
}
# Numbers that JavaScript would write in another way, such as 007, +1, 1.50 and 1e3.
_RESPELT = r"^\s*(-?0\d+|\+\d+|-?\d+\.\d*0|\d+[eE]\d+|\d{17,})\s*$"
_WORD2VEC_FILES = {"embedding": "entities.txt", "query": "entities-query.txt"}
_PROJECTOR_CONFIG = b"""embeddings {
  tensor_name: "entities"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""


def write_parquet(contents: ExportContents, files: ExportFiles) -> None:
    """Write entities.parquet and relations.parquet, each with a `name` and a column for each parameter."""
    metadata = {MODEL_KEY if key == "model" else key: fact for key, fact in contents.facts.items()}

    def table(part: NamedRows) -> pa.Table:
        columns = {name: as_arrow(values) for name, values in part.columns.items()}
        return pa.table({"name": part.names} | columns, metadata=metadata)

    sinks = [files.open(name) for name in PARQUET_FILES]
    for sink, (_, _, layout, parts) in zip(sinks, _kinds(contents), strict=True):
        schema = table(
            NamedRows(pa.array([], pa.string()), {name: rows[:0] for name, rows in layout.items()})
        ).schema
        # Coordinates do not compress, and nobody filters by their extremes.
        scalars = [field.name for field in schema if not pa.types.is_nested(field.type)]
        with pq.ParquetWriter(
            sink, schema, use_dictionary=False, compression={"name": "snappy"}, write_statistics=scalars
        ) as writer:
            for part in parts:
                writer.write_table(table(part))


def write_numpy(contents: ExportContents, files: ExportFiles) -> None:
    """Write a .npy file for each parameter, and the names of entities and of relations as JSON lists.

    NumPy's own arrays of strings either have one width for all names or need pickle.
    """
    for kind, count, layout, parts in _kinds(contents):
        names = files.open(f"{kind}.json")
        sinks = {
            name: files.open(f"{kind}.npy" if name == "embedding" else f"{kind}-{name}.npy")
            for name in layout
        }
        for name, rows in layout.items():
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(rows))
            np.lib.format.write_array_header_1_0(sinks[name], header | {"shape": (count, *rows.shape[1:])})
        for index, part in enumerate(parts):
            names.write((b"," if index else b"[") + json.dumps(part.names.to_pylist())[1:-1].encode())
            for name, rows in part.columns.items():
                sinks[name].write(rows.tobytes())
        names.write(b"]\n")


def _kinds(contents: ExportContents) -> Iterator[tuple[str, int, dict[str, np.ndarray], Iterable[NamedRows]]]:
    """Yield (kind, count, layout, parts) for the entities and then for the relations.

    `layout` has an array for each column that shows its type and width, and `parts` has the rows.
    """
    relations = contents.relations()
    yield "entities", contents.entity_count, contents.layout, contents.entities()
    yield "relations", len(relations.names), relations.columns, [relations]


def write_word2vec(contents: ExportContents, files: ExportFiles) -> None:
    """Write the entities' vectors in word2vec's text format, and any query vectors to a second file."""
    sinks = {name: files.open(file) for name, file in _WORD2VEC_FILES.items() if name in contents.layout}
    for name, sink in sinks.items():
        sink.write(f"{contents.entity_count} {contents.layout[name].shape[1]}\n".encode())
    for part in contents.entities():
        for name, sink in sinks.items():
            sink.write(as_lines([part.names, as_arrow(part.columns[name])], " ", " "))


def write_projector(contents: ExportContents, files: ExportFiles) -> None:
    """Write the entities' vectors and names, and a config, for TensorBoard's embedding projector.

    The projector expects no header in metadata that has only one column.
    """
    files.open("projector_config.pbtxt").write(_PROJECTOR_CONFIG)
    vectors, metadata, has_warned = files.open("vectors.tsv"), files.open("metadata.tsv"), False
    for part in contents.entities():
        vectors.write(as_lines([as_arrow(part.columns["embedding"])], "\t", "\t"))
        metadata.write(as_lines([part.names], "\t", "\t"))
        if not has_warned and (respelt := part.names.filter(pc.match_substring_regex(part.names, _RESPELT))):
            has_warned = True
            logger.warning(
                "The file has %r as it is, but the projector shows it as a number", respelt[0].as_py()
            )
