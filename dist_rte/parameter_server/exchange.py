"""Pull and push: lend rows between workers for a round.

A worker trains its own rows in place, and other workers' rows as guests. A round goes:

    claim   while the round before still trains: agree on who needs what, and fetch every row
            that the round before does not write
    pull    fetch the other rows
    push    send the guests home, and merge what had several writers

The guests of consecutive rounds take turns between the two halves of the room for them.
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


class Loan(NamedTuple):
    """Rows that travel in one batched exchange, in rank order."""

    lent: np.ndarray  # our rows
    lent_counts: list[int]
    guests: slice  # where other workers' rows go
    guest_counts: list[int]


@dataclass
class WorkingSet:
    plan: Plan  # with rows of the shard's tables in place of entity ids
    early: Loan
    late: Loan
    contended: np.ndarray  # our rows that have several writers, ascending
    contended_here: np.ndarray  # the places in `contended` of those that we write ourselves
    # The rows that will be merged, as the round found them.
    before: dict[str, Tensor] = field(default_factory=dict)


class Exchange:
    def __init__(self, shard: Shard) -> None:
        self._shard, self._group = shard, shard.group
        self._in_flight = np.zeros(len(shard.owned), bool)
        self._claims = 0
        self._staging = np.empty(0, np.uint8)

    def claim(self, plan: Plan) -> WorkingSet:
        """Call after the last round's pull and finish before its push. This rewrites the plan's ids."""
        shard, group = self._shard, self._group
        touched = IdSet.of(plan, int(shard.sizes.owned_rows[-1]))
        ids = touched.members()
        borders = np.searchsorted(ids, shard.sizes.owned_rows)
        own = slice(*borders[group.rank : group.rank + 2])
        foreign, counts = np.delete(np.arange(len(ids)), own), np.diff(borders)
        counts[group.rank] = 0
        lent, lent_counts = group.all_to_all(ids[foreign], counts.tolist())
        lent, own_rows = lent - shard.owned.start, ids[own] - shard.owned.start

        lent_late, guest_late = self._in_flight[lent], np.empty(len(foreign), bool)
        group.all_to_all_into(
            guest_late.view(np.uint8), counts.tolist(), lent_late.view(np.uint8), lent_counts
        )
        places = np.empty(len(ids), np.int32)
        places[own] = own_rows
        free, loans = len(shard.owned) + self._claims % 2 * (shard.sizes.remote_rows // 2), []
        for lent_now, guest_now in ((~lent_late, ~guest_late), (lent_late, guest_late)):
            guests = slice(free, free := free + int(guest_now.sum()))
            places[foreign[guest_now]] = np.arange(guests.start, guests.stop)
            loans.append(
                Loan(lent[lent_now], _count(lent_now, lent_counts), guests, _count(guest_now, counts))
            )
        # Kernels check no bounds.
        assert len(foreign) <= shard.sizes.remote_rows // 2, "the schedule exceeded its bound on rows"
        touched.translate(plan, places)

        writers = np.zeros(len(shard.owned), np.uint16)
        for rows in (own_rows, *np.split(lent, np.cumsum(lent_counts)[:-1])):
            writers[rows] += 1
        contended = np.flatnonzero(writers > 1)
        self._in_flight, self._claims = writers > 0, self._claims + 1
        self._lend(loans[0], shard.entity_blocks)
        here = np.searchsorted(contended, own_rows[writers[own_rows] > 1])
        return WorkingSet(plan, loans[0], loans[1], contended, here)

    def pull(self, working_set: WorkingSet) -> None:
        self._lend(working_set.late, self._shard.entity_blocks)
        # An owner may have rewritten these since the claim, so none of them goes early.
        untrained = [
            block for block in self._shard.blocks if block.scope == "entity" and not block.is_trained
        ]
        for loan in (working_set.early, working_set.late):
            self._lend(loan, untrained)
        for block in self._shard.trained_blocks:
            rows = self._shard.rows(block)
            working_set.before[block.name] = (
                rows[working_set.contended] if block.scope == "entity" else rows.clone()
            )

    def push(self, working_set: WorkingSet) -> None:
        for block in self._shard.entity_blocks:
            self._take_back(block, working_set)
        for block in self._shard.replicated_blocks:
            self._reconcile(block, working_set.before[block.name])

    def _lend(self, loan: Loan, blocks: list[Block]) -> None:
        for block in blocks:
            table = self._shard.tables[block.name].numpy()
            # Any mode but the default writes straight into `out`.
            rows = table.take(loan.lent, 0, out=self._stage(table, len(loan.lent)), mode="clip")
            self._group.all_to_all_into(table[loan.guests], loan.guest_counts, rows, loan.lent_counts)

    def _take_back(self, block: Block, working_set: WorkingSet) -> None:
        table, contended = self._shard.tables[block.name].numpy(), working_set.contended
        row_of, versions = [working_set.contended_here], [table[contended[working_set.contended_here]]]
        for loan in (working_set.early, working_set.late):
            rows = self._stage(table, len(loan.lent))
            self._group.all_to_all_into(rows, loan.lent_counts, table[loan.guests], loan.guest_counts)
            table[loan.lent] = rows
            if len(contended):
                is_contended = np.isin(loan.lent, contended, kind="table")
                row_of.append(np.searchsorted(contended, loan.lent[is_contended]))
                versions.append(rows[is_contended])
        if len(contended):
            changes = torch.from_numpy(np.concatenate(versions)), torch.from_numpy(np.concatenate(row_of))
            table[contended] = merge(
                block, self._shard.optimizer, working_set.before[block.name], *changes
            ).numpy()

    def _reconcile(self, block: Block, before: Tensor) -> None:
        """The first worker merges for all: processors that round differently must not let replicas drift."""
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
        """One buffer serves every exchange, because fresh pages cost more than the copy into them."""
        size = count * table.shape[1] * table.itemsize
        if size > len(self._staging):
            self._staging = np.empty(size + size // 4, np.uint8)
        return self._staging[:size].view(table.dtype).reshape(count, table.shape[1])


def _count(chosen: np.ndarray, run_lengths: "list[int] | np.ndarray") -> list[int]:
    """How many are chosen in each run."""
    return [int(np.count_nonzero(run)) for run in np.split(chosen, np.cumsum(run_lengths)[:-1])]
