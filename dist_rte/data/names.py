"""The hash that orders entity names. Stored graphs depend on it, so it never changes."""

import numpy as np
import pyarrow as pa

from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.jit import kernel


def hash_names(names: pa.StringArray) -> np.ndarray:
    hashes = np.empty(len(names), np.uint64)
    _hash_each(*offsets_and_text(names), hashes)
    return hashes


def offsets_and_text(names: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """Name `i` is the bytes `text[offsets[i]:offsets[i + 1]]`. Nothing is copied."""
    _, offset_buffer, text_buffer = names.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[names.offset : names.offset + len(names) + 1]
    text = np.frombuffer(text_buffer, np.uint8)[: offsets[-1]]
    # numba would compile once more for each mix of writable and read-only arguments.
    offsets.flags.writeable = text.flags.writeable = False
    return offsets, text


def names_from(lengths: np.ndarray, text: np.ndarray) -> pa.StringArray:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(text))


@kernel
def _hash_each(offsets: np.ndarray, text: np.ndarray, hashes: np.ndarray) -> None:
    """Start from the length, and scramble in each little-endian word of 8 bytes, the last padded with 0."""
    for index in range(len(hashes)):
        start, stop = offsets[index], offsets[index + 1]
        state = np.uint64(stop - start)
        for first in range(start, stop, 8):
            for byte in range(min(8, stop - first)):
                state ^= np.uint64(text[np.uint64(first + byte)]) << np.uint64(8 * byte)
            state = scramble(state)
        hashes[index] = state
