"""Pull and push: exchange entity rows between the workers for one round of training.

A worker trains its own rows in place. Of the other workers' rows that it needs, its *remote rows*, it trains
copies. Each step of a round is a collective, which all workers call together:

    prefetch  while the previous round still trains: tell the owners which rows are needed, and fetch
              those that the previous round does not write
    pull      fetch the remaining remote rows
    push      return remote rows to their owners, and merge the rows that several workers wrote

The space for remote rows is double-buffered: consecutive rounds alternate between its two halves.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.kernels.sampling.id_set import IdSet
from dist_rte.models import Block
from dist_rte.parameter_server.merge import merge
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan


class Transfer(NamedTuple):
    """The rows that move in one all-to-all, grouped by the other worker's rank. A push reverses it."""

    served: np.ndarray  # our own rows that other workers have asked for
    served_counts: list[int]  # how many of them go to each rank
    remote: slice  # where, in our tables, the rows that we have asked for go
    remote_counts: list[int]  # how many of them come from each rank


@dataclass
class WorkingSet:
    """The rows that one worker uses in one round, and how they travel."""

    plan: Plan  # the round's triples and negatives, with rows of the shard's tables in place of entity ids
    early: Transfer  # rows that are prefetched, because the previous round does not write them
    late: Transfer  # rows that must wait until the previous round has been pushed
    contended: np.ndarray  # our own rows that several workers write, ascending
    contended_here: np.ndarray  # the indexes into `contended` of those that this worker writes too
    # For each block, the rows that will be merged, with their values at the start of the round.
    before: dict[str, Tensor] = field(default_factory=dict)


class Exchange:
    """Moves rows between this worker's shard of the parameters and the other workers' shards."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._group = shard, shard.group
        self._is_being_written = np.zeros(len(shard.owned), bool)
        self._rounds_prefetched = 0
        self._staging = np.empty(0, np.uint8)

    def prefetch(self, plan: Plan) -> WorkingSet:
        """Find the remote rows that a round's plan uses, fetch the idle ones, and return the working set.

        A row is idle if the previous round does not write it. Call this after that round's pull, and let it
        finish before that round's push. The plan's entity ids are replaced, in place, by rows of the shard's
        tables.
        """
        shard, group = self._shard, self._group
        # Tell each owner which of its rows we need, and learn which of ours the others need.
        touched = IdSet.of(plan, int(shard.sizes.owned_rows[-1]))
        ids = touched.members()
        borders = np.searchsorted(ids, shard.sizes.owned_rows)
        own = slice(*borders[group.rank : group.rank + 2])
        not_owned, counts = np.delete(np.arange(len(ids)), own), np.diff(borders)
        counts[group.rank] = 0
        served, served_counts = group.all_to_all(ids[not_owned], counts.tolist())
        served, own_rows = served - shard.owned.start, ids[own] - shard.owned.start

        # Owners answer which rows the previous round still writes. Those must come late, and the rest early.
        served_late, remote_late = self._is_being_written[served], np.empty(len(not_owned), bool)
        group.all_to_all_into(
            remote_late.view(np.uint8), counts.tolist(), served_late.view(np.uint8), served_counts
        )

        # Give each entity its row in our tables: remote ones go in this round's half of the space for them.
        places = np.empty(len(ids), np.int32)
        places[own] = own_rows
        free, transfers = len(shard.owned) + self._rounds_prefetched % 2 * (shard.sizes.remote_rows // 2), []
        for served_now, remote_now in ((~served_late, ~remote_late), (served_late, remote_late)):
            remote = slice(free, free := free + int(remote_now.sum()))
            places[not_owned[remote_now]] = np.arange(remote.start, remote.stop)
            transfers.append(
                Transfer(
                    served[served_now], _count(served_now, served_counts), remote, _count(remote_now, counts)
                )
            )
        # The kernels do not check bounds, so too many rows would corrupt memory.
        assert len(not_owned) <= shard.sizes.remote_rows // 2, "the schedule exceeded its bound on rows"
        touched.translate(plan, places)

        # Count the workers that write each of our rows, since a row with several must be merged.
        writers = np.zeros(len(shard.owned), np.uint16)
        for rows in (own_rows, *np.split(served, np.cumsum(served_counts)[:-1])):
            writers[rows] += 1
        contended = np.flatnonzero(writers > 1)
        self._is_being_written, self._rounds_prefetched = writers > 0, self._rounds_prefetched + 1
        early, late = transfers
        self._fetch(early, shard.entity_blocks)
        here = np.searchsorted(contended, own_rows[writers[own_rows] > 1])
        return WorkingSet(plan, early, late, contended, here)

    def pull(self, working_set: WorkingSet) -> None:
        """Fetch the remote rows that could not be prefetched. Call this just before the round trains.

        It also copies the rows that several workers will write, since merging needs their starting values.
        """
        self._fetch(working_set.late, self._shard.entity_blocks)
        # Owners may rewrite untrained blocks, like adaptive margins, between rounds, so none is prefetched.
        untrained = [
            block for block in self._shard.blocks if block.scope == "entity" and not block.is_trained
        ]
        for transfer in (working_set.early, working_set.late):
            self._fetch(transfer, untrained)
        for block in self._shard.trained_blocks:
            rows = self._shard.rows(block)
            working_set.before[block.name] = (
                rows[working_set.contended] if block.scope == "entity" else rows.clone()
            )

    def push(self, working_set: WorkingSet) -> None:
        """Return remote rows to their owners, and merge the workers' copies of relation and global rows."""
        for block in self._shard.entity_blocks:
            self._return_to_owners(block, working_set)
        for block in self._shard.replicated_blocks:
            self._merge_replicas(block, working_set.before[block.name])

    def _fetch(self, transfer: Transfer, blocks: list[Block]) -> None:
        """For each block, send the rows that other workers asked for, and receive the ones that we did."""
        for block in blocks:
            table = self._shard.tables[block.name].numpy()
            # With mode="clip" NumPy writes straight into `out`. Its default mode would copy through a buffer.
            rows = table.take(transfer.served, 0, out=self._stage(table, len(transfer.served)), mode="clip")
            self._group.all_to_all_into(
                table[transfer.remote], transfer.remote_counts, rows, transfer.served_counts
            )

    def _return_to_owners(self, block: Block, working_set: WorkingSet) -> None:
        """Send one block's trained remote rows back, and store our own rows as they come back.

        A row that one worker wrote is replaced. A row that several wrote is merged.
        """
        table, contended = self._shard.tables[block.name].numpy(), working_set.contended
        row_of, versions = [working_set.contended_here], [table[contended[working_set.contended_here]]]
        for transfer in (working_set.early, working_set.late):
            rows = self._stage(table, len(transfer.served))
            self._group.all_to_all_into(
                rows, transfer.served_counts, table[transfer.remote], transfer.remote_counts
            )
            table[transfer.served] = rows
            if len(contended):
                is_contended = np.isin(transfer.served, contended, kind="table")
                row_of.append(np.searchsorted(contended, transfer.served[is_contended]))
                versions.append(rows[is_contended])
        if len(contended):
            changes = torch.from_numpy(np.concatenate(versions)), torch.from_numpy(np.concatenate(row_of))
            table[contended] = merge(
                block, self._shard.optimizer, working_set.before[block.name], *changes
            ).numpy()

    def _merge_replicas(self, block: Block, before: Tensor) -> None:
        """Merge all workers' copies of a relation or global block, which held `before` when the round began.

        Rank 0 merges and broadcasts the result, because processors that round differently would let the
        copies drift.
        """
        group, table = self._group, self._shard.rows(block).numpy()
        first_only = [len(table)] + [0] * (group.size - 1)
        from_all = [len(table) if group.rank == 0 else 0] * group.size
        versions = np.empty((sum(from_all), table.shape[1]), table.dtype)
        group.all_to_all_into(versions, from_all, table, first_only)
        if group.rank == 0:
            by_rank = torch.from_numpy(versions).view(group.size, *table.shape)
            ranks, rows = (by_rank != before).any(-1).nonzero(as_tuple=True)
            written, row_of = rows.unique(return_inverse=True)
            before[written] = merge(
                block, self._shard.optimizer, before[written], by_rank[ranks, rows], row_of
            )
            by_rank[:] = before
        group.all_to_all_into(table, first_only, versions, from_all)

    def _stage(self, table: np.ndarray, count: int) -> np.ndarray:
        """Return an uninitialised array for `count` rows of `table`, valid until the next call.

        One buffer serves every transfer, because new memory pages cost more than the copy into them.
        """
        size = count * table.shape[1] * table.itemsize
        if size > len(self._staging):
            self._staging = np.empty(size + size // 4, np.uint8)
        return self._staging[:size].view(table.dtype).reshape(count, table.shape[1])


def _count(chosen: np.ndarray, run_lengths: "list[int] | np.ndarray") -> list[int]:
    """Cut a boolean array into consecutive runs of these lengths, and count the true values in each."""
    return [int(np.count_nonzero(run)) for run in np.split(chosen, np.cumsum(run_lengths)[:-1])]
