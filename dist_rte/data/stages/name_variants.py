"""Count the names that differ from another only by case, outer spaces or Unicode form.

Such names stay separate entities or relations, but they are often one thing spelt in two ways.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.names import hash_names
from dist_rte.data.stages.spill import SpillColumn, borders_of_hashes, read_spills, write_spill
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, read_table
from dist_rte.storage import Location

_BYTES_PER_NAME = 32


class NameVariants(NamedTuple):
    names: int  # a group of n spellings counts n - 1
    example: str | None


def count_name_variants(
    entities: list[StoredFile], relation_names: list[str], workspace: Workspace
) -> NameVariants:
    """`entities` are the files of the entity names, in the workspace's folder."""
    spills = [workspace.spills / f"folded-{at}" for at in range(len(entities))]
    tasks = [(workspace.folder, file, spill) for file, spill in zip(entities, spills, strict=True)]
    sizes = np.sum(list(workspace.map(_spill_folded, tasks)), axis=0)
    ranges = workspace.divide(sizes * _BYTES_PER_NAME)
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
