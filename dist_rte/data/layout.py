"""How entities are divided into partitions and triples into buckets, and the limits on a graph's size."""

from dataclasses import dataclass

import numpy as np

from dist_rte.kernels.jit import kernel

MAX_ENTITIES = 2**31 - 1
# A partition holds at most 2**23 entities, so a triple's place in its bucket fits in 23 + 18 + 23 bits.
MAX_RELATIONS = 2**18 - 1
# Every worker holds the direct edges of a hierarchy, at up to 32 bytes each in a tree.
MAX_DIRECT_EDGES = 50_000_000
# Reducing a hierarchy walks over its closure, which in a chain grows with the square of the entities.
MAX_PAIRS = 10_000_000_000
# Every worker holds valid and test. This many triples may be drawn for each.
MAX_HELD_OUT = 5_000_000
# Up to this many train triples are read once and kept in memory.
RESIDENT_TRIPLES = 8_000_000


@dataclass(frozen=True)
class BucketLayout:
    """The division of a graph into partitions, which are ranges of entity ids, and buckets of triples.

    A triple is in bucket `head partition * partitions + tail partition`. Within it, the triple is packed into
    one integer key, which sorts by head, relation and tail.
    """

    entities: int
    relations: int
    partition_size: int

    @classmethod
    def for_graph(cls, entities: int, relations: int, rows: int) -> "BucketLayout":
        """Return the layout for a graph with these numbers of entities, relations and train rows."""
        if entities > 64_000_000:
            partitions = 256
        elif entities > 32_000_000 or rows > 500_000_000:
            partitions = 128
        elif entities > 4_000_000 or rows > 50_000_000:
            partitions = 64
        elif rows > RESIDENT_TRIPLES:
            partitions = 32
        else:
            # A triple's own two partitions are always among its negatives, and if they are small and make
            # up much of them, quality suffers. Small buckets cost nothing when they are read from memory.
            partitions = min(256, max(32, entities // 32))
        return cls(entities, relations, partition_size=-(-entities // partitions))

    @property
    def partitions(self) -> int:
        """The number of partitions. None is empty, so a small graph may have fewer than 32."""
        return -(-self.entities // self.partition_size)

    @property
    def buckets(self) -> int:
        return self.partitions**2

    @property
    def keys_per_bucket(self) -> int:
        """The number of different triples that one bucket could hold."""
        return self.partition_size**2 * self.relations

    def pack(self, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each triple's bucket (uint16), and the key that identifies it in that bucket (uint64)."""
        buckets, keys = np.empty(len(heads), np.uint16), np.empty(len(heads), np.uint64)
        _pack(*self._radices, heads, relations, tails, buckets, keys)
        return buckets, keys

    def unpack(self, first_bucket: int, keys: np.ndarray) -> np.ndarray:
        """Return the heads, relations and tails of packed triples, as int32 [3, n].

        A key is a triple's key in its bucket, plus `keys_per_bucket` for each bucket after `first_bucket`.
        """
        columns = np.empty((3, len(keys)), np.int32)
        keys = keys.view()
        keys.flags.writeable = False  # so that one compiled kernel serves every caller
        _unpack(*self._radices, np.uint64(first_bucket), keys, columns)
        return columns

    @property
    def _radices(self) -> tuple[np.uint64, np.uint64, np.uint64]:
        return np.uint64(self.partitions), np.uint64(self.partition_size), np.uint64(self.relations)


@kernel
def _pack(
    partitions: np.uint64,
    size: np.uint64,
    relation_count: np.uint64,
    heads: np.ndarray,
    relations: np.ndarray,
    tails: np.ndarray,
    buckets: np.ndarray,
    keys: np.ndarray,
) -> None:
    for row in range(len(keys)):
        head, tail = np.uint64(heads[row]), np.uint64(tails[row])
        buckets[row] = head // size * partitions + tail // size
        keys[row] = (head % size * relation_count + np.uint64(relations[row])) * size + tail % size


@kernel
def _unpack(
    partitions: np.uint64,
    size: np.uint64,
    relation_count: np.uint64,
    first_bucket: np.uint64,
    keys: np.ndarray,
    columns: np.ndarray,
) -> None:
    for row in range(len(keys)):
        rest, tail_offset = keys[row] // size, keys[row] % size
        rest, relation = rest // relation_count, rest % relation_count
        bucket, head_offset = first_bucket + rest // size, rest % size
        columns[0, row] = bucket // partitions * size + head_offset
        columns[1, row] = relation
        columns[2, row] = bucket % partitions * size + tail_offset
