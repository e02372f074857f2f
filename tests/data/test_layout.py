import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.layout import MAX_ENTITIES, MAX_RELATIONS, BucketLayout


@pytest.mark.parametrize(
    ("entities", "rows", "partitions"),
    [
        (1, 1, 1),
        (31, 100, 31),
        (700, 10_000, 32),
        (2_048, 30_000, 64),
        (1_000_000, 8_000_000, 256),
        (1_000_000, 8_000_001, 32),
        (4_000_000, 50_000_000, 32),
        (4_000_001, 1, 64),
        (100_000, 50_000_001, 64),
        (32_000_001, 1, 128),
        (100_000, 500_000_001, 128),
        (64_000_001, 1, 256),
    ],
)
def test_the_number_of_partitions_follows_the_size_of_the_graph(entities, rows, partitions):
    assert BucketLayout.for_graph(entities, 1, rows).partitions == partitions


def test_partitions_cover_the_entities_and_none_is_empty():
    for entities in range(1, 3000):
        layout = BucketLayout.for_graph(entities, 1, 1)
        assert (entities - 1) // layout.partition_size == layout.partitions - 1
        assert layout.partitions >= 32 or entities < 1000


@given(st.sampled_from([1, 33, 10**6, MAX_ENTITIES]), st.sampled_from([1, 50, MAX_RELATIONS]), st.data())
def test_a_packed_triple_unpacks_to_itself_up_to_the_limits(entities, relations, data):
    layout = BucketLayout.for_graph(entities, relations, 1)
    triple = [data.draw(st.just(n - 1) | st.integers(0, n - 1)) for n in (entities, relations, entities)]
    buckets, keys = layout.pack(*np.array(triple, np.int32)[:, None])
    size = layout.partition_size
    assert buckets[0] == triple[0] // size * layout.partitions + triple[2] // size
    assert keys[0] < layout.keys_per_bucket < 2**64
    assert layout.unpack(int(buckets[0]), keys)[:, 0].tolist() == triple
