"""Stage 4: for each range of buckets, sort the train triples and merge the rows that repeat a triple."""

from dataclasses import dataclass

import numpy as np

from dist_rte.data.attributes import TRIPLE_ATTRIBUTES
from dist_rte.data.layout import BucketLayout
from dist_rte.data.stages.translate import TranslatedSplits
from dist_rte.data.stages.workspace import Workspace, read_array, read_spills, sorted_distinct, write_arrays
from dist_rte.storage import Location

# Memory at the peak of this stage and of the later ones, which use the same ranges.
_BYTES_PER_TRIPLE = 96
_BYTES_PER_ATTRIBUTE = 64


@dataclass(frozen=True)
class BucketRange:
    """The distinct triples of consecutive buckets, in scratch files.

    Each triple is packed into one uint64, its key. The keys of a bucket follow on from those of the bucket
    before, so the range's keys are one sorted array. Each attribute is an array in the same order.
    """

    buckets: range
    layout: BucketLayout
    attributes: tuple[str, ...]
    folder: Location

    @property
    def first_keys(self) -> np.ndarray:
        """The lowest possible key of each bucket in the range."""
        return np.arange(len(self.buckets), dtype=np.uint64) * self.layout.keys_per_bucket

    def write(self, keys: np.ndarray, attributes: list[np.ndarray]) -> None:
        """Write the range's sorted keys, and the values of each of its attributes in their stored type."""
        write_arrays(self.folder / "keys", keys)
        for name, values in zip(self.attributes, attributes, strict=True):
            write_arrays(self.folder / f"attribute-{name}", values.astype(TRIPLE_ATTRIBUTES[name].dtype))

    def read_keys(self) -> np.ndarray:
        """Return the keys of the range's triples, in ascending order."""
        return read_array(self.folder / "keys", np.uint64)

    def read_attribute(self, name: str) -> np.ndarray:
        """Return an attribute of the range's triples, in the order of their keys."""
        return read_array(self.folder / f"attribute-{name}", TRIPLE_ATTRIBUTES[name].dtype)

    def keys_of(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys of those `triples`, ids [n, 3], that lie in these buckets, and a mask of them."""
        buckets, keys = self.layout.pack(*np.array(triples.T, np.int32, order="C"))
        places = buckets.astype(np.int64) - self.buckets.start
        is_here = (places >= 0) & (places < len(self.buckets))
        return keys[is_here] + self.first_keys[places[is_here]], is_here

    def positions_of(self, triples: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return where the range's `keys` have those of the graph's `triples` that lie in these buckets."""
        return keys.searchsorted(self.keys_of(triples)[0])

    def unpack(self, keys: np.ndarray) -> np.ndarray:
        """Return the heads, relations and tails of some of the range's keys, as int32 [3, n]."""
        return self.layout.unpack(self.buckets.start, keys)


@dataclass(frozen=True)
class _SortingTask:
    spills: list[Location]
    target: BucketRange
    most_rows: int  # that fit in a task's memory


def deduplicate(
    translated: TranslatedSplits, layout: BucketLayout, workspace: Workspace
) -> list[BucketRange]:
    """Write the distinct train triples, and return the ranges of buckets that hold any."""
    sizes, attributes = translated.bucket_sizes, translated.train_attributes
    row_bytes = _BYTES_PER_TRIPLE + len(attributes) * _BYTES_PER_ATTRIBUTE
    ranges = [
        BucketRange(buckets, layout, attributes, workspace.spills / f"distinct-{buckets.start}")
        for buckets in workspace.divide(sizes * row_bytes, longest=2**64 // layout.keys_per_bucket)
        if sizes[buckets].any()
    ]
    tasks = [
        _SortingTask(translated.train_spills, each, workspace.task_bytes // row_bytes) for each in ranges
    ]
    list(workspace.map(_sort_range, tasks))
    return ranges


def look_up_attributes(
    triples: np.ndarray, ranges: list[BucketRange], workspace: Workspace
) -> dict[str, np.ndarray]:
    """Return each attribute's value, after repeats were merged, for some triples of `ranges`, ids [n, 3]."""
    found = {name: TRIPLE_ATTRIBUTES[name].defaults(len(triples)) for name in ranges[0].attributes}
    for is_here, attributes in workspace.map(
        _look_up_in_range, [(each, triples) for each in ranges if found]
    ):
        for name, values in attributes.items():
            found[name][is_here] = values
    return found


def _look_up_in_range(task: tuple[BucketRange, np.ndarray]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    source, triples = task
    keys, is_here = source.keys_of(triples)
    positions = source.read_keys().searchsorted(keys)
    return is_here, {name: source.read_attribute(name)[positions] for name in source.attributes}


def _sort_range(task: _SortingTask) -> None:
    target = task.target
    dtypes = [TRIPLE_ATTRIBUTES[name].dtype for name in target.attributes]
    parts, unsorted = [], 0
    for keys, *attributes in read_spills(task.spills, target.buckets, np.uint64, *dtypes):
        in_range = keys.values + np.repeat(target.first_keys, np.diff(keys.borders))
        parts.append((in_range, [column.values for column in attributes]))
        unsorted += len(in_range)
        # Repeats can swell one bucket without limit, so they must not pile up.
        if unsorted > 2 * task.most_rows:
            parts, unsorted = [_merge_repeats(parts, target.attributes)], 0
    target.write(*_merge_repeats(parts, target.attributes))


def _merge_repeats(
    parts: list[tuple[np.ndarray, list[np.ndarray]]], attributes: tuple[str, ...]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Join pairs of keys and attribute columns into one pair, in which the keys are sorted and distinct.

    The attributes come back in float64, so that a sum is rounded only once, however the work was divided.
    """
    keys = np.concatenate([keys for keys, _ in parts])
    if not attributes:
        return sorted_distinct(keys), []  # sorting in place is several times faster than `argsort`
    order = np.argsort(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    merged = []
    for at, name in enumerate(attributes):
        merge = TRIPLE_ATTRIBUTES[name].merge_repeats
        assert merge is not None
        values = np.concatenate([columns[at] for _, columns in parts], dtype=np.float64)
        merged.append(merge.reduceat(values[order], firsts))
    return keys[firsts], merged
