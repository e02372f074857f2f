"""A shard: the parameters that one worker holds, with their optimizer state."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.executor import LocalExecutor
from dist_rte.formulas.optimizers import state_width
from dist_rte.models import Block, Model, Scope
from dist_rte.parameter_server.device import Tables
from dist_rte.parameter_server.group import WorkerGroup

# Initial values are drawn for fixed ranges of this many ids, so they do not depend on the number of workers.
_INITIAL_RUN = 8192


class Sizes(NamedTuple):
    """How the entities are divided among the workers, and how many other rows a worker's tables need."""

    owned_rows: np.ndarray  # worker w owns the entities from entry w up to entry w + 1
    relations: int  # rows of a relation table, including those of inverse relations
    remote_rows: int = 0  # space in each entity table for copies of other workers' rows


class Shard:
    """One worker's parameters: its own range of the entities, and a replica of the relation and global rows.

    There is one table for each of the model's named parameter blocks. A row holds its values followed by its
    optimizer state, so that both travel together. In an entity table the worker's own rows come first,
    followed by space for copies of other workers' rows.
    """

    def __init__(self, blocks: list[Block], optimizer: int, sizes: Sizes, group: WorkerGroup) -> None:
        self.blocks, self.optimizer, self.sizes, self.group = blocks, optimizer, sizes, group
        self.owned = range(*sizes.owned_rows[group.rank : group.rank + 2].tolist())
        self.tables = Tables({block.name: self._allocate(block) for block in blocks})

    @property
    def trained_blocks(self) -> list[Block]:
        """The blocks that the optimizer updates."""
        return [block for block in self.blocks if block.is_trained]

    @property
    def entity_blocks(self) -> list[Block]:
        """The trained blocks that have a row for each entity, and so are divided among the workers."""
        return [block for block in self.trained_blocks if block.scope == "entity"]

    @property
    def replicated_blocks(self) -> list[Block]:
        """The trained relation and global blocks, of which every worker has a whole copy."""
        return [block for block in self.trained_blocks if block.scope != "entity"]

    def ids(self, scope: Scope) -> range:
        """Return the ids of the entity, relation or global rows that this worker holds in every round."""
        return {"entity": self.owned, "relation": range(self.sizes.relations), "global": range(1)}[scope]

    def rows(self, block: Block) -> Tensor:
        """Return a host view of a block's rows, with their optimizer state and without any remote rows."""
        return self.tables[block.name][: len(self.ids(block.scope))]

    def current_rows(self) -> list[Tensor]:
        """Return every block's rows, without remote rows, on whichever device has their current values."""
        return [self.tables.current(block.name)[: len(self.ids(block.scope))] for block in self.blocks]

    def is_finite(self) -> bool:
        """Return whether all workers' values and optimizer state are finite. This is a collective."""
        # The minimum and maximum reveal a NaN too, and unlike `isfinite` they allocate no table.
        extremes = (torch.stack(rows.aminmax()) for rows in self.current_rows() if rows.numel())
        return all(self.group.all_gather(all(pair.isfinite().all() for pair in extremes)))

    def values(self, block: Block) -> Tensor:
        """Return a host view of a block's rows, without their optimizer state or any remote rows."""
        return self.rows(block)[:, : block.manifold.width]

    def relation_values(self, relations: np.ndarray) -> dict[str, Tensor]:
        """Return, by block name, the parameters of these relations, as a model's transform takes them.

        A global block's single row is repeated for each relation.
        """
        return {
            block.name: self.values(block)[torch.tensor(relations * (block.scope == "relation"))]
            for block in self.replicated_blocks
        }

    def look_up(self, entities: np.ndarray) -> dict[str, Tensor]:
        """Return, by block name, the values of these entities, whichever workers own them.

        This is a collective, in which each worker may ask for different entities.
        """
        blocks = self.entity_blocks
        found = self.gather(entities, [self.values(block) for block in blocks])
        return {block.name: values for block, values in zip(blocks, found, strict=True)}

    def gather(self, entities: np.ndarray, tables: list[Tensor]) -> list[Tensor]:
        """Return the rows of these entities from each of `tables`, whichever workers own them.

        Each worker passes tables with one row for each entity that it owns. This is a collective, in which
        each worker may ask for different entities.
        """
        if self.group.size == 1:
            return [table.index_select(0, torch.tensor(entities)) for table in tables]
        ids, places = np.unique(entities, return_inverse=True)
        counts = np.diff(np.searchsorted(ids, self.sizes.owned_rows)).tolist()
        asked, asked_counts = self.group.all_to_all(ids.astype(np.int64), counts)
        found = []
        for table in tables:
            sent = table.numpy()[asked - self.owned.start]
            received = np.empty((len(ids), sent.shape[1]), sent.dtype)
            self.group.all_to_all_into(received, counts, sent, asked_counts)
            found.append(torch.from_numpy(received[places]))
        return found

    def initialise(self, model: Model, seed: int, more_heads: np.ndarray, threads: int = 1) -> None:
        """Fill the trained blocks with the model's seeded initial values, and zero everything else.

        `more_heads` says for each relation whether it has at least as many distinct heads as tails. A model
        may use that to choose the direction in which the relation starts.
        """

        def draw(index: int, block: Block, run: range) -> None:
            ids, run_seed = self.ids(block.scope), np.random.SeedSequence([seed, index, run.start])
            generator = torch.Generator().manual_seed(int(run_seed.generate_state(1)[0]))
            drawn, part = model.initial_rows(block, len(run), generator), overlap(run, ids)
            # Write through NumPy: torch refuses to change a tensor made in another thread's inference mode.
            self.values(block).numpy()[shifted(part, ids)] = drawn[shifted(part, run)].numpy()

        for index, block in enumerate(self.trained_blocks):
            ids = self.ids(block.scope)
            total = int(self.sizes.owned_rows[-1]) if block.scope == "entity" else ids.stop
            list(LocalExecutor(threads).map(partial(draw, index, block), _runs_over(ids, total)))
        for block in self.blocks:  # Zero the rest, since a damaged checkpoint may have been read in part.
            self.rows(block)[:, block.manifold.width * block.is_trained :] = 0
        more_heads = np.stack([more_heads, ~more_heads], 1)[:, : model.directions].ravel()
        model.orient(
            {block.name: self.values(block) for block in self.replicated_blocks}, torch.tensor(more_heads)
        )

    def _allocate(self, block: Block) -> Tensor:
        """Return a block's zeroed table, with columns for optimizer state and space for remote rows."""
        count = len(self.ids(block.scope)) + (self.sizes.remote_rows if block.scope == "entity" else 0)
        columns = block.manifold.width + state_width(self.optimizer, block.manifold.width) * block.is_trained
        # NumPy asks for huge pages, which matters when rows are read at random.
        return torch.from_numpy(np.zeros((count, columns), torch.empty(0, dtype=block.dtype).numpy().dtype))


def overlap(a: range, b: range) -> range:
    """Return the ids that are in both ranges."""
    return range(max(a.start, b.start), min(a.stop, b.stop))


def shifted(part: range, whole: range) -> slice:
    """Return the slice that selects the ids `part` from an array whose rows have the ids `whole`."""
    return slice(part.start - whole.start, part.stop - whole.start)


def _runs_over(ids: range, total: int) -> Iterator[range]:
    """Yield the aligned ranges of `_INITIAL_RUN` ids, below `total`, that together cover `ids`."""
    for start in range(ids.start - ids.start % _INITIAL_RUN, ids.stop, _INITIAL_RUN):
        yield range(start, min(start + _INITIAL_RUN, total))
