"""A checkpoint's values: read a file at a time as they are needed, or held by several workers."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from dist_rte.checkpoint.manager import load
from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.snapshot import RunSnapshot
from dist_rte.executor import LocalExecutor
from dist_rte.models import Block, Model
from dist_rte.parameter_server.group import SoloGroup, WorkerGroup
from dist_rte.parameter_server.shard import overlap, shifted
from dist_rte.training.allocation import allocate

_REMOTE_FILES_IN_MEMORY = 32
_MOST_ROWS_IN_A_PIECE = 1 << 17


class Parameters:
    """Each file is verified when it is first used. Local ones are mapped, and so take no memory of ours."""

    group: WorkerGroup = SoloGroup()

    def __init__(self, run: Run, checkpoint: str, blocks: list[Block]) -> None:
        self._blocks, snapshot = blocks, RunSnapshot.of(run, checkpoint)
        self._entity_blocks = [block for block in blocks if block.scope == "entity"]
        files = sorted(snapshot.model.shards, key=lambda file: file.start)
        self._files = {block.name: [file for file in files if file.block == block.name] for block in blocks}
        self._values = lru_cache(None if run.location.is_local else _REMOTE_FILES_IN_MEMORY)(snapshot.values)

    def entities(self, ids: np.ndarray) -> dict[str, Tensor]:
        return {block.name: self.rows(block, ids) for block in self._entity_blocks}

    def relations(self, ids: np.ndarray) -> dict[str, Tensor]:
        """With a copy of the global rows for each."""
        return {
            block.name: self.rows(block, ids * (block.scope == "relation"))
            for block in self._blocks
            if block.scope != "entity"
        }

    def rows(self, block: Block, ids: np.ndarray) -> Tensor:
        files, ids = self._files[block.name], np.asarray(ids, np.int64)
        file_of = np.searchsorted([file.stop for file in files], ids, side="right")
        rows, order = torch.empty(len(ids), block.manifold.width, dtype=block.dtype), np.argsort(file_of)

        def fill(places: np.ndarray) -> None:
            file = files[file_of[places[0]]]
            rows.numpy()[places] = self._values(file, block).numpy()[ids[places] - file.start]

        by_file = list(filter(len, np.split(order, np.flatnonzero(np.diff(file_of[order])) + 1)))
        # Verifying a file costs far more than taking its rows.
        list((LocalExecutor().map if len(by_file) > 2 else map)(fill, by_file))
        return rows

    def pieces(self) -> list[range]:
        """The entities that this worker searches, in pieces that follow the files."""
        return [ids for file in self._files[self._blocks[0].name] for ids in _cut(file.start, file.stop)]

    def piece(self, ids: range) -> dict[str, Tensor]:
        """The rows of one of the pieces, to be read only."""
        return {block.name: self._span(block, ids) for block in self._entity_blocks}

    def _span(self, block: Block, ids: range) -> Tensor:
        parts = [
            self._values(file, block)[shifted(part, stored)]
            for file in self._files[block.name]
            if (part := overlap(stored := range(file.start, file.stop), ids))
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)


class SpreadParameters(Parameters):
    """Each worker holds a range of the entities. All of them must call `entities` together."""

    def __init__(self, run: Run, checkpoint: str, model: Model, group: WorkerGroup) -> None:
        super().__init__(run, checkpoint, model.blocks())
        without_state = run.settings().model_copy(update={"optimizer": "sgd"})
        self.group, self._shard = group, allocate(model, run.graph(), without_state, group)
        load(run, checkpoint, self._shard)

    def entities(self, ids: np.ndarray) -> dict[str, Tensor]:
        return self._shard.look_up(ids)

    def pieces(self) -> list[range]:
        return _cut(self._shard.owned.start, self._shard.owned.stop)

    def _span(self, block: Block, ids: range) -> Tensor:
        return self._shard.values(block)[shifted(ids, self._shard.owned)]


def _cut(start: int, stop: int) -> list[range]:
    return [range(*ends) for ends in pairwise([*range(start, stop, _MOST_ROWS_IN_A_PIECE), stop])]
