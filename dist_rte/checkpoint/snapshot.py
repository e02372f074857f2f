"""A run as it was when a model was loaded from it, so that further training cannot change the answers."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from dist_rte.checkpoint.manifest import Checkpoint, FinalEvaluation, ShardFile
from dist_rte.checkpoint.run import FILES_AT_ONCE, Run, verify
from dist_rte.checkpoint.shards import map_file, values_in
from dist_rte.errors import DamagedError, StorageError
from dist_rte.models import Block
from dist_rte.settings import Settings

if TYPE_CHECKING:
    from dist_rte.data.prepared import PreparedGraph

# Linux allows a process 65,530 mappings by default, and a file is mapped once more when it is used.
_MOST_FILES_TO_MAP = 1 << 14
_MOST_BYTES_TO_DOWNLOAD = 64 << 20


@dataclass(frozen=True, eq=False)
class RunSnapshot(Run):
    """A run whose settings, result and model checkpoint stay readable after training has deleted them.

    Local shard files are mapped, which reads nothing and keeps their content once they are unlinked.
    Object storage has no such means, so a small checkpoint is downloaded. Reading a deleted file that
    is not held raises a DamagedError which says to load the run again.
    """

    model: Checkpoint
    _settings: Settings
    _result: FinalEvaluation | None
    _held: dict[str, Tensor] = field(repr=False)  # the bytes of shard files, by name

    @classmethod
    def of(cls, run: Run, checkpoint: str) -> "RunSnapshot":
        """Return a snapshot of `run` whose model is the named checkpoint."""
        if isinstance(run, RunSnapshot) and run.model.name == checkpoint:
            return run
        model = run.checkpoint(checkpoint)
        return cls(run.location, model, run.settings(), run.result_of(checkpoint), _hold(run, model))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the held files. The checksums still tie a worker's copy to the same model."""
        return RunSnapshot, (self.location, self.model, self._settings, self._result, {})

    def settings(self) -> Settings:
        return self._settings

    def graph(self) -> "PreparedGraph":
        graph = super().graph()
        if self.model.job.data_fingerprint not in (None, graph.fingerprint):
            raise DamagedError(f"{self.location} no longer has the data of this model: load it again")
        return graph

    def checkpoint(self, name: str) -> Checkpoint:
        return self.model if name == self.model.name else super().checkpoint(name)

    def result_of(self, checkpoint: str) -> FinalEvaluation | None:
        return self._result if checkpoint == self.model.name else super().result_of(checkpoint)

    def read_shard_file(self, checkpoint: str, file: ShardFile) -> bytes:
        if checkpoint != self.model.name:
            return super().read_shard_file(checkpoint, file)
        if self.location.is_local or file.name not in self._held:
            try:
                return super().read_shard_file(checkpoint, file)
            except DamagedError as error:
                self._require_held(file, error)
        return self._verified(self._held[file.name], file).numpy().tobytes()

    def values(self, file: ShardFile, block: Block) -> Tensor:
        """Return one shard file's parameters, [rows, width], verified. A local file is not copied."""
        if not self.location.is_local:
            content = self._held.get(file.name)
            if content is None:
                content = _as_tensor(self.read_shard_file(self.model.name, file))
            return values_in(content, block)
        try:
            # The held mapping would crash the process if the file had since been cut short in place.
            content = self._verified(map_file(self.checkpoints / self.model.name / file.name), file)
        except DamagedError as error:
            self._require_held(file, error)
            content = self._verified(self._held[file.name], file)
        return values_in(content, block)

    def _verified(self, content: Tensor, file: ShardFile) -> Tensor:
        verify(content.numpy().data, self.checkpoints / self.model.name / file.name, file)
        return content

    def _require_held(self, file: ShardFile, error: DamagedError) -> None:
        """After a failed read, raise a DamagedError unless the snapshot's copy can replace a deleted file."""
        stored = None
        with suppress(DamagedError):
            stored = super().checkpoint(self.model.name)
        if stored and stored.shards == self.model.shards:
            raise error
        if file.name not in self._held:
            raise DamagedError(
                f"this model was loaded from checkpoint {self.model.name} of {self.location}, which has been "
                "deleted since, as happens when training goes on: load the run again"
            ) from None


def _hold(run: Run, checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Return the bytes of a checkpoint's shard files by name, if they are cheap to map or download.

    A damaged file is left out, so that only a query which needs it fails.
    """
    held, files = {}, checkpoint.shards

    def download(file: ShardFile) -> None:
        with suppress(DamagedError):
            held[file.name] = _as_tensor(run.read_shard_file(checkpoint.name, file))

    if run.location.is_local:
        for file in files if len(files) <= _MOST_FILES_TO_MAP else []:
            with suppress(DamagedError, StorageError):
                held[file.name] = map_file(run.checkpoints / checkpoint.name / file.name, file.bytes)
    elif sum(file.bytes for file in files) <= _MOST_BYTES_TO_DOWNLOAD:
        list(FILES_AT_ONCE.map(download, files))
    return held


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
