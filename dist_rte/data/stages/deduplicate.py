"""Stage 4: for each range of buckets, sort the train triples and drop repeats."""

from dataclasses import dataclass

import numpy as np

from dist_rte.data.layout import BucketLayout
from dist_rte.data.stages.spill import read_array, read_spills, sorted_distinct, write_arrays
from dist_rte.data.stages.translate import Translated
from dist_rte.data.stages.workspace import Workspace
from dist_rte.storage import Location

_BYTES_PER_TRIPLE = 96  # at the peak of this stage and of the later ones, which keep its ranges


@dataclass(frozen=True)
class BucketRange:
    """The distinct triples of consecutive buckets, as sorted keys that count on from the first bucket."""

    buckets: range
    layout: BucketLayout
    spill: Location

    @property
    def first_keys(self) -> np.ndarray:
        return np.arange(len(self.buckets), dtype=np.uint64) * self.layout.keys_per_bucket

    def read_keys(self) -> np.ndarray:
        return read_array(self.spill, np.uint64)

    def keys_of(self, triples: np.ndarray) -> np.ndarray:
        """Return the keys of those of the triples, [n, 3], that lie in these buckets."""
        buckets, keys = self.layout.pack(*np.array(triples.T, np.int32, order="C"))
        places = buckets.astype(np.int64) - self.buckets.start
        is_here = (places >= 0) & (places < len(self.buckets))
        return keys[is_here] + self.first_keys[places[is_here]]

    def without(self, keys: np.ndarray, triples: np.ndarray) -> np.ndarray:
        """Return the range's `keys` without those of `triples`, which must all be triples of the graph."""
        return np.delete(keys, keys.searchsorted(self.keys_of(triples)))

    def unpack(self, keys: np.ndarray) -> np.ndarray:
        return self.layout.unpack(self.buckets.start, keys)


@dataclass(frozen=True)
class _Task:
    spills: list[Location]
    target: BucketRange
    most_keys: int


def deduplicate(translated: Translated, layout: BucketLayout, workspace: Workspace) -> list[BucketRange]:
    """The ranges that hold any triple."""
    sizes = translated.bucket_sizes
    ranges = [
        BucketRange(buckets, layout, workspace.spills / f"distinct-{buckets.start}")
        for buckets in workspace.divide(sizes * _BYTES_PER_TRIPLE, longest=2**64 // layout.keys_per_bucket)
        if sizes[buckets].any()
    ]
    most_keys = workspace.task_bytes // _BYTES_PER_TRIPLE
    list(workspace.map(_sort_range, [_Task(translated.spills, target, most_keys) for target in ranges]))
    return ranges


def _sort_range(task: _Task) -> None:
    parts, unsorted = [], 0
    for (keys,) in read_spills(task.spills, task.target.buckets, np.uint64):
        parts.append(keys.values + np.repeat(task.target.first_keys, np.diff(keys.borders)))
        unsorted += len(keys.values)
        # Repeats can swell one bucket without limit, so they must not pile up.
        if unsorted > 2 * task.most_keys:
            parts, unsorted = [sorted_distinct(np.concatenate(parts))], 0
    write_arrays(task.target.spill, sorted_distinct(np.concatenate(parts)))
