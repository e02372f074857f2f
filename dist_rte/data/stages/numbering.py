"""Stage 2: give each distinct entity name an id, in the order of (hash, name), and store the names.

`count_name_variants` later looks among the stored names for one thing that is spelt in two ways.
"""

import hashlib
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.layout import MAX_ENTITIES
from dist_rte.data.manifest import StoredFile
from dist_rte.data.names import hash_names, names_from, offsets_and_text
from dist_rte.data.stages.encoding import encode, inverse_of
from dist_rte.data.stages.scan import ScannedInput
from dist_rte.data.stages.workspace import (
    SpillColumn,
    Workspace,
    borders_of,
    borders_of_hashes,
    hash_slots,
    read_spills,
    write_spill,
)
from dist_rte.data.tables import read_table, write_table
from dist_rte.errors import InputError
from dist_rte.storage import Location

_BYTES_PER_NAME = 80
_BYTES_PER_TEXT_BYTE = 5
_BYTES_PER_FOLDED_NAME = 32
_NAMES_PER_ROW_GROUP = 2**14


@dataclass(frozen=True)
class NumberedEntities:
    """The stored files of entity names, in which a row's number is its id, and how chunks find those ids."""

    files: list[StoredFile]
    id_spills: list[Location]  # for each file, a spill by chunk of the rows that have that chunk's names
    digest: str  # of the names, in order


@dataclass(frozen=True)
class _NumberingTask:
    spills: list[Location]
    slots: range
    file: Location
    id_spill: Location


def number_entities(scanned: ScannedInput, workspace: Workspace) -> NumberedEntities:
    """Number and store the distinct entity names of all chunks, a range of hashes in each task."""
    names, text_bytes = scanned.slot_sizes
    spills = [chunk.names for chunk in scanned.chunks]
    ranges = workspace.divide(names * _BYTES_PER_NAME + text_bytes * _BYTES_PER_TEXT_BYTE)
    tasks = [
        _NumberingTask(
            spills, slots, workspace.folder / f"entities-{at:05}.parquet", workspace.spills / f"ids-{at}"
        )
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
    return NumberedEntities(files, [task.id_spill for task in tasks], digest.hexdigest())


def _number_range(task: _NumberingTask) -> tuple[StoredFile, bytes]:
    """Store the names in one range of hash slots, and return the file and the slots' digests."""
    spilled = read_spills(task.spills, task.slots, np.int32, np.uint8)
    asked = [names_from(lengths.values, text.values) for lengths, text in spilled]
    borders = borders_of([len(names) for names in asked])
    names, hashes, indexes = encode(pa.chunked_array(asked))
    del asked
    order = _order_of(hashes, names)
    write_spill(task.id_spill, SpillColumn(inverse_of(order).take(indexes), borders))
    names, hashes = names.take(order), hashes[order]
    table = pa.table({"hash": hashes, "name": names})
    file = write_table(task.file, table, range(0, len(table), _NAMES_PER_ROW_GROUP))
    return file, _slot_digests(hashes, names)


def _order_of(hashes: np.ndarray, names: pa.StringArray) -> np.ndarray:
    """Return the positions of the names when they are sorted by hash, and then by name."""
    order = np.argsort(hashes)
    if np.diff(hashes[order]).all():
        return order
    keys = [("hash", "ascending"), ("name", "ascending")]
    return pc.sort_indices(pa.table({"hash": hashes, "name": names}), keys).to_numpy()


def _slot_digests(hashes: np.ndarray, names: pa.StringArray) -> bytes:
    """Return a SHA-256 of each hash slot's names. Slots are the same however the work is divided."""
    offsets, text = offsets_and_text(names)
    lengths = np.diff(offsets)
    borders = [0, *(np.flatnonzero(np.diff(hash_slots(hashes))) + 1).tolist(), len(names)]
    return b"".join(
        hashlib.sha256(
            lengths[start:stop].tobytes() + text[offsets[start] : offsets[stop]].tobytes()
        ).digest()
        for start, stop in pairwise(borders)
    )


class NameVariants(NamedTuple):
    """The number of names that repeat another but for case, outer spaces or Unicode form, and an example."""

    names: int  # a group of n spellings counts n - 1
    example: str | None


def count_name_variants(
    entities: list[StoredFile], relation_names: list[str], workspace: Workspace
) -> NameVariants:
    """Count the entity or relation names that differ only by case, outer spaces or Unicode form.

    Such names stay separate. `entities` are the files of the entity names, in the workspace's folder.
    """
    spills = [workspace.spills / f"folded-{at}" for at in range(len(entities))]
    tasks = [(workspace.folder, file, spill) for file, spill in zip(entities, spills, strict=True)]
    sizes = np.sum(list(workspace.map(_spill_folded, tasks)), axis=0)
    ranges = workspace.divide(sizes * _BYTES_PER_FOLDED_NAME)
    found = list(workspace.map(_count_in_range, [(spills, slots) for slots in ranges]))
    relations = pa.array(relation_names, pa.string())
    relation_count, relation_hash = _count_repeats(_folded_hashes(relations))
    total = relation_count + sum(count for count, _ in found)
    if not total:
        return NameVariants(0, None)
    example_hash = next((repeated for count, repeated in found if count), relation_hash)
    spellings = _spellings(relations, example_hash)
    for file in entities if total > relation_count else ():
        spellings += _spellings(_read_names(workspace.folder, file), example_hash)
    # Escapes show the difference between two forms of one letter, which look the same.
    return NameVariants(total, " and ".join(ascii(name[:80]) for name in sorted(set(spellings))[:2]))


def _folded_hashes(names: pa.StringArray) -> np.ndarray:
    """Return a hash of each name that ignores case, outer spaces and Unicode form."""
    if pc.all(pc.string_is_ascii(names)).as_py():  # several times faster
        return hash_names(pc.ascii_lower(pc.ascii_trim_whitespace(names)))
    return hash_names(pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(names, "NFKD"))))


def _read_names(folder: Location, file: StoredFile) -> pa.StringArray:
    return read_table(folder, file)["name"].combine_chunks()


def _spellings(names: pa.StringArray, folded_hash: int) -> list[str]:
    return names.filter(_folded_hashes(names) == np.uint64(folded_hash)).to_pylist()


def _spill_folded(task: tuple[Location, StoredFile, Location]) -> np.ndarray:
    folder, file, spill = task
    hashes = np.sort(_folded_hashes(_read_names(folder, file)))
    borders = borders_of_hashes(hashes)
    write_spill(spill, SpillColumn(hashes, borders))
    return np.diff(borders)


def _count_in_range(task: tuple[list[Location], range]) -> tuple[int, int]:
    return _count_repeats(np.concatenate([hashes.values for (hashes,) in read_spills(*task, np.uint64)]))


def _count_repeats(hashes: np.ndarray) -> tuple[int, int]:
    """Return how many hashes repeat an earlier one, and the lowest that does (0 if none)."""
    hashes.sort()
    repeats = hashes[1:][hashes[1:] == hashes[:-1]]
    return len(repeats), int(repeats[0]) if len(repeats) else 0
