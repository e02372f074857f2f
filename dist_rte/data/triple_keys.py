"""Hashes of triples that depend on names and not on ids, so that they compare between graphs.

A triple's key is a uint64. Its high 44 bits hash the unordered pair of its entities, and its low 20 bits
hash its relation and direction. Prepared graphs store keys, so this definition never changes.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import cast, get_args

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.names import hash_names
from dist_rte.data.prepared import HeldOutTable, PreparedGraph
from dist_rte.data.structure import train_pieces, train_spans
from dist_rte.kernels.hashing import scramble

_RELATION_BITS = np.uint64(20)


def _scramble_each(values: np.ndarray) -> np.ndarray:
    return np.asarray(scramble(cast(np.uint64, values)))  # its arithmetic works on arrays too


def pair_hashes(heads: np.ndarray, tails: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return a hash of each pair of uint64 values, which is the same if heads and tails are swapped."""
    salt = _scramble_each(np.array([seed % 2**64], np.uint64))
    return _scramble_each(_scramble_each(np.minimum(heads, tails) ^ salt) + np.maximum(heads, tails))


def keys_from_hashes(heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return each triple's key, a uint64 that identifies it in any graph, from the hashes of its names."""
    relation_and_direction = _scramble_each(relations + (heads > tails))
    pairs = pair_hashes(heads, tails) >> _RELATION_BITS
    return pairs << _RELATION_BITS | relation_and_direction >> (np.uint64(64) - _RELATION_BITS)


def keys_of(graph: PreparedGraph, triples: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of the names of each triple, which is given in the ids of `graph`, [n, 3]."""
    heads, relations, tails = triples.T
    relation_hashes = hash_names(pa.array(graph.relation_names, pa.string()))
    entity_hashes = graph.entity_hashes
    return keys_from_hashes(entity_hashes[heads], relation_hashes[relations], entity_hashes[tails])


def train_keys(graph: PreparedGraph, share: int = 0, shares: int = 1) -> Iterator[np.ndarray]:
    """Yield the uint64 name hashes of the train triples, about a million at a time.

    To divide the work, each of `shares` callers gives its own number as `share`.
    """
    return (keys_of(graph, triples) for triples in train_pieces(graph, share, shares))


def are_among(keys: np.ndarray, pieces: Iterable[np.ndarray], *, by_pair: bool = False) -> np.ndarray:
    """Return whether each key occurs in any of `pieces`, which are read one at a time.

    With `by_pair`, any triple between the same two entities counts, whatever its relation or direction.
    """
    ignored_bits = _RELATION_BITS if by_pair else np.uint64(0)
    distinct, places = np.unique(keys >> ignored_bits, return_inverse=True)
    is_found = np.zeros(len(distinct), bool)
    for piece in pieces if len(distinct) else ():
        ascending = np.sort(piece >> ignored_bits)  # so that the search below stays in cache
        nearest = distinct.searchsorted(ascending).clip(max=len(distinct) - 1)
        is_found[nearest[distinct[nearest] == ascending]] = True
    return is_found[places]


def digest_of_keys(pieces: Iterable[np.ndarray]) -> int:
    """Return a 64-bit digest of all the uint64 values in `pieces`, which does not depend on their order."""
    return sum(int(_scramble_each(piece).sum()) for piece in pieces) % 2**64


def digest_of_triples(graph: PreparedGraph) -> int:
    """Return a 64-bit digest of the names of all the graph's true triples, whichever split each is in."""
    return digest_of_keys(chain(train_keys(graph), [keys_of(graph, graph.true_outside_train())]))


def digest_of_attributes(graph: PreparedGraph) -> dict[str, int]:
    """Return a digest of each train attribute's values in a graph whose valid and test were drawn.

    It covers all the graph's triples, and does not depend on the split that each is in.
    """
    digests = dict.fromkeys(graph.train_attributes, 0)
    if not digests:
        return digests
    held_out = [graph.held_out_records(split) for split in get_args(HeldOutTable)]
    for records in filter(len, chain(map(graph.read_train_records, train_spans(graph)), held_out)):
        keys = keys_of(graph, np.stack([records[column] for column in NAME_COLUMNS], axis=1))
        for name in digests:
            bits = _scramble_each(records[name].view(np.uint32).astype(np.uint64))
            digests[name] = (digests[name] + digest_of_keys([keys ^ bits])) % 2**64
    return digests
