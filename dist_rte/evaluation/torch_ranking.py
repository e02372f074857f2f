"""Count rivals where torch computes the scores, so that only the counts leave the device."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.known import KnownTriples
from dist_rte.evaluation.ranking import Candidates, Ranker, runs_of_one_role
from dist_rte.evaluation.scorers import TorchScorer, inverse_query
from dist_rte.kernels.ranking import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.models import Rows
from dist_rte.store.device import numbers_at_once
from dist_rte.store.shard import Shard

_EXACT_IN_FLOAT32 = 1 << 24


class _Queries(NamedTuple):
    """A run of one role."""

    starts: Tensor  # the launched anchors
    bars: Tensor  # [queries, 1]: the answers' dissimilarities
    counts: Tensor  # a view of the batch's
    # What is no rival, as [query, entity]: for RAW the answers, and for FILTERED the other known ones too.
    answers: np.ndarray
    others: np.ndarray


class _Role(NamedTuple):
    candidates: np.ndarray
    side: int
    relation: Rows
    runs: list[_Queries]


class TorchRanker(Ranker):
    """A piece of the candidates goes to the device once for all queries, and is launched once for a role."""

    def __init__(self, triples: np.ndarray, known: KnownTriples, shard: Shard, scorer: TorchScorer) -> None:
        # torch spreads each operation over the threads by itself.
        super().__init__(triples, known, shard, scorer, threads=1)
        self._torch = scorer

    @torch.no_grad()
    def _count_batch(
        self, batch: slice, anchors: Rows, answers: Rows, candidates: Candidates, counts: np.ndarray
    ) -> None:
        scorer, shard = self._torch, self._shard
        found = torch.zeros(counts[batch].shape, dtype=torch.int64, device=scorer.device)
        ends = scorer.on_device(anchors), scorer.on_device(answers)
        widths = sum(block.manifold.width for block in shard.entity_blocks)
        for _, alike in groupby(
            self._by_role(batch, *ends, candidates, found), lambda role: id(role.candidates)
        ):
            roles = list(alike)
            tallest = max(len(run.bars) for role in roles for run in role.runs)
            fitting = numbers_at_once(scorer.device) // max(widths, tallest)
            ids, step = roles[0].candidates, min(max(1, fitting), _EXACT_IN_FLOAT32)
            for start in range(0, len(ids), step):
                some = ids[start : start + step]
                rows = scorer.entities(shard.tables, some - shard.owned.start)
                for role in roles:
                    points = scorer.model.launch(role.side, rows, role.relation)
                    for run in role.runs:
                        _count(scorer.between(run.starts, points), some, run)
        counts[batch] += found.cpu().numpy()

    def _by_role(
        self, batch: slice, anchors: Rows, answers: Rows, candidates: Candidates, counts: Tensor
    ) -> Iterator[_Role]:
        scorer, model, roles = self._torch, self._torch.model, self._roles[batch]
        for role, runs in groupby(runs_of_one_role(roles), lambda run: int(roles[run.start])):
            row, side = inverse_query(*divmod(role, 2)) if model.directions == 2 else divmod(role, 2)
            relation, queries = scorer.relation(row), []
            for run in runs:
                starts, ends = (
                    model.launch(end, {name: values[run] for name, values in rows.items()}, relation)
                    for end, rows in ((1 - side, anchors), (side, answers))
                )
                # The same arithmetic as the candidates get, so that equal points tie exactly.
                bars = scorer.between(starts, ends).diagonal().clone()
                counts[run, NOT_A_NUMBER] += ~bars.isfinite()
                pairs = self._no_rivals(slice(batch.start + run.start, batch.start + run.stop))
                queries.append(_Queries(starts, bars[:, None], counts[run], *pairs))
            yield _Role(candidates(role), side, relation, queries)

    def _no_rivals(self, queries: slice) -> tuple[np.ndarray, np.ndarray]:
        answers, (firsts, lasts) = self._answers[queries], self._known_bounds[queries].T
        sizes, numbers = lasts - firsts, np.arange(len(answers))
        owners = np.repeat(numbers, sizes)
        known = self._known[np.arange(len(owners)) + (lasts - np.cumsum(sizes))[owners]]
        others = np.stack([owners, known])[:, known != answers[owners]]
        return _by_entity(np.stack([numbers, answers])), _by_entity(others)


def _by_entity(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, pairs[1].argsort()]


def _count(scores: Tensor, candidates: np.ndarray, run: _Queries) -> None:
    """As `kernels.ranking.count_rivals` does. A sign is -1 for a rival that is better, and 0 for a tie."""
    run.counts[:, NOT_A_NUMBER] += scores.amax(1).isnan()
    signs = (scores - run.bars).sign_()
    halves = len(candidates) - signs.sum(1).long()
    for kind, pairs in ((RAW, run.answers), (FILTERED, run.others)):
        queries, entities = pairs[:, slice(*np.searchsorted(pairs[1], [candidates[0], candidates[-1] + 1]))]
        columns = np.searchsorted(candidates, entities)
        held = torch.from_numpy(np.stack([queries, columns])[:, candidates[columns] == entities])
        rows, places = held.to(scores.device)
        halves.index_add_(0, rows, signs[rows, places].long() - 1)
        run.counts[:, kind] += halves
