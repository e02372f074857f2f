"""Stage 5, for data without splits: draw valid and test from the distinct triples.

What is drawn is an unordered pair of entities, and all the triples between the two share its fate.
Otherwise a triple could be tested while its mirror, by the same relation or an inverse one, is trained on.

A pair's draw is a seeded hash of its two names. It does not depend on the rest of the graph, so a triple
keeps its split when the graph grows. The pairs with the lowest draws are candidates. A candidate is held out
only if its entities and relations also occur in a triple that is no candidate, and so stay in train.

From a hierarchy, direct edges are drawn by the same hashes.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_rte.data.edges import NO_EDGES, Outline, edge_array
from dist_rte.data.layout import MAX_HELD_OUT
from dist_rte.data.lineage import Ancestor
from dist_rte.data.names import hash_names
from dist_rte.data.prepared import as_table
from dist_rte.data.stages.deduplicate import BucketRange, look_up_attributes
from dist_rte.data.stages.translate import ChunkTranslator
from dist_rte.data.stages.workspace import Workspace, sorted_distinct
from dist_rte.data.triple_keys import keys_from_hashes, pair_hashes
from dist_rte.errors import InputError
from dist_rte.hierarchy import Hierarchy

_SPLITS = ("test", "valid")  # by the lowest bit of a pair's draw
_SHARE_PER_SPLIT = 0.05
_MOST_PER_SPLIT = 20_000
_LEAST_TRIPLES = 10  # a smaller graph trains on all that it has
_ROWS_AT_ONCE = 2**15  # few enough for NumPy's temporaries to stay in cache
_CANDIDATE = np.dtype([("draw", np.uint64), ("key", np.uint64), ("triple", np.int32, 3)])


@dataclass(frozen=True)
class SplitDraw:
    """How to draw valid and test from data that has no splits.

    Two entities are never held out as a pair if `ancestor`, the run that training starts from, trained on a
    triple between them. `share` is that of each split. Without it, the share is 5% and has a cap.
    """

    seed: int = 0
    ancestor: Ancestor | None = None
    share: float | None = None

    @property
    def cap(self) -> int:
        """The most triples that each split gets."""
        return _MOST_PER_SPLIT if self.share is None else MAX_HELD_OUT


def draw_held_out(
    chunks: list[ChunkTranslator], ranges: list[BucketRange], draw: SplitDraw, workspace: Workspace
) -> dict[str, pa.Table]:
    """Draw valid and test from the distinct triples, and return each as a table of ids and attributes."""
    _check_size(draw.share or 0, sum(each.chunk.rows for each in chunks))
    tasks = [(chunk, replace(draw, ancestor=None)) for chunk in chunks]
    parts = [np.empty(0, _CANDIDATE)]
    for proposed in workspace.map(_propose, tasks):
        if sum(map(len, parts)) > 4 * draw.cap:
            parts = [_lowest(np.concatenate(parts), draw.cap)]
        parts.append(proposed)
    candidates = _lowest(np.concatenate(parts), draw.cap)
    candidates = candidates[_fit_within_the_cap(candidates["draw"], draw.cap)]
    if draw.ancestor:
        candidates = candidates[~draw.ancestor.trained_on(candidates["key"], is_drawn=True)]
    is_needed = _is_needed_in_train(candidates["triple"], ranges, workspace)
    held = candidates[~np.isin(candidates["draw"], candidates["draw"][is_needed])]
    table = as_table(held["triple"], look_up_attributes(held["triple"], ranges, workspace))
    return {split: table.filter(held["draw"] % 2 == bit) for bit, split in enumerate(_SPLITS)}


def draw_held_out_edges(
    whole: Hierarchy, name_hashes: np.ndarray, share: float, seed: int
) -> tuple[Hierarchy, dict[str, np.ndarray]]:
    """Return the hierarchy to train on, and the direct edges of `whole` that are drawn for valid and test.

    A child whose edge is drawn is put under the parents of the parent that it loses. Every edge of train is
    thus a pair of the whole closure, and such pairs cannot imply a direct edge other than themselves.
    """
    if not share:
        return whole, dict.fromkeys(_SPLITS, NO_EDGES)
    edges = edge_array(whole)
    _check_size(share, len(edges))
    children, parents = edges.T
    draws = pair_hashes(name_hashes[children], name_hashes[parents], seed)
    is_held = _are_candidates(draws, share)
    bypasses = _edges_to_grandparents(whole, edges[is_held])
    # A root has no parents to stand in for it, so an edge to one stays if either end would lose its place.
    rest = Outline.of(whole.entities, [edges[~is_held], bypasses])
    is_held &= (whole.depths[parents] > 0) | (rest.has_parent[children] & rest.has_child[parents])
    train = Hierarchy.from_edges(whole.entities, *np.concatenate([edges[~is_held], bypasses]).T)
    return train, {split: edges[is_held & (draws % 2 == bit)] for bit, split in enumerate(_SPLITS)}


def _edges_to_grandparents(whole: Hierarchy, edges: np.ndarray) -> np.ndarray:
    """Return an edge from the child of each of `edges` to each parent of its parent."""
    children, parents = edges.T
    counts = np.diff(whole.parent_starts)[parents]
    places = np.arange(counts.sum()) + np.repeat(whole.parent_starts[parents + 1] - counts.cumsum(), counts)
    return np.stack([np.repeat(children, counts), whole.parents[places]], axis=1)


def _check_size(share: float, rows: int) -> None:
    """Raise an InputError if a share of the rows is more than a held-out split may have."""
    if share * rows > MAX_HELD_OUT:
        raise InputError(
            f"holdout {share:g} of {rows:,} rows is more than the {MAX_HELD_OUT:,} that can be drawn for "
            "each of valid and test: give a smaller share"
        )


def _are_candidates(draws: np.ndarray, share: float) -> np.ndarray:
    """Return which of the uint64 `draws` are low enough for one of two splits of this share."""
    return draws < np.uint64(len(_SPLITS) * share * 2**64)


def _propose(task: tuple[ChunkTranslator, SplitDraw]) -> np.ndarray:
    """Return the triples of one chunk that may be held out: those with the lowest seeded pair hashes."""
    translator, draw = task
    indexes, hashes = translator.read_indexes(), hash_names(translator.read_entity_names())
    head_hashes, tail_hashes = hashes.take(indexes.heads), hashes.take(indexes.tails)
    draws = np.empty(len(head_hashes), np.uint64)
    for start in range(0, len(draws), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        draws[part] = pair_hashes(head_hashes[part], tail_hashes[part], draw.seed)
    rows = np.flatnonzero(_are_candidates(draws, draw.share or _SHARE_PER_SPLIT))
    rows = rows[_are_within_reach(draws[rows], sorted_distinct(draws[rows]), draw.cap)]
    chosen = indexes.take(rows)
    proposed = np.empty(len(rows), _CANDIDATE)
    proposed["draw"] = draws[rows]
    relation_hashes = hash_names(translator.read_relation_names())
    proposed["key"] = keys_from_hashes(
        head_hashes[rows], relation_hashes[chosen.relations], tail_hashes[rows]
    )
    proposed["triple"] = np.stack(translator.to_ids(chosen), axis=1)
    return _lowest(proposed, draw.cap)


def _lowest(candidates: np.ndarray, cap: int) -> np.ndarray:
    """Return the candidates sorted by draw, without repeats and those that no split has room for."""
    order = candidates["draw"].argsort()
    # Only triples that share a pair need the far slower sort by their ids too.
    has_tie = np.diff(candidates["draw"].take(order)) == 0
    tied = np.flatnonzero(np.append(has_tie, False) | np.insert(has_tie, 0, False))
    rivals = candidates.take(order[tied])
    order[tied] = order[tied][np.lexsort([*rivals["triple"].T, rivals["draw"]])]
    candidates = candidates.take(order)
    is_first = np.ones(len(candidates), bool)
    is_first[1:] = np.diff(candidates["triple"], axis=0).any(axis=1)
    candidates = candidates.compress(is_first)
    return candidates.compress(_are_within_reach(candidates["draw"], candidates["draw"], cap))


def _are_within_reach(draws: np.ndarray, ascending: np.ndarray, cap: int) -> np.ndarray:
    """Return which `draws` fit in their split's size limit, or are those of the first pair that does not.

    `ascending` has the draws of the distinct candidates, sorted.
    """
    return draws <= _first_draws_over_the_cap(ascending, cap)[draws % 2]


def _fit_within_the_cap(ascending: np.ndarray, cap: int) -> np.ndarray:
    """Return which of the candidates' sorted draws belong to a pair that fits whole in its split."""
    return ascending < _first_draws_over_the_cap(ascending, cap)[ascending % 2]


def _first_draws_over_the_cap(ascending: np.ndarray, cap: int) -> np.ndarray:
    """Return, for test and for valid, the first of the sorted draws that the split has no room for."""
    beyond = [ascending[ascending % 2 == bit][cap:] for bit in range(len(_SPLITS))]
    return np.array([draws[0] if len(draws) else 2**64 - 1 for draws in beyond], np.uint64)


def _is_needed_in_train(
    candidates: np.ndarray, ranges: list[BucketRange], workspace: Workspace
) -> np.ndarray:
    """Return whether each candidate triple must stay in train.

    It must if one of its entities or its relation occurs only in candidates, or if the graph is tiny.
    """
    is_covered, triples = np.zeros(candidates.shape, bool), 0
    for is_used, size in workspace.map(_find_other_uses, [(each, candidates) for each in ranges]):
        is_covered |= is_used
        triples += size
    return np.logical_or(~is_covered.all(axis=1), triples < _LEAST_TRIPLES)


def _find_other_uses(task: tuple[BucketRange, np.ndarray]) -> tuple[np.ndarray, int]:
    """Return which ids of the candidates, [n, 3], occur in a bucket range's other triples, and its size."""
    bucket_range, candidates = task
    keys, layout = bucket_range.read_keys(), bucket_range.layout
    heads, relations, tails = bucket_range.unpack(
        np.delete(keys, bucket_range.positions_of(candidates, keys))
    )
    has_entity, has_relation = np.zeros(layout.entities, bool), np.zeros(layout.relations, bool)
    has_entity[heads] = has_entity[tails] = has_relation[relations] = True
    heads, relations, tails = candidates.T
    return np.stack([has_entity[heads], has_relation[relations], has_entity[tails]], axis=1), len(keys)
