import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.names import hash_names
from dist_rte.data.stages.encoding import encode
from tests.data.graphs import names


@given(st.lists(st.lists(names | st.text("ab", min_size=1, max_size=3))))
def test_encoding_agrees_with_arrow(batches):
    column = pa.chunked_array(batches, pa.string())
    expected = column.combine_chunks().dictionary_encode()
    encoded = encode(column)
    assert encoded.names == expected.dictionary
    assert encoded.indexes.tolist() == expected.indices.to_pylist()
    assert encoded.hashes.tolist() == hash_names(encoded.names).tolist()
