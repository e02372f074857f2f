"""How entities fall into partitions and triples into buckets, and the limits that follow."""

from dataclasses import dataclass

import numpy as np

MAX_ENTITIES = 2**31 - 1
# A partition holds at most 2**23 entities, so a triple's place in its bucket fits in 23 + 18 + 23 bits.
MAX_RELATIONS = 2**18 - 1


@dataclass(frozen=True)
class Layout:
    """Bucket `head partition * partitions + tail partition` holds triples in the order of their keys."""

    entities: int
    relations: int
    partition_size: int

    @classmethod
    def for_graph(cls, entities: int, relations: int, rows: int) -> "Layout":
        if entities > 64_000_000:
            partitions = 256
        elif entities > 32_000_000 or rows > 500_000_000:
            partitions = 128
        elif entities > 4_000_000 or rows > 50_000_000:
            partitions = 64
        else:
            partitions = 32
        return cls(entities, relations, partition_size=-(-entities // partitions))

    @property
    def partitions(self) -> int:
        """None is empty, so a graph of under a thousand entities may have fewer than 32."""
        return -(-self.entities // self.partition_size)

    @property
    def buckets(self) -> int:
        return self.partitions**2

    @property
    def keys_per_bucket(self) -> int:
        return self.partition_size**2 * self.relations

    def pack(self, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each triple's bucket (uint16), and its key in that bucket (uint64)."""
        head_partitions, head_offsets = _divide(heads, self.partition_size)
        tail_partitions, tail_offsets = _divide(tails, self.partition_size)
        keys = head_offsets.astype(np.uint64)
        keys *= self.relations
        keys += relations.view(np.uint32)
        keys *= self.partition_size
        keys += tail_offsets.view(np.uint32)
        return (head_partitions * self.partitions + tail_partitions).astype(np.uint16), keys

    def unpack(self, first_bucket: int, keys: np.ndarray) -> np.ndarray:
        """Heads, relations and tails, as int32 [3, n], of keys that count on from `first_bucket`."""
        columns = np.empty((3, len(keys)), np.int32)
        keys, columns[2] = _divide(keys, self.partition_size)
        keys, columns[1] = _divide(keys, self.relations)
        keys, columns[0] = _divide(keys, self.partition_size)
        head_partitions, tail_partitions = _divide(keys.astype(np.int32) + first_bucket, self.partitions)
        columns[0] += head_partitions * self.partition_size
        columns[2] += tail_partitions * self.partition_size
        return columns


def _divide(values: np.ndarray, divisor: int) -> tuple[np.ndarray, np.ndarray]:
    """As `np.divmod`, which is several times slower because only `//` is vectorised."""
    quotients = values // divisor
    return quotients, values - quotients * divisor
