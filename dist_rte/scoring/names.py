"""From users' names to a run's ids, with suggestions for a name that the run does not know."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import fuzz, process

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.tables import StoredTable
from dist_rte.errors import InputError
from dist_rte.executor import LocalExecutor

_SUGGESTIONS = 3
_LEAST_SIMILARITY = 60  # percent
_COMPARED_CHARACTERS = 300
_GROUPS_AT_ONCE = 32
# Rating a name takes far longer than searching it for a few fragments, so a large graph is searched first.
_MOST_NAMES_TO_RATE = 1 << 17
_FRAGMENT_LENGTHS, _SEARCHED_CHARACTERS, _SAMPLED_NAMES = (3, 5), 40, 4096
_COMMON_SHARE = 0.1


def find_relations(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """The id of each name, or -1 where it is unknown."""
    return pc.index_in(names, pa.array(graph.relation_names, pa.string())).fill_null(-1).to_numpy()


def entity_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """The id of each name. An unknown name is an error."""
    return _all_known(graph.entity_ids(names), names, "entity", partial(close_entities, graph))


def relation_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """The id of each name. An unknown name is an error."""
    ids = find_relations(graph, names)
    return _all_known(ids, names, "relation", lambda name: _closest(pa.array(graph.relation_names), name))


def triple_ids(graph: PreparedGraph, triples: pa.Table) -> np.ndarray:
    """[n, head relation tail] from the columns of those names."""
    ends = entity_ids(graph, pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, pa.string()))
    heads, tails = np.split(ends, 2)
    return np.stack([heads, relation_ids(graph, triples["relation"]), tails], 1).astype(np.int32)


def close_entities(graph: PreparedGraph, asked: str) -> list[str]:
    """The few entities whose names are most like `asked`, best first."""
    table = StoredTable(graph.location / graph.manifest.folder, graph.manifest.tables["entities"])
    share, pattern = _MOST_NAMES_TO_RATE / graph.entities, None
    if share < 1:
        # Ids follow the hashes of the names, so the first names are a random sample.
        sample = graph.entity_names(np.arange(min(_SAMPLED_NAMES, graph.entities)))
        pattern = _rare_fragments(asked, sample, share)

    def best_in(_: range, stored: pa.Table) -> list[str]:
        names = stored["name"]
        if pattern:
            names = names.filter(pc.match_substring_regex(names, pattern, ignore_case=True))
            gaps = np.abs(pc.binary_length(names).to_numpy() - len(asked.encode()))
            names = names.take(np.argsort(gaps, kind="stable")[: math.ceil(share * len(stored))])
        return _closest(names.combine_chunks(), asked)

    groups = np.arange(len(table.borders) - 1)
    tasks = np.split(groups, groups[_GROUPS_AT_ONCE::_GROUPS_AT_ONCE])
    found = LocalExecutor().map(lambda some: table.visit(some, ["name"], best_in), tasks)
    return _closest(
        pa.array([name for task in found for names in task for name in names], pa.string()), asked
    )


def _rare_fragments(asked: str, sample: pa.Array, share: float) -> str:
    """A regular expression for the rarest fragments of `asked`, which together match about `share` of names.

    A typo spoils only some fragments, so the name that was meant still holds one of the others.
    """
    text = asked.strip()[-_SEARCHED_CHARACTERS:] or asked
    fragments = {text[at : at + size] for size in _FRAGMENT_LENGTHS for at in range(len(text) - size + 1)}
    counts = {each: pc.match_substring(sample, each, ignore_case=True).true_count for each in fragments}
    rare, matched = [text], 0
    for fragment in sorted(fragments, key=lambda each: (counts[each], each)):
        # Until one matches, all so far may hold the typo, so only a very common fragment is refused.
        allowed = share if matched else max(share, _COMMON_SHARE)
        if matched + counts[fragment] > allowed * len(sample):
            break
        rare.append(fragment)
        matched += counts[fragment]
    return "|".join("".join(f"\\x{{{ord(letter):x}}}" for letter in each) for each in rare)


def _closest(names: pa.Array, asked: str) -> list[str]:
    """Case and the spaces around a name count for nothing, and a name that holds `asked` counts as close."""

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
