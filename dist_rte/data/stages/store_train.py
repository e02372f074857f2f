"""Stages 6 and 7: store the train split, and count each relation's distinct heads and tails.

For that count, an entity and the side of a relation on which it occurs make one number, a pair: `(entity * 2
+ side) * relations + relation`.
"""

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import BucketLayout
from dist_rte.data.manifest import StoredFile
from dist_rte.data.prepared import HeldOut, true_triples
from dist_rte.data.stages.deduplicate import BucketRange
from dist_rte.data.stages.translate import TripleColumns
from dist_rte.data.stages.workspace import SpillColumn, Workspace, read_spills, sorted_distinct, write_spill
from dist_rte.data.tables import read_table, write_table
from dist_rte.storage import Location
from dist_rte.triples import Side

_ENTITY_SLOTS = 4096
_BYTES_PER_PAIR = 40
_LEAST_ROWS_PER_GROUP = 2**12
_MOST_ROWS_PER_GROUP = 2**16


@dataclass(frozen=True)
class StoredTrain:
    """The files of the train split, and the counts that were taken while they were written."""

    files: list[StoredFile]
    bucket_sizes: np.ndarray
    relation_sizes: np.ndarray
    pair_spills: list[Location]  # of the pairs of an entity and a relation's side, by range of entities
    pair_sizes: np.ndarray  # the pairs in each such range
    digest: str  # of the triples and their attributes
    self_loops: int
    leaks: int  # true rows of the given valid and test that train has too
    mirrors: int  # those whose two entities train links in the other direction


@dataclass(frozen=True)
class _StoringTask:
    source: BucketRange
    drawn: np.ndarray
    given: list[StoredFile]
    folder: Location
    file: Location
    pair_spill: Location


@dataclass(frozen=True)
class _StoredRange:
    file: StoredFile
    bucket_sizes: np.ndarray
    relation_sizes: np.ndarray
    pair_sizes: np.ndarray
    bucket_digests: bytes
    self_loops: int
    leaks: int
    mirrors: int


def store_train(
    ranges: list[BucketRange], drawn: np.ndarray, given: list[StoredFile], workspace: Workspace
) -> StoredTrain:
    """Write each range of buckets as a file of train, and return the files with their counts.

    The `drawn` triples, ids [n, 3], are left out. `given` are the files of valid and test if the data has its
    own, and are only compared with train.
    """
    folder = workspace.folder
    tasks = [
        _StoringTask(
            source, drawn, given, folder, folder / f"train-{at:05}.parquet", workspace.spills / f"pairs-{at}"
        )
        for at, source in enumerate(ranges)
    ]
    layout = ranges[0].layout
    files, digest = [], hashlib.sha256()
    bucket_sizes, relation_sizes = np.zeros(layout.buckets, np.int64), np.zeros(layout.relations, np.int64)
    pair_sizes, self_loops, leaks, mirrors = np.zeros((), np.int64), 0, 0, 0
    for source, result in zip(ranges, workspace.map(_store_range, tasks), strict=True):
        files.append(result.file)
        digest.update(result.bucket_digests)
        bucket_sizes[source.buckets] = result.bucket_sizes
        relation_sizes += result.relation_sizes
        pair_sizes = pair_sizes + result.pair_sizes
        self_loops += result.self_loops
        leaks += result.leaks
        mirrors += result.mirrors
    pair_spills = [task.pair_spill for task in tasks]
    return StoredTrain(
        files,
        bucket_sizes,
        relation_sizes,
        pair_spills,
        pair_sizes,
        digest.hexdigest(),
        self_loops,
        leaks,
        mirrors,
    )


def _store_range(task: _StoringTask) -> _StoredRange:
    """Write one range of buckets, without the drawn triples, as a file of train, and return its counts."""
    source, keys = task.source, task.source.read_keys()
    drawn = source.positions_of(task.drawn, keys)
    keys = np.delete(keys, drawn)
    attributes = {name: np.delete(source.read_attribute(name), drawn) for name in source.attributes}
    borders = [*np.searchsorted(keys, source.first_keys).tolist(), len(keys)]
    digests = _bucket_digests(
        [keys - np.repeat(source.first_keys, np.diff(borders)), *attributes.values()], borders
    )
    triples, leaks, mirrors = TripleColumns(*source.unpack(keys)), 0, 0
    for given in task.given:
        held_out = true_triples(HeldOut.of(read_table(task.folder, given)))
        leaks += _count_among(source.keys_of(held_out)[0], keys)
        mirrors += _count_mirrors(TripleColumns(*held_out.T), triples, source.layout.entities)
    del keys
    table = pa.table(dict(zip(NAME_COLUMNS, triples, strict=True)) | attributes)
    return _StoredRange(
        file=write_table(task.file, table, _row_group_borders(borders)),
        bucket_sizes=np.diff(borders),
        relation_sizes=np.bincount(triples.relations, minlength=source.layout.relations),
        pair_sizes=_spill_pairs(task.pair_spill, triples, source.layout),
        bucket_digests=digests,
        self_loops=int(np.count_nonzero(triples.heads == triples.tails)),
        leaks=leaks,
        mirrors=mirrors,
    )


def _bucket_digests(columns: list[np.ndarray], borders: list[int]) -> bytes:
    """Return a SHA-256 of each column in each bucket with rows. Tasks vary, but buckets never do."""
    return b"".join(
        hashlib.sha256(column[start:stop].data).digest()
        for start, stop in pairwise(borders)
        if start < stop
        for column in columns
    )


def _count_among(asked: np.ndarray, ascending: np.ndarray) -> int:
    """Return how many of the `asked` values occur in a sorted array."""
    if not len(ascending):
        return 0
    return int(np.count_nonzero(ascending.take(ascending.searchsorted(asked), mode="clip") == asked))


def _count_mirrors(held_out: TripleColumns, train: TripleColumns, entities: int) -> int:
    """Return how many held-out triples, self-loops aside, have their tail linked to their head in `train`."""
    asked = held_out.take(np.flatnonzero(held_out.heads != held_out.tails))
    is_tail = np.zeros(entities, bool)
    is_tail[asked.tails] = True
    links = train.take(np.flatnonzero(is_tail.take(train.heads)))
    ascending = np.sort(links.heads.astype(np.int64) * entities + links.tails)
    return _count_among(asked.tails.astype(np.int64) * entities + asked.heads, ascending)


def _row_group_borders(bucket_borders: list[int]) -> list[int]:
    """Return the rows at which Parquet row groups begin, given those at which buckets do.

    Small buckets share a row group, and a large one is cut evenly, so that any bucket is cheap to fetch.
    """
    borders = [0]
    for start, stop in pairwise(bucket_borders):
        if stop - start >= _LEAST_ROWS_PER_GROUP:
            groups = -(-(stop - start) // _MOST_ROWS_PER_GROUP)
            borders += [start + (stop - start) * group // groups for group in range(groups + 1)]
        elif stop - borders[-1] >= _LEAST_ROWS_PER_GROUP:
            borders.append(stop)
    return borders


def _spill_pairs(location: Location, triples: TripleColumns, layout: BucketLayout) -> np.ndarray:
    """Write the triples' distinct pairs of an entity and a relation's side to a scratch file.

    They are grouped by range of entity ids. Return the number of pairs in each range.
    """
    sides = len(Side) * layout.relations
    pairs = np.stack([triples.heads, triples.tails], dtype=np.int64)
    pairs *= sides
    pairs += triples.relations
    pairs[Side.TAIL] += layout.relations
    pairs = sorted_distinct(pairs.ravel())
    borders = np.searchsorted(pairs, np.arange(_ENTITY_SLOTS + 1) * layout.entities // _ENTITY_SLOTS * sides)
    write_spill(location, SpillColumn(pairs, borders))
    return np.diff(borders)


def count_heads_and_tails(
    spills: list[Location], sizes: np.ndarray, layout: BucketLayout, workspace: Workspace
) -> tuple[np.ndarray, int]:
    """Return each relation's distinct heads and tails, int64 [sides, relations], and train's entity count.

    `spills` and `sizes` are the `pair_spills` and `pair_sizes` that storing train gave.
    """
    sides = len(Side) * layout.relations
    tasks = [(spills, slots, sides) for slots in workspace.divide(sizes * _BYTES_PER_PAIR)]
    ends, entities = np.zeros(sides, np.int64), 0
    for range_ends, range_entities in workspace.map(_count_range, tasks):
        ends += range_ends
        entities += range_entities
    return ends.reshape(len(Side), -1), entities


def _count_range(task: tuple[list[Location], range, int]) -> tuple[np.ndarray, int]:
    spills, slots, sides = task
    pairs = np.concatenate([column.values for (column,) in read_spills(spills, slots, np.int64)])
    pairs = sorted_distinct(pairs)
    entities = pairs // sides
    ends = pairs - entities * sides  # several times faster than `%`
    distinct_entities = int(np.count_nonzero(entities[1:] != entities[:-1])) + bool(len(pairs))
    return np.bincount(ends, minlength=sides), distinct_entities
