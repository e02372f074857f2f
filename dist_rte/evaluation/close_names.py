"""The names that a user may have meant, among many millions."""

import difflib
import heapq
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from dist_rte.data.names import offsets_and_text
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.tables import StoredTable
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.jit import kernel

_SUGGESTIONS = 3
_LEAST_RATIO = 0.6
# difflib takes microseconds for a name, so it sees only this many, and only so much of each.
_FINALISTS, _COMPARED_CHARACTERS = 500, 300
_GROUPS_AT_ONCE = 32
# Setting this bit puts an ASCII letter in lower case.
_LOWER = 0x20


def closest(names: Iterable[str], asked: str) -> list[str]:
    """Case and the spaces around a name count for nothing, and a part of a name counts as close."""

    def folded(name: str) -> str:
        return name.strip().casefold()[-_COMPARED_CHARACTERS:]

    matcher, rated = difflib.SequenceMatcher(None, "", part := folded(asked), autojunk=False), []
    for name in names:
        matcher.set_seq1(whole := folded(name))
        is_part = len(part) >= 3 and part in whole
        if is_part or (matcher.quick_ratio() >= _LEAST_RATIO and matcher.ratio() >= _LEAST_RATIO):
            rated.append((-matcher.ratio(), name))
    return [name for _, name in heapq.nsmallest(_SUGGESTIONS, rated)]


def close_entities(graph: PreparedGraph, asked: str) -> list[str]:
    """The finalists are the names that share the most pairs of letters with it."""
    table = StoredTable(graph.location / graph.manifest.folder, graph.manifest.tables["entities"])
    letters = np.frombuffer(f" {asked} ".encode(), np.uint8).astype(np.int32) | _LOWER
    pairs = np.unique(letters[:-1] << 8 | letters[1:])

    def rate(_: range, stored: pa.Table) -> pa.Table:
        names, last_in = stored["name"].combine_chunks(), np.full(1 << 16, len(stored), np.int32)
        last_in[pairs] = -1
        likeness = np.empty(len(names), np.float32)
        _rate(*offsets_and_text(names), last_in, len(letters) - 1, likeness)
        best = np.argpartition(likeness, max(0, len(names) - _FINALISTS))[-_FINALISTS:]
        return pa.table({"name": names.take(best), "likeness": likeness[best]})

    groups = np.arange(len(table.borders) - 1)
    shares = np.split(groups, groups[_GROUPS_AT_ONCE::_GROUPS_AT_ONCE])
    found = LocalExecutor().map(lambda share: pa.concat_tables(table.visit(share, ["name"], rate)), shares)
    finalists = pa.concat_tables(found).sort_by([("likeness", "descending")])[:_FINALISTS]
    return closest(finalists["name"].to_pylist(), asked)


@kernel
def _rate(
    offsets: np.ndarray, text: np.ndarray, last_in: np.ndarray, asked_pairs: int, likeness: np.ndarray
) -> None:
    """Dice's coefficient of the pairs of bytes, with a space at each end of a name.

    `last_in` has, for each pair that was asked for, the last name that held it, so that it counts once a
    name. For any other pair it is past all names.
    """
    for name in range(len(likeness)):
        start, stop = offsets[name], offsets[name + 1]
        shared, pair = 0, np.uint64(_LOWER)
        for place in range(start, stop + 1):
            letter = np.uint64(text[np.uint64(place)] | _LOWER if place < stop else _LOWER)
            pair = (pair << np.uint64(8) | letter) & np.uint64(0xFFFF)
            shared += last_in[pair] < name
            last_in[pair] = max(last_in[pair], name)
        likeness[name] = 2 * shared / (asked_pairs + stop - start + 1)
