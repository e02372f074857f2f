"""Arrays of names as raw bytes, and their hash. Stored ids depend on that hash, so it never changes."""

import numpy as np
import pyarrow as pa

from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.jit import kernel


def hash_names(names: pa.StringArray) -> np.ndarray:
    """Return the uint64 hash of each name. Entities get their ids in the order of these hashes."""
    hashes = np.empty(len(names), np.uint64)
    _hash_each(*offsets_and_text(names), hashes)
    return hashes


def offsets_and_text(names: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return read-only views in which name `i` is the bytes `text[offsets[i]:offsets[i + 1]]`."""
    _, offset_buffer, text_buffer = names.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[names.offset : names.offset + len(names) + 1]
    text = np.frombuffer(text_buffer, np.uint8)[: offsets[-1]]
    # numba would compile once more for each mix of writable and read-only arguments.
    offsets.flags.writeable = text.flags.writeable = False
    return offsets, text


def names_from(lengths: np.ndarray, text: np.ndarray) -> pa.StringArray:
    """Return an Arrow array of names, given each one's length in bytes and all their UTF-8 bytes joined."""
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(text))


@kernel
def _hash_each(offsets: np.ndarray, text: np.ndarray, hashes: np.ndarray) -> None:
    """Write the hash of each name, `text[offsets[i]:offsets[i + 1]]`, to `hashes`.

    It starts as the name's length. Each little-endian word of 8 bytes, the last padded with zeros, is then
    mixed in by xor and splitmix64.
    """
    for index in range(len(hashes)):
        start, stop = offsets[index], offsets[index + 1]
        state = np.uint64(stop - start)
        for first in range(start, stop, 8):
            for byte in range(min(8, stop - first)):
                state ^= np.uint64(text[np.uint64(first + byte)]) << np.uint64(8 * byte)
            state = scramble(state)
        hashes[index] = state
