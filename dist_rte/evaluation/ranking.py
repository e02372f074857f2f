"""Link prediction: the rank of each triple's head and tail among candidates, and metrics of those ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import mapping_classes
from dist_rte.errors import DivergedError
from dist_rte.executor import LocalExecutor
from dist_rte.formulas.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.arrays import indices_by_label, role_of, rows_in, runs_of
from dist_rte.scoring.known import KnownTriples
from dist_rte.scoring.scorers.queries import Scorer, Targets
from dist_rte.triples import Side

# For each value of the `select_by` setting that goes by ranks, the name of its metric.
RANKING_METRICS: dict[str | None, str] = {"mrr": "mrr", "mean-rank": "mean_rank"}
_QUERIES_PER_LOOK_UP = 1 << 15
# Fewer pairs of a query and a candidate are not worth a thread. Larger tasks would delay Ctrl-C.
_FEWEST_PAIRS_TO_SHARE, _MOST_PAIRS_IN_A_SHARE = 1 << 20, 1 << 28

# Takes the sorted roles of some queries. Returns runs of them that have the same candidates, each as (start,
# stop, the candidates' ascending rows in this worker's tables).
_Candidates = Callable[[np.ndarray], list[tuple[int, int, np.ndarray]]]


class Ranks(NamedTuple):
    """The rank of each true answer, as arrays [side, triple]. A tie gets the mean of its ranks.

    `raw` counts all candidates, and `filtered` leaves out the query's other known answers.
    """

    raw: np.ndarray
    filtered: np.ndarray


class Ranker:
    """Ranks the heads and the tails of some triples, [n, 3], under a shard's current parameters.

    All workers must make the same calls. Each counts the better candidates among the entities that it owns.
    The counts are whole numbers and are summed, so ranks do not depend on the number of workers.
    """

    def __init__(
        self, triples: np.ndarray, known: KnownTriples, shard: Shard, scorer: Scorer, threads: int
    ) -> None:
        self._shard, self._scorer, self._threads = shard, scorer, threads
        _, relations, _ = triples.T
        roles = np.concatenate([role_of(relations, side) for side in Side])
        self._order = np.argsort(roles, kind="stable")
        self._roles = roles[self._order]
        self._answers = np.concatenate([triples[:, side.column] for side in Side])[self._order].astype(
            np.int64
        )
        self._anchors = np.concatenate([triples[:, side.other.column] for side in Side])[self._order]
        answers = known.answers(self._roles, self._anchors)
        self._known_triples = known
        self._known, self._known_bounds = answers.ids - shard.owned.start, answers.bounds

    def among_every(self, step: int) -> Ranks:
        """Return the ranks among every `step`-th entity, so among all entities if `step` is 1.

        Ids follow a hash of the names, so these are a random sample, and the same for any number of workers.
        """
        owned = self._shard.owned
        ids = np.arange(-owned.start % step, len(owned), step)
        return self._rank(lambda roles: [(0, len(roles), ids)])

    def within_domains(self) -> Ranks:
        """Return type-constrained ranks: among the entities seen on that side of the relation."""
        first, domains = self._shard.owned.start, self._known_triples.domains(self._roles)
        return self._rank(
            lambda roles: [(start, stop, domains[roles[start]] - first) for start, stop in runs_of(roles)]
        )

    def _rank(self, candidates: _Candidates) -> Ranks:
        """Return the ranks of all queries among the given candidates, by summing all workers' counts."""
        starts = range(0, len(self._roles), _QUERIES_PER_LOOK_UP)
        with _torch_on_one_thread():
            batches = [self._count(slice(start, start + starts.step), candidates) for start in starts]
        counts = self._shard.group.sum(np.concatenate(batches))[self._order.argsort()]
        if counts[:, NOT_A_NUMBER].any():
            raise DivergedError("the model gives scores that are not numbers, so it has no metrics")
        return Ranks(*(1 + counts[:, kind].reshape(len(Side), -1) / 2 for kind in (RAW, FILTERED)))

    def _count(self, batch: slice, candidates: _Candidates) -> np.ndarray:
        """Return [queries, 3] counts of this worker's candidates that beat the answers of a batch of queries.

        The columns are RAW, FILTERED and NOT_A_NUMBER. A better candidate counts 2, and a tie 1.
        """
        shard, roles, bounds = self._shard, self._roles[batch], self._known_bounds[batch]
        anchors, rows = (shard.look_up(ids[batch]) for ids in (self._anchors, self._answers))
        answers = self._answers[batch] - shard.owned.start
        counts = torch.zeros(len(roles), 3, dtype=torch.int64, device=self._scorer.device)
        for start, stop, ids in candidates(roles):
            if len(ids):
                prepared = self._scorer.prepare(roles[start:stop], rows_in(anchors, start, stop))
                targets = Targets(
                    rows_in(rows, start, stop), answers[start:stop], self._known, bounds[start:stop]
                )
                for found in self._on_threads(
                    partial(prepared.counter(targets), shard.tables), stop - start, ids
                ):
                    counts[start:stop] += found
        return counts.cpu().numpy()

    def _on_threads(
        self, count: Callable[[np.ndarray], Tensor], queries: int, ids: np.ndarray
    ) -> Iterator[Tensor]:
        """Yield `count` of each part of the candidates `ids`, run on several threads if that pays.

        The threads divide the candidates and not the queries, so that each candidate is read once.
        """
        pairs = queries * len(ids)
        if pairs < _FEWEST_PAIRS_TO_SHARE or self._scorer.device != "cpu":
            return iter([count(ids)])
        shares = self._threads * -(-pairs // (self._threads * _MOST_PAIRS_IN_A_SHARE))
        return LocalExecutor(self._threads).map(count, np.array_split(ids, min(shares, len(ids))))


@contextmanager
def _torch_on_one_thread() -> Iterator[None]:
    """Limit torch to one thread within the block, since each ranking thread would otherwise start a pool."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def sample_of(rows: np.ndarray, most: int | None) -> np.ndarray:
    """Return at most `most` of the rows. The sample ignores the run's seed, so that runs compare."""
    if most is None or len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]


def summarise(ranks: np.ndarray) -> dict[str, float]:
    """Return the MRR, the mean rank, and the hits at 1, 3 and 10 of an array of ranks."""
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), "mean_rank": float(np.mean(ranks)), **hits}


def break_down(ranks: Ranks, relations: np.ndarray, graph: PreparedGraph) -> dict[str, Any]:
    """Return the raw metrics, and the filtered ones by side, by relation and by class such as 1-N.

    `relations` has the relation id of each ranked triple.
    """

    def by(labels: np.ndarray) -> dict[Any, Any]:
        return {
            label: {"triples": len(rows), **summarise(ranks.filtered[:, rows])}
            for label, rows in indices_by_label(labels)
        }

    return {
        "raw": summarise(ranks.raw),
        "by_side": {side.field: summarise(ranks.filtered[side]) for side in Side},
        "by_mapping": by(mapping_classes(graph)[relations]),
        "by_relation": {
            graph.relation_names[relation]: metrics for relation, metrics in by(relations).items()
        },
    }
