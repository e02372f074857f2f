"""Sample a small graph whose neighbourhoods resemble those of a huge one.

Triples drawn at random would share almost no entities. So regions are grown around a few seed triples, until
the triples among their entities are several times too many. Then the entities that have kept the least of
their neighbourhoods are removed. Each step of growth is one pass over the training triples, and needs six
bytes for each entity.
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
from dist_rte.executor import LocalExecutor
from dist_rte.kernels.hashing import triple_hashes
from dist_rte.storage import Location
from dist_rte.triples import ENTITY_COLUMNS, HEAD, RELATION_COLUMN, TAIL, Side

_MOST_KEPT_TRIPLES = 32_000_000  # up to this size, the training triples stay in memory between passes
_OVERGROWTH = 4  # regions grow until they hold this many times the triples that are wanted
_TRIPLES_PER_SEED = 128
_NEIGHBOURS_PER_STEP = 4
_PEELED_AT_ONCE = 0.1
_EXAMPLES_PER_RELATION = 4


@contextmanager
def sampled(graph: PreparedGraph, triples: int, seed: int) -> Iterator[PreparedGraph]:
    """Yield a prepared sample of about `triples` training triples, in a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as folder:
        yield prepare_sample(graph, Location.of(folder), triples, seed)


def prepare_sample(graph: PreparedGraph, out: Location, triples: int, seed: int) -> PreparedGraph:
    """Prepare a sample of about `triples` training triples in `out`, under their own names, and return it.

    Its validation split is drawn as for any data without splits, and it has no test split. If the graph's
    validation split has triples labelled false, the sample's gets some too.
    """
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as scratch:
        unsplit_file, splits = Path(scratch, "sample.parquet"), Path(scratch, "splits")
        pq.write_table(graph.by_name(sample_triples(graph, triples, seed)), unsplit_file)
        # The graph's own split seed would draw nothing, since the pairs that it picks are not in train.
        split_seed = int(random.integers(2**63))
        drawn = prepare(
            Location.of(unsplit_file), Location.of(scratch) / "drawn", LocalExecutor(), split_seed=split_seed
        )
        # Trials never test, so they train on the triples that were drawn for that.
        train = np.concatenate([*train_pieces(drawn), drawn.held_out("test").triples])
        valid = drawn.held_out("valid").triples
        false = _corrupted(valid, train, random) if has_labels(graph.held_out("valid")) else valid[:0]
        valid_table = drawn.by_name(np.concatenate([valid, false]))
        if len(false):
            valid_table = valid_table.append_column("label", [np.repeat([1, 0], [len(valid), len(false)])])
        splits.mkdir()
        pq.write_table(drawn.by_name(train), splits / "train.parquet")
        pq.write_table(valid_table, splits / "valid.parquet")
        return prepare(Location.of(splits), out, LocalExecutor())


def sample_triples(graph: PreparedGraph, triples: int, seed: int) -> np.ndarray:
    """Return about `triples` training triples, as [n, 3] ids, among which is every relation."""
    if graph.triples <= triples:
        return np.concatenate(list(train_pieces(graph)))
    random, read_train = np.random.default_rng(seed), _reader(graph)
    degrees, examples = _survey(graph, read_train(), triples, random)
    is_member = np.full(graph.entities, graph.triples <= _OVERGROWTH * triples)
    is_member[examples[:, ENTITY_COLUMNS]] = True
    for step in count():
        # Double the seeds at each step, since a region may stop growing, or grow as slowly as a path.
        seed_chance = 2**step * triples / _TRIPLES_PER_SEED / graph.triples
        within, is_member = _grow(
            read_train(), is_member, degrees, seed_chance, 2 * _OVERGROWTH * triples, random
        )
        if len(within) >= min(_OVERGROWTH * triples, graph.triples):
            break
    others = within[~_are_among(within, examples)]
    # A hub cannot keep all its triples, so an entity is complete once it has twice the mean degree.
    wanted = np.minimum(degrees, 4 * graph.triples // np.count_nonzero(degrees), out=degrees)
    room = max(0, triples - len(examples))
    return np.concatenate([examples, _peeled(others, wanted, graph.relation_counts.triples, room, random)])


def _reader(graph: PreparedGraph) -> Callable[[], Iterable[np.ndarray]]:
    """Return a function that gives all training triples, in pieces, each time it is called."""
    if graph.triples > _MOST_KEPT_TRIPLES:
        return partial(train_pieces, graph)
    kept = list(train_pieces(graph))
    return lambda: kept


def _are_among(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return whether each of `triples` is in `others`. Unlike np.isin, this sorts only `others`."""
    sought, ascending = triple_hashes(triples), np.sort(triple_hashes(others))
    if not len(ascending):
        return np.zeros(len(sought), bool)
    return ascending.take(ascending.searchsorted(sought), mode="clip") == sought


def _survey(
    graph: PreparedGraph, train: Iterable[np.ndarray], triples: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each entity's degree, and a few random triples of each relation, from one pass over `train`."""
    each = np.clip(triples // (20 * graph.relations), 1, _EXAMPLES_PER_RELATION)
    chances = 32 / np.maximum(1, graph.relation_counts.triples)  # so a relation is missed once in 10¹³
    degrees, drawn = np.zeros(graph.entities, np.int32), []
    for piece in train:
        for side in Side:
            np.add.at(degrees, piece[:, side.column], np.int32(1))
        drawn.append(piece[random.random(len(piece)) < chances[piece[:, RELATION_COLUMN]]])
    found = np.concatenate(drawn)
    found = found[np.lexsort([random.random(len(found)), found[:, RELATION_COLUMN]])]
    return degrees, found[rank_among_equals(found[:, RELATION_COLUMN]) < each]


def _grow(
    train: Iterable[np.ndarray],
    is_member: np.ndarray,
    degrees: np.ndarray,
    seed_chance: float,
    most: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Grow the set of entities `is_member` by one step, in one pass over `train`.

    Returns the triples between the old members, thinned at random to at most `most`, and the new set. That
    adds a few neighbours of each member, and both entities of each triple that is picked with `seed_chance`.
    """
    grown, within, share = is_member.copy(), [np.empty((0, 3), np.int32)], 1.0
    for piece in train:
        seeds = random.integers(len(piece), size=random.poisson(seed_chance * len(piece)))
        grown[piece[seeds, ENTITY_COLUMNS]] = True
        has_head, has_tail = is_member.take(piece[:, HEAD.column]), is_member.take(piece[:, TAIL.column])
        leaving = np.flatnonzero(has_head != has_tail)
        inside = np.where(has_head[leaving], piece[leaving, HEAD.column], piece[leaving, TAIL.column])
        is_followed = random.random(len(leaving)) * degrees[inside] < _NEIGHBOURS_PER_STEP
        grown[piece[leaving[is_followed], ENTITY_COLUMNS]] = True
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
    """Return at most `most` of the triples, by removing the entities that have the fewest of theirs left.

    An entity's triples are counted against `wanted`, the degree at which it is complete. A triple counts for
    more as its relation grows scarce, or else one dense region would outlast all others.
    """
    entities, ends = np.unique(triples[:, ENTITY_COLUMNS], return_inverse=True)
    wanted, rows, relations = wanted[entities], np.arange(len(triples)), triples[:, RELATION_COLUMN]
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
        if is_kept.sum() < 0.9 * most:  # Removing a hub would lose too much, so thin at random instead.
            return triples[np.sort(random.choice(rows, most, replace=False))]
        rows, heads, relations, tails = (column[is_kept] for column in (rows, heads, relations, tails))
    return triples[rows]


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indexes of the `count` smallest values, like a stable argsort but quicker."""
    bound = np.partition(values, count - 1)[count - 1]
    below, level = np.flatnonzero(values < bound), np.flatnonzero(values == bound)
    return np.concatenate([below[np.argsort(values[below], kind="stable")], level])[:count]


def _corrupted(valid: np.ndarray, train: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return false triples: each of `valid` with a random tail of its relation, unless that is true."""
    true, false = np.concatenate([train, valid]), valid.copy()
    by_relation = true[np.argsort(true[:, RELATION_COLUMN], kind="stable")]
    relations, wanted = by_relation[:, RELATION_COLUMN], valid[:, RELATION_COLUMN]
    donors = random.integers(relations.searchsorted(wanted, "left"), relations.searchsorted(wanted, "right"))
    false[:, TAIL.column] = by_relation[donors, TAIL.column]
    return false[~_are_among(false, true)]
