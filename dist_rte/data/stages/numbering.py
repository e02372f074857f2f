"""Stage 2: for each range of hashes, number the distinct names in the order of (hash, name)."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.layout import MAX_ENTITIES
from dist_rte.data.names import names_from, offsets_and_text
from dist_rte.data.stages.encoding import encode, inverse_of
from dist_rte.data.stages.scan import Scanned, hash_slots
from dist_rte.data.stages.spill import SpillColumn, borders_of, read_spills, write_spill
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, write_table
from dist_rte.errors import InputError
from dist_rte.storage import Location

_BYTES_PER_NAME = 80
_BYTES_PER_TEXT_BYTE = 5
_NAMES_PER_ROW_GROUP = 2**14


@dataclass(frozen=True)
class Numbered:
    files: list[StoredFile]
    answers: list[Location]  # for each file, a spill by chunk of the rows at which it has that chunk's names
    digest: str


@dataclass(frozen=True)
class _Task:
    spills: list[Location]
    slots: range
    file: Location
    answers: Location


def number_entities(scanned: Scanned, workspace: Workspace) -> Numbered:
    names, text_bytes = scanned.slot_sizes
    spills = [chunk.names for chunk in scanned.chunks]
    ranges = workspace.divide(names * _BYTES_PER_NAME + text_bytes * _BYTES_PER_TEXT_BYTE)
    tasks = [
        _Task(spills, slots, workspace.folder / f"entities-{at:05}.parquet", workspace.spills / f"ids-{at}")
        for at, slots in enumerate(ranges)
        if names[slots].any()
    ]
    files, digest, entities = [], hashlib.sha256(), 0
    for file, slot_digests in workspace.map(_number_range, tasks):
        files.append(file)
        digest.update(slot_digests)
        entities += file.rows
        if entities > MAX_ENTITIES:
            raise InputError(f"the data has over {MAX_ENTITIES:,} entities")
    return Numbered(files, [task.answers for task in tasks], digest.hexdigest())


def _number_range(task: _Task) -> tuple[StoredFile, bytes]:
    spilled = read_spills(task.spills, task.slots, np.int32, np.uint8)
    asked = [names_from(lengths.values, text.values) for lengths, text in spilled]
    borders = borders_of([len(names) for names in asked])
    names, hashes, indexes = encode(pa.chunked_array(asked))
    del asked
    order = _order_of(hashes, names)
    write_spill(task.answers, SpillColumn(inverse_of(order).take(indexes), borders))
    names, hashes = names.take(order), hashes[order]
    table = pa.table({"hash": hashes, "name": names})
    file = write_table(task.file, table, range(0, len(table), _NAMES_PER_ROW_GROUP))
    return file, _slot_digests(hashes, names)


def _order_of(hashes: np.ndarray, names: pa.StringArray) -> np.ndarray:
    order = np.argsort(hashes)
    if np.diff(hashes[order]).all():
        return order
    keys = [("hash", "ascending"), ("name", "ascending")]
    return pc.sort_indices(pa.table({"hash": hashes, "name": names}), keys).to_numpy()


def _slot_digests(hashes: np.ndarray, names: pa.StringArray) -> bytes:
    """One digest for each slot that has names, because slots are the same however the work is divided."""
    offsets, text = offsets_and_text(names)
    lengths = np.diff(offsets)
    borders = [0, *(np.flatnonzero(np.diff(hash_slots(hashes))) + 1).tolist(), len(names)]
    return b"".join(
        hashlib.sha256(
            lengths[start:stop].tobytes() + text[offsets[start] : offsets[stop]].tobytes()
        ).digest()
        for start, stop in pairwise(borders)
    )
