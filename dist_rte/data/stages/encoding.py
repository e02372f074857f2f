"""Dictionary encoding of names. It is most of the work of `prepare`, and Arrow's waits on cache misses."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dist_rte.data.names import hash_names, offsets_and_text
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.simd.memory import address, as_floats, prefetch

_LOOK_AHEAD = 16
_EMPTY = 0


class Encoded(NamedTuple):
    names: pa.StringArray  # distinct, in the order in which they first occur
    hashes: np.ndarray  # of those names
    indexes: np.ndarray  # of each given name among them


class _Dictionary(NamedTuple):
    """A hash table with linear probing. A cell holds 1 + the index of a name."""

    cells: np.ndarray
    hashes: np.ndarray
    offsets: np.ndarray
    text: np.ndarray


def encode(names: pa.ChunkedArray) -> Encoded:
    # There is room for every name to be new, but pages that are never touched take no memory.
    dictionary = _Dictionary(
        cells=np.zeros(len(names) * 3 // 2 + 1, np.int32),
        hashes=np.empty(len(names), np.uint64),
        offsets=np.zeros(len(names) + 1, np.int32),
        text=np.empty(names.nbytes, np.uint8),
    )
    indexes, first, count = np.empty(len(names), np.int32), 0, 0
    for batch in filter(len, names.chunks):
        count = _insert(dictionary, count, *offsets_and_text(batch), hash_names(batch), indexes[first:])
        first += len(batch)
    buffers = pa.py_buffer(dictionary.offsets), pa.py_buffer(dictionary.text)
    return Encoded(pa.StringArray.from_buffers(count, *buffers), dictionary.hashes[:count], indexes)


def inverse_of(order: np.ndarray) -> np.ndarray:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


@kernel
def _insert(
    known: _Dictionary,
    count: int,
    offsets: np.ndarray,
    text: np.ndarray,
    hashes: np.ndarray,
    indexes: np.ndarray,
) -> int:
    """Find or add each name of a batch, and return how many are known afterwards."""
    last = len(hashes) - 1
    for row in range(len(hashes)):
        # Each of a look-up's three loads depends on the one before, so each is requested a stage earlier.
        _request(known.cells, _home(known, hashes[min(row + 3 * _LOOK_AHEAD, last)]))
        _request(known.offsets, _first_guess(known, hashes[min(row + 2 * _LOOK_AHEAD, last)]))
        _request(known.text, known.offsets[_first_guess(known, hashes[min(row + _LOOK_AHEAD, last)])])

        name = text[offsets[row] : offsets[row + 1]]
        cell = int(_home(known, hashes[row]))
        while known.cells[cell] != _EMPTY and not _holds(known, known.cells[cell] - 1, name):
            cell = cell + 1 if cell + 1 < len(known.cells) else 0
        if known.cells[cell] == _EMPTY:
            end = known.offsets[count]
            for byte in range(len(name)):
                known.text[np.uint64(end + byte)] = name[byte]
            known.hashes[count] = hashes[row]
            count += 1
            known.offsets[count], known.cells[cell] = end + len(name), count
        indexes[row] = known.cells[cell] - 1
    return count


@inlined
def _request(array: np.ndarray, index: int | np.integer) -> None:
    prefetch(as_floats(address(array) + index))


@inlined
def _home(known: _Dictionary, name_hash: np.uint64) -> np.int64:
    """From the low half of the hash, because the names of one task share their highest bits."""
    return np.int64(name_hash & np.uint64(0xFFFFFFFF)) * len(known.cells) >> 32


@inlined
def _first_guess(known: _Dictionary, name_hash: np.uint64) -> int:
    return max(known.cells[_home(known, name_hash)] - 1, 0)


@inlined
def _holds(known: _Dictionary, index: int, name: np.ndarray) -> bool:
    start = known.offsets[index]
    if known.offsets[index + 1] - start != len(name):
        return False
    differences = 0
    for byte in range(len(name)):
        differences |= known.text[np.uint64(start + byte)] ^ name[byte]
    return differences == 0
