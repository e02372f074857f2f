"""Dictionary encoding: replace each name by its index among the distinct names.

This is most of the work of `prepare`. Arrow's own encoder waits on cache misses, and this one prefetches.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dist_rte.data.names import hash_names, offsets_and_text
from dist_rte.kernels.jit import inlined, kernel
from dist_rte.kernels.simd.memory import address, as_floats, prefetch

_LOOK_AHEAD = 16
_EMPTY = 0


class EncodedNames(NamedTuple):
    """A sequence of names, as the distinct names and an index into those for each position."""

    names: pa.StringArray  # distinct, in the order in which they first occur
    hashes: np.ndarray  # of those names
    indexes: np.ndarray  # of each given name among them


class _Dictionary(NamedTuple):
    """A hash table of names, with linear probing. A cell holds 1 + the index of a name, or 0 if empty."""

    cells: np.ndarray
    hashes: np.ndarray
    offsets: np.ndarray
    text: np.ndarray


def encode(names: pa.ChunkedArray) -> EncodedNames:
    """Return the distinct names with their hashes, and each given name's index among them."""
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
    return EncodedNames(pa.StringArray.from_buffers(count, *buffers), dictionary.hashes[:count], indexes)


def inverse_of(order: np.ndarray) -> np.ndarray:
    """Return the inverse of a permutation: the position in `order` of each of its values."""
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
    """Write each name's index to `indexes`, adding new names to `known`, which has `count` so far.

    Return how many it has afterwards. Name `i` is `text[offsets[i]:offsets[i + 1]]`.
    """
    last = len(hashes) - 1
    for row in range(len(hashes)):
        # Each of a look-up's three loads depends on the one before, so each is requested a stage earlier.
        _prefetch_item(known.cells, _home(known, hashes[min(row + 3 * _LOOK_AHEAD, last)]))
        _prefetch_item(known.offsets, _first_guess(known, hashes[min(row + 2 * _LOOK_AHEAD, last)]))
        _prefetch_item(known.text, known.offsets[_first_guess(known, hashes[min(row + _LOOK_AHEAD, last)])])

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
def _prefetch_item(array: np.ndarray, index: int | np.integer) -> None:
    prefetch(as_floats(address(array) + index))


@inlined
def _home(known: _Dictionary, name_hash: np.uint64) -> np.int64:
    """Return the cell of the hash table at which the search for a name begins.

    It comes from the low half of the hash, because the names of one task share their highest bits.
    """
    return np.int64(name_hash & np.uint64(0xFFFFFFFF)) * len(known.cells) >> 32


@inlined
def _first_guess(known: _Dictionary, name_hash: np.uint64) -> int:
    """Return the index of the name in the first cell that is searched for this hash, or 0 if it is empty."""
    return max(known.cells[_home(known, name_hash)] - 1, 0)


@inlined
def _holds(known: _Dictionary, index: int, name: np.ndarray) -> bool:
    """Return whether the dictionary's name at `index` has the bytes `name`."""
    start = known.offsets[index]
    if known.offsets[index + 1] - start != len(name):
        return False
    differences = 0
    for byte in range(len(name)):
        differences |= known.text[np.uint64(start + byte)] ^ name[byte]
    return differences == 0
