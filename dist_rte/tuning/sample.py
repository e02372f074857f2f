"""A small graph that looks like a huge one from the inside.

Triples drawn at random would share almost no entities. So regions are grown around a few, until the triples
among their entities are several times too many. Then the entities that have kept the least of their
neighbourhoods are peeled off. Each step of growth is one pass over train, with six bytes for each entity.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from dist_rte.data.prepare import prepare
from dist_rte.data.prepared import PreparedGraph, has_labels
from dist_rte.data.structure import rank_among_equals, train_pieces
from dist_rte.data.triple_keys import pair_hashes
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.storage import Location

_MOST_KEPT_TRIPLES = 32_000_000  # up to here, train is read once for all passes
_OVERGROWTH = 4
_TRIPLES_PER_SEED = 128
_NEIGHBOURS_PER_STEP = 4
_PEELED_AT_ONCE = 0.1
_EXAMPLES_PER_RELATION = 4
_VALID_SHARE, _MOST_VALID = 0.05, 5000


@contextmanager
def sampled(graph: PreparedGraph, triples: int, seed: int) -> Iterator[PreparedGraph]:
    """`prepare_sample`, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as folder:
        yield prepare_sample(graph, Location.of(folder), triples, seed)


def prepare_sample(graph: PreparedGraph, out: Location, triples: int, seed: int) -> PreparedGraph:
    """About so many of the train triples, under their own names, and with no test split.

    Some are held out for validation. If the graph's own validation split has labels, so does the sample's.
    """
    chosen, random = sample_triples(graph, triples, seed), np.random.default_rng(seed)
    is_held = _held_out(chosen, random)
    false = _corrupted(chosen, is_held, random) if has_labels(graph.held_out("valid")) else chosen[:0]
    named = graph.by_name(np.concatenate([chosen[~is_held], chosen[is_held], false]))
    train, valid = named[: np.sum(~is_held)], named[np.sum(~is_held) :]
    if len(false):
        valid = valid.append_column("label", [np.repeat([1, 0], [is_held.sum(), len(false)])])
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as folder:
        pq.write_table(train, Path(folder, "train.parquet"))
        pq.write_table(valid, Path(folder, "valid.parquet"))
        return prepare(Location.of(folder), out, LocalExecutor())


def sample_triples(graph: PreparedGraph, triples: int, seed: int) -> np.ndarray:
    """[about `triples`, head relation tail], in the graph's ids. Every relation of train is among them."""
    if graph.triples <= triples:
        return np.concatenate(list(train_pieces(graph)))
    random, read_train = np.random.default_rng(seed), _reader(graph)
    degrees, examples = _survey(graph, read_train(), triples, random)
    is_member = np.full(graph.entities, graph.triples <= _OVERGROWTH * triples)
    is_member[examples[:, ::2]] = True
    for step in count():
        # Ever more seeds, since the regions may be closed, or as thin as a path.
        seed_chance = 2**step * triples / _TRIPLES_PER_SEED / graph.triples
        within, is_member = _grow(
            read_train(), is_member, degrees, seed_chance, 2 * _OVERGROWTH * triples, random
        )
        if len(within) >= min(_OVERGROWTH * triples, graph.triples):
            break
    others = within[~_are_among(within, examples)]
    # Nearly no hub could keep all its triples, so a few times the usual number count as all.
    wanted = np.minimum(degrees, 4 * graph.triples // np.count_nonzero(degrees), out=degrees)
    room = max(0, triples - len(examples))
    return np.concatenate([examples, _peeled(others, wanted, graph.relation_counts.triples, room, random)])


def _reader(graph: PreparedGraph) -> Callable[[], Iterable[np.ndarray]]:
    """Each call of it gives one pass over train."""
    if graph.triples > _MOST_KEPT_TRIPLES:
        return partial(train_pieces, graph)
    kept = list(train_pieces(graph))
    return lambda: kept


def _are_among(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """np.isin would sort both, though one of them is short."""
    sought, ascending = triple_hashes(triples), np.sort(triple_hashes(others))
    if not len(ascending):
        return np.zeros(len(sought), bool)
    return ascending.take(ascending.searchsorted(sought), mode="clip") == sought


def _survey(
    graph: PreparedGraph, train: Iterable[np.ndarray], triples: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each entity's degree, and a few triples of each relation."""
    each = np.clip(triples // (20 * graph.relations), 1, _EXAMPLES_PER_RELATION)
    chances = 32 / np.maximum(1, graph.relation_counts.triples)  # all miss once in 10¹³ times
    degrees, drawn = np.zeros(graph.entities, np.int32), []
    for piece in train:
        for column in (0, 2):
            np.add.at(degrees, piece[:, column], np.int32(1))
        drawn.append(piece[random.random(len(piece)) < chances[piece[:, 1]]])
    found = np.concatenate(drawn)
    found = found[np.lexsort([random.random(len(found)), found[:, 1]])]
    return degrees, found[rank_among_equals(found[:, 1]) < each]


def _grow(
    train: Iterable[np.ndarray],
    is_member: np.ndarray,
    degrees: np.ndarray,
    seed_chance: float,
    most: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The triples among the members, thinned to at most `most`, and the members after one more step."""
    grown, within, share = is_member.copy(), [np.empty((0, 3), np.int32)], 1.0
    for piece in train:
        seeds = random.integers(len(piece), size=random.poisson(seed_chance * len(piece)))
        grown[piece[seeds, ::2]] = True
        has_head, has_tail = is_member.take(piece[:, 0]), is_member.take(piece[:, 2])
        leaving = np.flatnonzero(has_head != has_tail)
        inside = np.where(has_head[leaving], piece[leaving, 0], piece[leaving, 2])
        is_followed = random.random(len(leaving)) * degrees[inside] < _NEIGHBOURS_PER_STEP
        grown[piece[leaving[is_followed], ::2]] = True
        found = piece[has_head & has_tail]
        within.append(found[random.random(len(found)) < share])
        while sum(map(len, within)) > most:
            within, share = [each[random.random(len(each)) < 0.75] for each in within], 0.75 * share
    return np.concatenate(within), grown


def _peeled(
    triples: np.ndarray,
    wanted: np.ndarray,
    relation_sizes: np.ndarray,
    most: int,
    random: np.random.Generator,
) -> np.ndarray:
    """`wanted` is the degree at which each entity counts as whole.

    A triple is worth more as its relation grows scarce, or one dense region would outlast all others.
    """
    entities, ends = np.unique(triples[:, ::2], return_inverse=True)
    wanted, rows, relations = wanted[entities], np.arange(len(triples)), triples[:, 1]
    heads, tails = ends.T.copy()
    while len(rows) > most:
        degrees = np.bincount(heads, minlength=len(entities)) + np.bincount(tails, minlength=len(entities))
        worth = (relation_sizes / np.bincount(relations, minlength=len(relation_sizes)).clip(1))[relations]
        kept = np.bincount(heads, worth, len(entities)) + np.bincount(tails, worth, len(entities))
        left = random.permutation(np.flatnonzero(degrees))
        poorest = left[_least((kept / wanted)[left], max(1, int(_PEELED_AT_ONCE * len(left))))]
        surplus = np.searchsorted(np.cumsum(degrees[poorest]), len(rows) - most)
        stays = np.ones(len(entities), bool)
        stays[poorest[: max(1, surplus)]] = False
        is_kept = stays[heads] & stays[tails]
        if is_kept.sum() < 0.9 * most:  # a hub, which holds the sample together
            return triples[np.sort(random.choice(rows, most, replace=False))]
        rows, heads, relations, tails = (column[is_kept] for column in (rows, heads, relations, tails))
    return triples[rows]


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The first `count` places that a stable sort would give, without sorting the rest."""
    bound = np.partition(values, count - 1)[count - 1]
    below, level = np.flatnonzero(values < bound), np.flatnonzero(values == bound)
    return np.concatenate([below[np.argsort(values[below], kind="stable")], level])[:count]


def _held_out(triples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return which triples to validate on: whole pairs of entities, as in any drawn split.

    Their entities and relations all stay in train.
    """
    heads, _, tails = triples.T.astype(np.uint64)
    draws = pair_hashes(heads, tails, int(random.integers(2**63)))
    is_drawn = draws < np.uint64(min(_VALID_SHARE, _MOST_VALID / len(triples)) * 2**64)
    rest = triples[~is_drawn]
    is_covered = np.isin(triples[:, ::2], rest[:, ::2]).all(1) & np.isin(triples[:, 1], rest[:, 1])
    return is_drawn & ~np.isin(draws, draws[~is_covered])


def _corrupted(triples: np.ndarray, is_held: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The held triples, each with another tail of its relation, unless that makes a true one."""
    by_relation, false = triples[np.argsort(triples[:, 1], kind="stable")], triples[is_held]
    bounds = (np.searchsorted(by_relation[:, 1], false[:, 1], side) for side in ("left", "right"))
    false[:, 2] = by_relation[random.integers(*bounds), 2]
    return false[~_are_among(false, triples)]
