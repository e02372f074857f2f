"""Hashes, and counter-based random numbers: each is a pure function of a seed and a counter,
so there is no generator state to save.
"""

import numpy as np

from dist_rte.kernels.jit import inlined


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """Return the SplitMix64 hash of a 64-bit value, which is a bijection.

    Stored data depends on it, so it must never change.
    """
    value = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def random_below(bound: int, seed: np.uint64, counter: int) -> np.int64:
    """Return random number `counter` of the stream `seed`:
    an integer in [0, bound), for a bound up to 2³².
    """
    bits = scramble(seed + np.uint64(counter)) >> np.uint64(32)
    return np.int64((bits * np.uint64(bound)) >> np.uint64(32))


def triple_hashes(triples: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each row of an array [n, 3] of (head, relation, tail) ids."""
    heads, relations, tails = triples.T.astype(np.uint64)
    return np.asarray(scramble(scramble(heads << np.uint64(32) | tails) + relations))
