"""An optional last stage: store columns about the entities, such as their types, in the order of their ids.

The given rows may come in any order, and need not fit in memory. They are spilled in the order of their
names' hashes, which is also the order of the ids, and then joined to the names range by range.
"""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.attributes import ENTITY_ATTRIBUTES, entity_table_name
from dist_rte.data.manifest import GraphContents, StoredFile
from dist_rte.data.names import hash_names, offsets_and_text
from dist_rte.data.stages.workspace import HASH_SLOTS, Workspace, borders_of_hashes, hash_slots
from dist_rte.data.tables import StoredTable, write_table
from dist_rte.errors import InputError
from dist_rte.storage import Location
from dist_rte.storage.documents import digest_of

logger = logging.getLogger(__name__)

_BYTES_PER_ENTITY = 200
_COPIES_OF_A_ROW = 5  # in memory at once, while it is joined and written
_BYTES_PER_ROW_GROUP = 2**18


@dataclass(frozen=True)
class _JoinTask:
    number: int
    slots: range
    folder: Location
    entities: list[StoredFile]
    spill_folder: Location
    spills: list[StoredFile]
    attributes: list[str]


@dataclass(frozen=True)
class _JoinedRange:
    files: dict[str, StoredFile]  # by attribute; empty if the range has no entity
    slot_digests: bytes
    matched_rows: int


def with_entity_attributes(
    contents: GraphContents, tables: Iterable[pa.Table], workspace: Workspace
) -> GraphContents:
    """Write the attributes of a graph's entities beside its files, and return its contents with them.

    Args:
        contents: A graph that is not committed yet, in the workspace's folder. The new attributes replace
            any that it has.
        tables: Batches of a table with the column `name`, and columns that `ENTITY_ATTRIBUTES` declares. An
            entity without a row gets nulls. A row whose name is in no triple is counted and left out.
    """
    spills, attributes, slot_bytes = _spill(tables, workspace.spills)
    if not attributes:
        return contents
    stored = dict(contents.tables)
    for name in contents.entity_attributes:
        for file in stored.pop(entity_table_name(name)):
            (workspace.folder / file.name).remove()
    costs = slot_bytes * _COPIES_OF_A_ROW + contents.entities * _BYTES_PER_ENTITY // HASH_SLOTS
    tasks = [
        _JoinTask(number, slots, workspace.folder, stored["entities"], workspace.spills, spills, attributes)
        for number, slots in enumerate(workspace.divide(costs))
    ]
    joined = list(workspace.map(_join_range, tasks))
    workspace.spills.remove()
    if unknown := sum(file.rows for file in spills) - sum(each.matched_rows for each in joined):
        logger.info("Left out the attributes of %s names that are in no triple", f"{unknown:,}")
    for name in attributes:
        stored[entity_table_name(name)] = [each.files[name] for each in joined if each.files]
    types = {name: str(ENTITY_ATTRIBUTES[name]) for name in attributes}
    digest = hashlib.sha256(b"".join(each.slot_digests for each in joined)).hexdigest()
    changes = {"tables": stored, "entity_attributes": types, "entity_attributes_digest": digest}
    return contents.model_copy(
        update=changes | {"fingerprint": digest_of([contents.fingerprint, types, digest])}
    )


def _spill(tables: Iterable[pa.Table], folder: Location) -> tuple[list[StoredFile], list[str], np.ndarray]:
    """Write each batch sorted by hash. Return the files, the attributes, and each hash slot's bytes."""
    files: list[StoredFile] = []
    attributes, slot_bytes = [], np.zeros(HASH_SLOTS, np.int64)
    for given in filter(len, tables):
        attributes = sorted(set(given.column_names) - {"name"})
        names = given["name"].cast(pa.string()).combine_chunks()
        columns = {name: given[name].cast(ENTITY_ATTRIBUTES[name]) for name in attributes}
        table = pa.table({"hash": hash_names(names), "name": names} | columns).sort_by("hash")
        files.append(_write(folder / f"given-{len(files)}.parquet", table))
        slot_bytes += np.diff(borders_of_hashes(table["hash"].to_numpy())) * table.nbytes // len(table)
    return files, attributes, slot_bytes


def _join_range(task: _JoinTask) -> _JoinedRange:
    """Write a file of each attribute for the entities in one range of hash slots."""
    entities = _rows_in_slots(task.folder, task.entities, task.slots, [])
    given = _rows_in_slots(task.spill_folder, task.spills, task.slots, task.attributes)
    counts = given["name"].value_counts()
    if repeated := counts.field("values").filter(pc.greater(counts.field("counts"), 1)):
        raise InputError(f"the table of entities has more than one row for {repeated[0].as_py()!r}")
    if not len(entities):
        return _JoinedRange({}, b"", 0)
    rows = pc.index_in(entities["name"], given["name"])
    columns = {name: given[name].take(rows).combine_chunks() for name in task.attributes}
    files = {
        name: _write(
            task.folder / f"{entity_table_name(name)}-{task.number:05}.parquet", pa.table({name: values})
        )
        for name, values in columns.items()
    }
    # One digest for each slot that has entities, because slots are the same however the work is divided.
    digests = [
        hashlib.sha256(b"".join(part for values in columns.values() for part in _content(values[start:stop])))
        for start, stop in pairwise(np.unique(borders_of_hashes(entities["hash"].to_numpy())))
    ]
    return _JoinedRange(files, b"".join(each.digest() for each in digests), len(rows) - rows.null_count)


def _rows_in_slots(
    folder: Location, files: list[StoredFile], slots: range, attributes: list[str]
) -> pa.Table:
    """Return the hash, name and `attributes` of the rows in a range of slots, from files sorted by hash."""

    def keep_slots(_: range, rows: pa.Table) -> pa.Table:
        slot = hash_slots(rows["hash"].to_numpy())
        return rows.filter((slot >= slots.start) & (slot < slots.stop))

    table = StoredTable(folder, files)
    lows, highs = map(hash_slots, table.value_ranges(column=0))
    groups = np.flatnonzero((highs >= slots.start) & (lows < slots.stop))
    parts = table.visit(groups, ["hash", "name", *attributes], keep_slots)
    return pa.concat_tables(parts or [table.schema.empty_table()])


def _write(location: Location, table: pa.Table) -> StoredFile:
    rows_per_group = max(1, len(table) * _BYTES_PER_ROW_GROUP // max(1, table.nbytes))
    return write_table(location, table, range(0, len(table), rows_per_group))


def _content(values: pa.Array) -> Iterator[bytes]:
    """Yield bytes that are the same for equal arrays. Arrow's buffers hold arbitrary bytes under nulls."""
    yield values.is_null().to_numpy(zero_copy_only=False).tobytes()
    values = values.drop_null()
    if pa.types.is_list(values.type):
        yield values.value_lengths().to_numpy().tobytes()
        yield from _content(values.flatten())
    elif not pa.types.is_string(values.type):
        yield values.to_numpy(zero_copy_only=False).tobytes()
    elif len(values):
        offsets, text = offsets_and_text(values)
        yield np.diff(offsets).tobytes() + text[offsets[0] :].tobytes()
