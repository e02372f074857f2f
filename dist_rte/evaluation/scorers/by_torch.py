"""The scorer for any model and any device. Rivals are counted there, so that only the counts leave it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.arrays import rows_in
from dist_rte.evaluation.scorers.launching import TorchLaunches
from dist_rte.evaluation.scorers.queries import Targets
from dist_rte.kernels.tallies import FILTERED, NOT_A_NUMBER, RAW
from dist_rte.models import Model, Rows
from dist_rte.models.biases import BIAS
from dist_rte.store.device import numbers_at_once
from dist_rte.store.shard import Shard

_QUERIES_AT_ONCE = 256
_EXACT_IN_FLOAT32 = 1 << 24


@dataclass
class TorchScorer:
    model: Model
    shard: Shard
    device: str

    def pose(self, roles: np.ndarray, anchors: Rows) -> "_Posed":
        return _Posed(TorchLaunches(self.model, self.shard, self.device, roles), anchors)


class _Goals(NamedTuple):
    """Of a lot of queries."""

    bars: Tensor  # [queries, 1]: the answers' values
    # What is no rival, as [query, entity]: for RAW the answers, and for FILTERED the other known ones too.
    answers: np.ndarray
    others: np.ndarray


class _Posed:
    """A piece of the candidates goes to the device once for all queries, and is launched once for a group."""

    def __init__(self, launches: TorchLaunches, anchors: Rows) -> None:
        self._launches, self._points = launches, launches.queries(anchors)
        self._order = launches.arrangement.order
        self._groups = [
            (row, side, _lots(start, stop)) for start, stop, row, side in launches.groups.tolist()
        ]

    def values(self, table: Rows, ids: np.ndarray) -> np.ndarray:
        out = np.empty((len(self._order), len(ids)), np.float32)
        for lot, columns, values in self._pieces(table, ids):
            out[self._order[lot], columns] = values.cpu().numpy()
        return out

    def counter(self, targets: Targets) -> Callable[[Rows, np.ndarray], Tensor]:
        launches, goals = self._launches, {}
        answers = launches.entities(targets.rows, self._order)
        places = torch.from_numpy(self._order.argsort()).to(launches.device)
        for row, side, lots in self._groups:
            for lot in lots:
                # The same arithmetic as the candidates get, so that equal points tie exactly.
                own = rows_in(answers, lot.start, lot.stop)
                bars = self._between(lot, launches.candidates(own, row, side), own).diagonal().clone()
                goals[lot.start] = _Goals(bars[:, None], *_no_rivals(targets, self._order[lot]))

        def count(table: Rows, ids: np.ndarray) -> Tensor:
            counts = torch.zeros(len(places), 3, dtype=torch.int64, device=launches.device)
            for lot, columns, values in self._pieces(table, ids):
                _count(values, ids[columns], goals[lot.start], counts[lot])
            return counts[places]

        return count

    def _pieces(self, table: Rows, ids: np.ndarray) -> Iterator[tuple[slice, slice, Tensor]]:
        """Each lot's values for each piece of the candidates."""
        launches, tallest = self._launches, max(lots[0].stop - lots[0].start for *_, lots in self._groups)
        per_candidate = max(launches.entity_width, tallest * len(launches.model.manifold.factors))
        fitting = numbers_at_once(launches.device) // per_candidate
        step = min(max(1, fitting), _EXACT_IN_FLOAT32)
        for columns in (slice(start, start + step) for start in range(0, len(ids), step)):
            entities = launches.entities(table, ids[columns])
            for row, side, lots in self._groups:
                points = launches.candidates(entities, row, side)
                yield from ((lot, columns, self._between(lot, points, entities)) for lot in lots)

    def _between(self, lot: slice, points: Tensor, entities: Rows) -> Tensor:
        values = self._launches.model.cross_dissimilarity(self._points[lot], points)
        return (values - entities[BIAS.name].mT if self._launches.has_biases else values).float()


def _lots(start: int, stop: int) -> list[slice]:
    return [
        slice(first, min(first + _QUERIES_AT_ONCE, stop)) for first in range(start, stop, _QUERIES_AT_ONCE)
    ]


def _no_rivals(targets: Targets, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    answers, (firsts, lasts) = targets.answers[queries], targets.known_bounds[queries].T
    sizes, numbers = lasts - firsts, np.arange(len(answers))
    owners = np.repeat(numbers, sizes)
    known = targets.known[np.arange(len(owners)) + (lasts - np.cumsum(sizes))[owners]]
    others = np.stack([owners, known])[:, known != answers[owners]]
    return _by_entity(np.stack([numbers, answers])), _by_entity(others)


def _by_entity(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, pairs[1].argsort()]


def _count(values: Tensor, candidates: np.ndarray, goals: _Goals, counts: Tensor) -> None:
    """As `kernels.tallies.Contest` does. A sign is -1 for a rival that is better, and 0 for a tie."""
    counts[:, NOT_A_NUMBER] += values.amax(1).isnan() | ~goals.bars[:, 0].isfinite()
    signs = (values - goals.bars).sign_()
    halves = len(candidates) - signs.sum(1).long()
    for kind, pairs in ((RAW, goals.answers), (FILTERED, goals.others)):
        queries, entities = pairs[:, slice(*np.searchsorted(pairs[1], [candidates[0], candidates[-1] + 1]))]
        columns = np.searchsorted(candidates, entities)
        held = torch.from_numpy(np.stack([queries, columns])[:, candidates[columns] == entities])
        rows, places = held.to(values.device)
        halves.index_add_(0, rows, signs[rows, places].long() - 1)
        counts[:, kind] += halves
