"""A checkpoint's parameters: safetensors files of id ranges, which any number of workers can read."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from dist_rte.checkpoint.manifest import ShardFile
from dist_rte.checkpoint.run import FILES_AT_ONCE, Run, missing_as_damage, read_verified
from dist_rte.errors import InputError, StorageError
from dist_rte.models import Block
from dist_rte.parameter_server.shard import Shard, overlap, shifted
from dist_rte.storage import Location

# Small enough to bound memory, and to finish well within the deadline on a request.
FILE_BYTES = 16 << 20
_SAFETENSORS_DTYPES = {torch.float16: "F16", torch.float32: "F32", torch.float64: "F64"}


def write_shard(shard: Shard, folder: Location) -> list[ShardFile]:
    """Write this worker's rows and their optimizer state into `folder`, and return the files.

    Each worker writes the entities that it owns. The first also writes the blocks that all workers share.
    """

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
    """Yield the block and the range of ids of each file that this worker writes."""
    for block in (block for block in shard.blocks if block.scope == "entity" or shard.group.rank == 0):
        table, ids = shard.tables[block.name], shard.ids(block.scope)
        step = max(1, FILE_BYTES // (table.shape[1] * table.element_size()))
        yield from ((block, ids[start : start + step]) for start in range(0, len(ids), step))


def read_file(folder: Location, file: ShardFile) -> dict[str, np.ndarray]:
    """Return a shard file's arrays by name: `values`, the parameters, and `state`, the optimizer's."""
    return safetensors.numpy.load(read_verified(folder, file))


def map_file(location: Location, size: int | None = None) -> Tensor:
    """Return a local file as a memory-mapped tensor of bytes. No file descriptor stays open."""
    with missing_as_damage(location):
        try:
            size = location.details()["size"] if size is None else size
            return torch.from_file(location.path, shared=False, size=size, dtype=torch.uint8)
        except RuntimeError as error:
            location.details()  # torch has one error for all causes, and this tells if the file is missing
            raise StorageError(f"cannot read {location}: {error}") from None


def values_in(content: Tensor, block: Block) -> Tensor:
    """Return the parameters in a shard file, [rows, width], as a view of the file's bytes, `content`."""
    return (
        content[_locate_values(content.numpy().data, block)].view(block.dtype).view(-1, block.manifold.width)
    )


def _locate_values(content: bytes | memoryview, block: Block) -> slice:
    """Return the byte range of `values` in a shard file.

    Raise an InputError if the file has a tensor that this release does not know, or if its values have
    another precision or width than `block`.
    """
    # A safetensors file is the length of its header, the header in JSON, and then the tensors.
    body = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8:body]))
    stored = {name: tensor.get("dtype") for name, tensor in header.items()}
    values, precision = header.get("values", {}), _SAFETENSORS_DTYPES[block.dtype]
    if stored != {"values": precision, "state": precision} or values["shape"][1:] != [block.manifold.width]:
        raise InputError(
            f"the block {block.name} is stored as {stored} with values of shape {values.get('shape')}, but "
            f"this release expects {precision} rows of {block.manifold.width} numbers: upgrade dist-rte"
        )
    start, stop = values["data_offsets"]
    return slice(body + start, body + stop)


def read_shard(shard: Shard, run: Run, checkpoint: str, files: list[ShardFile]) -> None:
    """Load this worker's rows from a checkpoint's files into `shard`.

    A shard without columns for optimizer state, as for evaluation, gets only the parameters.
    """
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
            content = run.read_shard_file(checkpoint, file)
            _locate_values(content, block)  # or the copy below would convert another precision silently
            arrays = safetensors.numpy.load(content)
            del content
            rows = shard.rows(block).numpy()[shifted(part, ids)]
            values, state = np.split(rows, [block.manifold.width], axis=1)
            values[:] = arrays["values"][shifted(part, stored)]
            state[:] = arrays["state"][shifted(part, stored), : state.shape[1]]

    list(FILES_AT_ONCE.map(read, files))
