"""From users' names to a run's ids, with suggestions for a name that the run does not know."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import fuzz, process

from dist_rte.data.names import offsets_and_text
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.tables import StoredTable
from dist_rte.errors import InputError
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.jit import kernel

_SUGGESTIONS = 3
_LEAST_SIMILARITY = 60  # percent
_COMPARED_CHARACTERS = 300
_GROUPS_AT_ONCE = 32
# RapidFuzz takes far longer to rate a name than a kernel takes to scan it, so a larger graph is scanned for
# a shortlist of about this many names first.
_MOST_NAMES_TO_RATE = 1 << 16
_SCANNED_BYTES = 64  # of the end of the asked name: one for each bit of a mask
_SPACE = ord(" ")


def find_relations(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """Return the id of each relation name, or -1 where the graph has no such relation."""
    return pc.index_in(names, pa.array(graph.relation_names, pa.string())).fill_null(-1).to_numpy()


def entity_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """Return the id of each entity name. Raise InputError, with suggestions, for an unknown one."""
    return _all_known(graph.entity_ids(names), names, "entity", partial(close_entities, graph))


def relation_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """Return the id of each relation name. Raise InputError, with suggestions, for an unknown one."""
    ids = find_relations(graph, names)
    return _all_known(ids, names, "relation", lambda name: _closest(pa.array(graph.relation_names), name))


def triple_ids(graph: PreparedGraph, triples: pa.Table) -> np.ndarray:
    """Return int32 ids [n, 3] for the columns head, relation and tail. An unknown name is an InputError."""
    ends = entity_ids(graph, pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, pa.string()))
    heads, tails = np.split(ends, 2)
    return np.stack([heads, relation_ids(graph, triples["relation"]), tails], 1).astype(np.int32)


def close_entities(graph: PreparedGraph, asked: str) -> list[str]:
    """Return the names of up to three entities that are spelt most like `asked`, best first."""
    table = StoredTable(graph.location / graph.manifest.folder, graph.manifest.tables["entities"])
    share = _MOST_NAMES_TO_RATE / graph.entities

    def best_in(_: range, stored: pa.Table) -> list[str]:
        names = stored["name"].combine_chunks()
        return _closest(
            _shortlist(names, asked, math.ceil(share * len(names))) if share < 1 else names, asked
        )

    groups = np.arange(len(table.borders) - 1)
    tasks = np.split(groups, groups[_GROUPS_AT_ONCE::_GROUPS_AT_ONCE])
    found = LocalExecutor().map(lambda some: table.visit(some, ["name"], best_in), tasks)
    return _closest(
        pa.array([name for task in found for names in task for name in names], pa.string()), asked
    )


def _shortlist(names: pa.StringArray, asked: str, size: int) -> pa.Array:
    """Return the `size` names that hold most of the pairs of neighbouring bytes of `asked`, in either case.

    A typo spoils only two pairs, so the name that was meant keeps the others. Among names that hold equally
    many, those nearest in length to `asked` are taken.
    """
    positions = np.zeros(256, np.uint64)
    for spelling in (asked.lower(), asked.upper()):
        for position, byte in enumerate(f" {spelling.strip()} ".encode()[-_SCANNED_BYTES:]):
            positions[byte] |= np.uint64(1 << position)
    offsets, text = offsets_and_text(names)
    shared = np.empty(len(names), np.uint64)
    _find_shared_pairs(offsets, text, positions, shared)
    gaps = np.abs(np.diff(offsets) - len(asked.encode())).clip(max=255)
    costs = gaps - (np.bitwise_count(shared).astype(np.int32) << 8)
    cutoff = np.sort(costs)[size - 1]  # NumPy sorts faster than it partitions where most values are equal
    best, tied = np.flatnonzero(costs < cutoff), np.flatnonzero(costs == cutoff)
    return names.take(np.concatenate([best, tied])[:size])


@kernel
def _find_shared_pairs(offsets: np.ndarray, text: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Set bit p of `out[i]` if name i holds the pair of bytes that ends at position p of an asked name.

    Name i is `text[offsets[i]:offsets[i + 1]]`, with a space imagined at each end. Bit p of `positions[b]`
    says that the asked name has the byte b at position p. This is the shift-and method of string matching.
    """
    one = np.uint64(1)
    for name in range(len(out)):
        found, previous = np.uint64(0), positions[_SPACE]
        for index in range(np.uint64(offsets[name]), np.uint64(offsets[name + 1])):
            current = positions[text[index]]
            found |= (previous << one) & current
            previous = current
        out[name] = found | (previous << one) & positions[_SPACE]


def _closest(names: pa.Array, asked: str) -> list[str]:
    """Return up to three of `names` that are spelt most like `asked`, best first.

    Case and the spaces around a name are ignored, and a name that contains `asked` always counts as close.
    """

    def folded(text: pa.Array) -> pa.Array:
        return pc.utf8_lower(pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(text), -_COMPARED_CHARACTERS))

    part, choices = folded(pa.array([asked]))[0].as_py(), folded(names)
    rate = partial(process.extract, part, scorer=fuzz.ratio, limit=_SUGGESTIONS)
    similarity = {at: score for _, score, at in rate(choices.to_pylist(), score_cutoff=_LEAST_SIMILARITY)}
    if len(part) >= 3:
        holders = pc.indices_nonzero(pc.match_substring(choices, part))
        similarity |= {holders[at].as_py(): score for _, score, at in rate(choices.take(holders).to_pylist())}
    rated = sorted((-score, names[at].as_py()) for at, score in similarity.items())
    return [name for _, name in rated[:_SUGGESTIONS]]


def _all_known(
    ids: np.ndarray, names: pa.Array, kind: str, close_to: Callable[[str], list[str]]
) -> np.ndarray:
    """Return the `ids` of `names` as int64, or raise InputError if any is -1, which means unknown.

    `kind` is "entity" or "relation", and `close_to` suggests names that may have been meant.
    """
    if (ids >= 0).all():
        return ids.astype(np.int64)
    unknown = pc.unique(names.filter(ids < 0))
    name = unknown[0].as_py()
    message = f"the run knows no {kind} named {name!r}"
    if len(unknown) > 1:
        message += f", nor at least {len(unknown) - 1:,} more of those given"
    if name and (close := close_to(name)):
        message += f" (did you mean {' or '.join(map(repr, close))}?)"
    raise InputError(message)
