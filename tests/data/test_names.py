import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.names import hash_names


def splitmix64(value):
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def documented_hash(name):
    text = name.encode()
    state = len(text)
    for start in range(0, len(text), 8):
        state = splitmix64(state ^ int.from_bytes(text[start : start + 8], "little"))
    return state


@given(st.lists(st.text(max_size=40)))
def test_names_have_the_documented_hash_in_any_slice_of_an_array(names):
    assert hash_names(pa.array(["before", *names])[1:]).tolist() == list(map(documented_hash, names))
