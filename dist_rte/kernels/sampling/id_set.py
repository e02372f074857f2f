"""The set of entities that a plan touches, and the renumbering of a plan to the rows of a worker's tables."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from dist_rte.kernels.jit import inlined, kernel
from dist_rte.plan import Plan


class IdSet(NamedTuple):
    """A set of entity ids as a bitmap with rank counts,
    which stays in cache where a look-up table would not.
    """

    words: np.ndarray  # the bitmap: bit b of word w is set if 64·w + b is a member
    before: np.ndarray  # how many members come before each word, and last how many there are

    @classmethod
    def of(cls, plan: Plan, entities: int) -> "IdSet":
        """Return the set of all heads, tails and negatives in a plan, whose ids are below `entities`."""
        words = np.zeros(entities // 64 + 1, np.uint64)
        for ids in _id_columns(plan):
            _insert(words, ids)
        return cls(words, np.concatenate([[0], np.cumsum(np.bitwise_count(words), dtype=np.int64)]))

    def members(self) -> np.ndarray:
        """Return the ids in the set, in ascending order."""
        members = np.empty(self.before[-1], np.int32)
        _list_members(self, members)
        return members

    def translate(self, plan: Plan, places: np.ndarray) -> None:
        """Rewrite the plan in place, replacing the n-th smallest member by `places[n]` wherever it occurs."""
        for ids in _id_columns(plan):
            _translate(self, ids, places)


def _id_columns(plan: Plan) -> list[np.ndarray]:
    return [plan.triples["head"], plan.triples["tail"], plan.negatives]


@intrinsic
def _count_bits(typing: Any, word: Any) -> Any:
    """Return the number of set bits in an integer."""
    return word(word), lambda context, builder, call, values: builder.ctpop(values[0])


@inlined
def _bit(entity: int) -> np.uint64:
    return np.uint64(1) << np.uint64(entity & 63)


@kernel
def _insert(words: np.ndarray, ids: np.ndarray) -> None:
    for index in range(len(ids)):
        words[ids[index] >> 6] |= _bit(ids[index])


@kernel
def _list_members(ids: IdSet, members: np.ndarray) -> None:
    for index in range(len(ids.words)):
        word = ids.words[index]
        for place in range(ids.before[index], ids.before[index + 1]):
            below_lowest = ~word & (word - np.uint64(1))
            members[place] = 64 * index + np.int64(_count_bits(below_lowest))
            word &= word - np.uint64(1)


@inlined
def rank_of(members: IdSet, entity: int) -> int:
    """Return how many members of the set are smaller than this entity."""
    earlier = members.words[entity >> 6] & (_bit(entity) - np.uint64(1))
    return int(members.before[entity >> 6] + np.int64(_count_bits(earlier)))


@kernel
def _translate(members: IdSet, ids: np.ndarray, places: np.ndarray) -> None:
    for index in range(len(ids)):
        ids[index] = places[rank_of(members, ids[index])]
