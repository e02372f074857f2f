"""Random numbers as a pure function of a counter, so that no generator has state to save."""

import numpy as np

from dist_rte.kernels.jit import inlined


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """The SplitMix64 output function, a bijection. Stored data depends on it, so it never changes."""
    value = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def random_below(bound: int, seed: np.uint64, counter: int) -> np.int64:
    bits = scramble(seed + np.uint64(counter)) >> np.uint64(32)
    return np.int64((bits * np.uint64(bound)) >> np.uint64(32))


def triple_hashes(triples: np.ndarray) -> np.ndarray:
    """Of each row of [n, head relation tail]."""
    heads, relations, tails = triples.T.astype(np.uint64)
    return np.asarray(scramble(scramble(heads << np.uint64(32) | tails) + relations))
