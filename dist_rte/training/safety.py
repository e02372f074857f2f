"""Detect divergence, and keep an in-memory snapshot of the parameters to save when it happens."""

from typing import NamedTuple

import torch

from dist_rte.checkpoint.manifest import Progress
from dist_rte.parameter_server.shard import Shard

# A mean loss above this counts as divergence: at such distances float32 cannot tell a good triple from a bad
# one.
_LARGEST_MEAN_LOSS = 1e6
_LARGEST_SNAPSHOT_BYTES = 64 << 20
# Snapshots copy at most so many bytes for each triple trained, which costs a few percent of the fastest step.
_BYTES_PER_TRIPLE = 16


class Snapshot(NamedTuple):
    """A copy of a shard's tables, and how far training had come when it was taken."""

    progress: Progress
    tables: list[torch.Tensor]


def has_diverged(loss: float, triples: float) -> bool:
    """Return whether the summed loss of so many triples is NaN, infinite or absurdly large."""
    return not abs(loss) <= _LARGEST_MEAN_LOSS * triples


class LastGood:
    """An in-memory snapshot of a shard from before any divergence.

    A small model may train for many epochs between checkpoints, and divergence would lose them all. A large
    one gets no snapshot, and relies on its checkpoints.
    """

    def __init__(self, shard: Shard, progress: Progress) -> None:
        self._shard = shard
        self._bytes = max(shard.group.share(sum(rows.nbytes for rows in shard.rows_where_they_are())))
        self._good: Snapshot | None = None
        self._candidate: Snapshot | None = None
        # A discarded snapshot's tensors, reused because fresh pages cost more.
        self._spare: list[torch.Tensor] = []
        self._triples_since = 0.0
        if self._bytes <= _LARGEST_SNAPSHOT_BYTES:
            self._good = self._take(progress)

    def after_good_round(self, progress: Progress, triples: float) -> None:
        """Note that a round of so many triples did not diverge, and take a new snapshot if one is due.

        A snapshot counts as good only once a round that started from it has gone well.
        """
        if self._good and self._candidate:
            self._spare, self._good, self._candidate = self._good.tables, self._candidate, None
        self._triples_since += triples
        if self._good and self._triples_since * _BYTES_PER_TRIPLE >= self._bytes:
            self._triples_since = 0
            self._candidate = self._take(progress) if self._shard.is_finite() else None

    def restore(self) -> Progress | None:
        """Copy the last good snapshot back into the shard and return its progress,
        or return None if there is none.
        """
        if self._good is None:
            return None
        for rows, copy in zip(self._shard.rows_where_they_are(), self._good.tables, strict=True):
            rows.copy_(copy)
        return self._good.progress

    def _take(self, progress: Progress) -> Snapshot:
        """Return a copy of the shard's tables, on the devices where they are, together with `progress`."""
        tables, spare, self._spare = self._shard.rows_where_they_are(), self._spare, []
        if [rows.device for rows in spare] != [rows.device for rows in tables]:
            spare = [torch.empty_like(rows) for rows in tables]
        return Snapshot(progress, [copy.copy_(rows) for copy, rows in zip(spare, tables, strict=True)])
