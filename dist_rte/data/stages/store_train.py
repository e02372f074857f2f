"""Stage 6: store each range of buckets as a file of train, and spill which entities each relation has."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.prepared import HeldOut, true_triples
from dist_rte.data.stages.deduplicate import BucketRange
from dist_rte.data.stages.relation_counts import spill_pairs
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, read_table, write_table
from dist_rte.storage import Location

_LEAST_ROWS_PER_GROUP = 2**12
_MOST_ROWS_PER_GROUP = 2**16


@dataclass(frozen=True)
class StoredTrain:
    files: list[StoredFile]
    bucket_sizes: np.ndarray
    relation_sizes: np.ndarray
    pair_spills: list[Location]
    pair_sizes: np.ndarray
    digest: str
    self_loops: int
    leaks: int  # true rows of the given valid and test that train has too
    mirrors: int  # those whose two entities train links in the other direction


@dataclass(frozen=True)
class _Task:
    source: BucketRange
    drawn: np.ndarray
    given: list[StoredFile]
    folder: Location
    file: Location
    pair_spill: Location


@dataclass(frozen=True)
class _Result:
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
    """The `drawn` triples leave train. `given` are the files of valid and test, if the data has its own."""
    folder = workspace.folder
    tasks = [
        _Task(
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


def _store_range(task: _Task) -> _Result:
    source = task.source
    keys = source.without(source.read_keys(), task.drawn)
    borders = [*np.searchsorted(keys, source.first_keys).tolist(), len(keys)]
    # One digest for each bucket that has triples, because buckets are the same however the work is divided.
    in_bucket = (keys - np.repeat(source.first_keys, np.diff(borders))).data
    digests = b"".join(
        hashlib.sha256(in_bucket[start:stop]).digest() for start, stop in pairwise(borders) if start < stop
    )
    del in_bucket
    columns, leaks, mirrors = source.unpack(keys), 0, 0
    for given in task.given:
        held_out = true_triples(HeldOut.of(read_table(task.folder, given)))
        leaks += _count_among(source.keys_of(held_out), keys)
        mirrors += _count_mirrors(held_out, columns, source.layout.entities)
    del keys
    file = write_table(task.file, pa.table(list(columns), NAME_COLUMNS), _row_group_borders(borders))
    relation_sizes = np.bincount(columns[1], minlength=source.layout.relations)
    pair_sizes = spill_pairs(task.pair_spill, columns, source.layout)
    self_loops = int(np.count_nonzero(columns[0] == columns[2]))
    return _Result(file, np.diff(borders), relation_sizes, pair_sizes, digests, self_loops, leaks, mirrors)


def _count_among(asked: np.ndarray, ascending: np.ndarray) -> int:
    if not len(ascending):
        return 0
    return int(np.count_nonzero(ascending.take(ascending.searchsorted(asked), mode="clip") == asked))


def _count_mirrors(held_out: np.ndarray, train: np.ndarray, entities: int) -> int:
    """Count the rows of `held_out`, [n, 3], whose tail is linked to their head in `train`, [3, m]."""
    heads, _, tails = held_out[held_out[:, 0] != held_out[:, 2]].T.astype(np.int64)
    is_tail = np.zeros(entities, bool)
    is_tail[tails] = True
    rows = np.flatnonzero(is_tail.take(train[0]))
    links = np.sort(train[0, rows].astype(np.int64) * entities + train[2, rows])
    return _count_among(tails * entities + heads, links)


def _row_group_borders(bucket_borders: list[int]) -> list[int]:
    """Small buckets share a row group, and a large one is cut evenly, so that a bucket is cheap to fetch."""
    borders = [0]
    for start, stop in pairwise(bucket_borders):
        if stop - start >= _LEAST_ROWS_PER_GROUP:
            groups = -(-(stop - start) // _MOST_ROWS_PER_GROUP)
            borders += [start + (stop - start) * group // groups for group in range(groups + 1)]
        elif stop - borders[-1] >= _LEAST_ROWS_PER_GROUP:
            borders.append(stop)
    return borders
