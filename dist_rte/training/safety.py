"""Noticing divergence, and keeping a good state to save when it comes."""

import torch

from dist_rte.checkpoint.manifest import Progress
from dist_rte.store.shard import Shard

# At such distances float32 cannot tell a good triple from a bad one.
_LARGEST_MEAN_LOSS = 1e6
_LARGEST_COPY_BYTES = 64 << 20
# Copying this much for each triple trained costs a few percent of the fastest step.
_BYTES_PER_TRIPLE = 16

Copy = tuple[Progress, list[torch.Tensor]]


def has_diverged(loss: float, triples: float) -> bool:
    return not abs(loss) <= _LARGEST_MEAN_LOSS * triples


class LastGood:
    """A copy beside the tables, for those that train through many epochs between checkpoints.

    Large tables have their checkpoints alone.
    """

    def __init__(self, shard: Shard, progress: Progress) -> None:
        self._shard = shard
        self._bytes = max(shard.group.share(sum(rows.nbytes for rows in shard.rows_where_they_are())))
        self._copy: Copy | None = None
        self._candidate: Copy | None = None
        self._spare: list[torch.Tensor] = []  # of a copy that is no longer needed: fresh pages cost more
        self._triples_since = 0.0
        if self._bytes <= _LARGEST_COPY_BYTES:
            self._copy = self._take(progress)

    def after_good_round(self, progress: Progress, triples: float) -> None:
        """A copy counts as good once a round that started from it has gone well."""
        if self._copy and self._candidate:
            self._spare, self._copy, self._candidate = self._copy[1], self._candidate, None
        self._triples_since += triples
        if self._copy and self._triples_since * _BYTES_PER_TRIPLE >= self._bytes:
            self._triples_since = 0
            self._candidate = self._take(progress) if self._shard.is_finite() else None

    def restore(self) -> Progress | None:
        if self._copy is None:
            return None
        for rows, copy in zip(self._shard.rows_where_they_are(), self._copy[1], strict=True):
            rows.copy_(copy)
        return self._copy[0]

    def _take(self, progress: Progress) -> Copy:
        tables, spare, self._spare = self._shard.rows_where_they_are(), self._spare, []
        if [rows.device for rows in spare] != [rows.device for rows in tables]:
            spare = [torch.empty_like(rows) for rows in tables]
        return progress, [copy.copy_(rows) for copy, rows in zip(spare, tables, strict=True)]
