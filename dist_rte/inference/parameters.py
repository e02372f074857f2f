"""A checkpoint's values, read a file at a time as they are needed."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from dist_rte.checkpoint.manifest import ShardFile
from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_file
from dist_rte.models import Block

_FILES_IN_MEMORY = 32


class Parameters:
    def __init__(self, run: Run, checkpoint: str, blocks: list[Block]) -> None:
        self._blocks, self._folder = blocks, run.checkpoints / checkpoint
        files = sorted(run.checkpoint(checkpoint).shards, key=lambda file: file.start)
        self._files = {block.name: [file for file in files if file.block == block.name] for block in blocks}
        self._values = lru_cache(_FILES_IN_MEMORY)(self._read)

    def entities(self, ids: np.ndarray) -> dict[str, Tensor]:
        return {block.name: self._rows(block, ids) for block in self._blocks if block.scope == "entity"}

    def relations(self, ids: np.ndarray) -> dict[str, Tensor]:
        """With a copy of the global rows for each."""
        return {
            block.name: self._rows(block, ids * (block.scope == "relation"))
            for block in self._blocks
            if block.scope != "entity"
        }

    def entity_ranges(self) -> Iterator[np.ndarray]:
        """All entities, in pieces that follow the files."""
        return (np.arange(file.start, file.stop) for file in self._files[self._blocks[0].name])

    def _rows(self, block: Block, ids: np.ndarray) -> Tensor:
        files = self._files[block.name]
        file_of = np.searchsorted([file.stop for file in files], ids, side="right")
        rows = torch.empty(len(ids), block.manifold.width, dtype=block.dtype)
        for index in np.unique(file_of):
            rows.numpy()[file_of == index] = self._values(files[index])[
                ids[file_of == index] - files[index].start
            ]
        return rows

    def _read(self, file: ShardFile) -> np.ndarray:
        return read_file(self._folder, file)["values"]
