"""A checkpoint's parameters for queries: read from its files on demand, or sharded over several workers."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_shard
from dist_rte.checkpoint.snapshot import RunSnapshot
from dist_rte.data.structure import grid_of
from dist_rte.errors import DamagedError
from dist_rte.executor import LocalExecutor
from dist_rte.formulas.optimizers import SGD
from dist_rte.models import Block, Model
from dist_rte.parameter_server.group import SoloGroup, WorkerGroup
from dist_rte.parameter_server.shard import Shard, Sizes, overlap, shifted

_REMOTE_FILES_IN_MEMORY = 32
_MOST_ROWS_IN_A_PIECE = 1 << 17


class Parameters:
    """Reads the parameters of one checkpoint in one process, a file at a time as they are needed.

    Each file's checksum is verified when it is first used. Local files are memory-mapped, and of remote ones
    only the most recently used are kept.
    """

    group: WorkerGroup = SoloGroup()

    def __init__(self, run: Run, checkpoint: str, blocks: list[Block]) -> None:
        self._blocks, snapshot = blocks, RunSnapshot.of(run, checkpoint)
        self._entity_blocks = [block for block in blocks if block.scope == "entity"]
        files = sorted(snapshot.model.shards, key=lambda file: file.start)
        self._files = {block.name: [file for file in files if file.block == block.name] for block in blocks}
        self._values = lru_cache(None if run.location.is_local else _REMOTE_FILES_IN_MEMORY)(snapshot.values)

    def entities(self, ids: np.ndarray) -> dict[str, Tensor]:
        """Return a copy of the parameters of these entities, by block name."""
        return {block.name: self.rows(block, ids) for block in self._entity_blocks}

    def relations(self, ids: np.ndarray) -> dict[str, Tensor]:
        """Return a copy of these rows of the relation tables by block name, with the global row for each."""
        return {
            block.name: self.rows(block, ids * (block.scope == "relation"))
            for block in self._blocks
            if block.scope != "entity"
        }

    def relation_tables(self) -> dict[str, Tensor]:
        """Return the whole table of each relation block and each global block, by name."""
        return {
            block.name: self.rows(block, np.arange(self._files[block.name][-1].stop))
            for block in self._blocks
            if block.scope != "entity"
        }

    def rows(self, block: Block, ids: np.ndarray) -> Tensor:
        """Return a copy of the rows `ids` of one block, [ids, width]."""
        files, ids = self._files[block.name], np.asarray(ids, np.int64)
        file_of = np.searchsorted([file.stop for file in files], ids, side="right")
        rows, order = torch.empty(len(ids), block.manifold.width, dtype=block.dtype), np.argsort(file_of)

        def fill(indices: np.ndarray) -> None:
            file = files[file_of[indices[0]]]
            rows.numpy()[indices] = self._values(file, block).numpy()[ids[indices] - file.start]

        by_file = list(filter(len, np.split(order, np.flatnonzero(np.diff(file_of[order])) + 1)))
        # Verifying a file costs far more than taking its rows, so many files are worth threads.
        list((LocalExecutor().map if len(by_file) > 2 else map)(fill, by_file))
        return rows

    def pieces(self) -> list[range]:
        """Return the entity ids that this worker searches, as bounded ranges that follow the files."""
        return [ids for file in self._files["embedding"] for ids in _cut(file.start, file.stop)]

    def piece(self, ids: range) -> dict[str, Tensor]:
        """Return the parameters of a range of entities, by block name. They may be views: do not write."""
        return {block.name: self._span(block, ids) for block in self._entity_blocks}

    def _span(self, block: Block, ids: range) -> Tensor:
        """Return a range of one block's rows, which is copied only if it lies in several files."""
        parts = [
            self._values(file, block)[shifted(part, stored)]
            for file in self._files[block.name]
            if (part := overlap(stored := range(file.start, file.stop), ids))
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)


class ShardedParameters(Parameters):
    """`Parameters` for a group of workers, each of which holds a range of the entities in memory.

    All workers must call `entities` together, since it fetches rows from their owners.
    """

    def __init__(self, run: Run, checkpoint: str, model: Model, group: WorkerGroup) -> None:
        super().__init__(run, checkpoint, model.blocks())
        graph = run.graph()
        sizes = Sizes(grid_of(graph).owned_rows(group.size), graph.relations * model.directions)
        # SGD has no optimizer state, so the shard takes memory for the values alone.
        self.group, self._shard = group, Shard(self._entity_blocks, SGD, sizes, group)
        files, damage = [file for block in self._entity_blocks for file in self._files[block.name]], None
        try:
            read_shard(self._shard, run, checkpoint, files)
        except DamagedError as error:
            damage = str(error)
        # All workers fail alike, or the others would wait for the one that met the damage.
        if found := next(filter(None, group.all_gather(damage)), None):
            raise DamagedError(found)

    def entities(self, ids: np.ndarray) -> dict[str, Tensor]:
        return self._shard.look_up(ids)

    def pieces(self) -> list[range]:
        return _cut(self._shard.owned.start, self._shard.owned.stop)

    def _span(self, block: Block, ids: range) -> Tensor:
        return self._shard.values(block)[shifted(ids, self._shard.owned)]


def _cut(start: int, stop: int) -> list[range]:
    """Return the ids from `start` up to `stop` as ranges of at most `_MOST_ROWS_IN_A_PIECE`."""
    return [range(*ends) for ends in pairwise([*range(start, stop, _MOST_ROWS_IN_A_PIECE), stop])]
