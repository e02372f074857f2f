"""Rows in safetensors files, addressed by id, so that any number of workers can read them."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from dist_rte.checkpoint.integrity import FILES_AT_ONCE, expecting, read_verified
from dist_rte.checkpoint.manifest import ShardFile
from dist_rte.checkpoint.run import Run
from dist_rte.errors import InputError, StorageError
from dist_rte.models import Block
from dist_rte.parameter_server.shard import Shard, overlap, shifted
from dist_rte.storage import Location

# Small enough to bound memory, and to finish well within the deadline on a request.
FILE_BYTES = 16 << 20


def write_shard(shard: Shard, folder: Location) -> list[ShardFile]:
    """Write this worker's entities. The first worker also writes what is replicated."""

    def write(piece: tuple[Block, range]) -> ShardFile:
        block, ids = piece
        rows = shard.rows(block).numpy()[shifted(ids, shard.ids(block.scope))]
        values, state = np.split(rows, [block.manifold.width], axis=1)
        content = safetensors.numpy.save({"values": np.ascontiguousarray(values), "state": state.copy()})
        name = f"{block.name}-{ids.start:010d}.safetensors"
        (folder / name).write(content)
        digest = hashlib.sha256(content).hexdigest()
        return ShardFile(
            name=name, block=block.name, start=ids.start, stop=ids.stop, bytes=len(content), sha256=digest
        )

    return list(FILES_AT_ONCE.map(write, _pieces(shard)))


def _pieces(shard: Shard) -> Iterator[tuple[Block, range]]:
    for block in (block for block in shard.blocks if block.scope == "entity" or shard.group.rank == 0):
        table, ids = shard.tables[block.name], shard.ids(block.scope)
        step = max(1, FILE_BYTES // (table.shape[1] * table.element_size()))
        yield from ((block, ids[start : start + step]) for start in range(0, len(ids), step))


def read_file(folder: Location, file: ShardFile) -> dict[str, np.ndarray]:
    """Return a shard file's `values` and its optimizer `state`."""
    return safetensors.numpy.load(read_verified(folder, file))


def map_file(location: Location, size: int | None = None) -> Tensor:
    """Map a local file's bytes into memory, without reading them or keeping a file descriptor."""
    with expecting(location):
        try:
            size = location.details()["size"] if size is None else size
            return torch.from_file(location.path, shared=False, size=size, dtype=torch.uint8)
        except RuntimeError as error:
            location.details()  # torch has one error for all causes, and this tells if the file is missing
            raise StorageError(f"cannot read {location}: {error}") from None


def values_in(content: Tensor, block: Block) -> Tensor:
    """Return the `values` of a shard file as a view of its bytes."""
    # The length of the header, the header, and then the tensors.
    body = 8 + int.from_bytes(content[:8].numpy().tobytes(), "little")
    start, stop = json.loads(content[8:body].numpy().tobytes())["values"]["data_offsets"]
    return content[body + start : body + stop].view(block.dtype).view(-1, block.manifold.width)


def read_shard(shard: Shard, run: Run, checkpoint: str, files: list[ShardFile]) -> None:
    """Fill this worker's tables, with as much of the state as they have room for."""
    blocks = {block.name: block for block in shard.blocks}
    if differing := set(blocks) ^ {file.block for file in files}:
        raise InputError(
            f"{run.checkpoints / checkpoint} and this release's model differ in the blocks "
            f"{', '.join(sorted(differing))}"
        )

    def read(file: ShardFile) -> None:
        block, stored = blocks[file.block], range(file.start, file.stop)
        ids = shard.ids(block.scope)
        if part := overlap(stored, ids):
            arrays = safetensors.numpy.load(run.read_shard_file(checkpoint, file))
            rows = shard.rows(block).numpy()[shifted(part, ids)]
            values, state = np.split(rows, [block.manifold.width], axis=1)
            values[:] = arrays["values"][shifted(part, stored)]
            state[:] = arrays["state"][shifted(part, stored), : state.shape[1]]

    list(FILES_AT_ONCE.map(read, files))
