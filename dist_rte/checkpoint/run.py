"""A run's folder: what it holds, and which job may write to it."""

import json
import logging
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from dist_rte.checkpoint.integrity import read_verified
from dist_rte.checkpoint.manifest import Checkpoint, FinalEvaluation, Progress, RunManifest, ShardFile
from dist_rte.errors import DamagedError, InputError, SupersededError
from dist_rte.settings import Settings
from dist_rte.storage import Location

if TYPE_CHECKING:
    from dist_rte.data.prepared import PreparedGraph

logger = logging.getLogger(__name__)

_CLAIM_NAME = re.compile(r"\d{6}")
_CHECKPOINT_NAME = re.compile(r"\d{6}-\d{9}")


@dataclass(frozen=True)
class Run:
    location: Location

    @property
    def manifest_file(self) -> Location:
        return self.location / "run.json"

    @property
    def result_file(self) -> Location:
        return self.location / "result.json"

    @property
    def data(self) -> Location:
        return self.location / "data"

    @property
    def checkpoints(self) -> Location:
        return self.location / "checkpoints"

    @property
    def claims(self) -> Location:
        return self.location / "claims"

    def manifest(self) -> RunManifest:
        try:
            return RunManifest.read(self.manifest_file)
        except (FileNotFoundError, NotADirectoryError):
            state = "is not a run" if self.location.exists() else "does not exist"
            error: Exception = InputError(f"{self.location} {state}: give the --out folder of dist-rte train")
        except DamagedError as damage:
            error = damage
        for checkpoint in self.readable_checkpoints():
            logger.warning("Cannot use %s, so taking the copy in %s", self.manifest_file, checkpoint.name)
            return checkpoint.job
        raise error

    def settings(self) -> Settings:
        return self.manifest().parsed_settings()

    def graph(self) -> "PreparedGraph":
        from dist_rte.data.prepared import PreparedGraph  # status does not need numba

        graph = PreparedGraph.open(self.data)
        if self.manifest().data_fingerprint not in (None, graph.fingerprint):
            raise DamagedError(f"{self.data} is not the run's own data: train again to restore it")
        return graph

    def checkpoint_folders(self) -> list[str]:
        """Committed or not, newest first."""
        return sorted(filter(_CHECKPOINT_NAME.fullmatch, self.checkpoints.children()), reverse=True)

    def checkpoint_names(self) -> list[str]:
        """The committed checkpoints, newest first."""
        names = self.checkpoint_folders()
        return [name for name in names if (self.checkpoints / name / "manifest.json").exists()]

    def checkpoint(self, name: str) -> Checkpoint:
        try:
            return Checkpoint.read(self.checkpoints / name / "manifest.json")
        except FileNotFoundError:
            raise DamagedError(f"checkpoint {name} of {self.location} is missing") from None

    def read_shard_file(self, checkpoint: str, file: ShardFile) -> bytes:
        """Return the file's content, or raise a DamagedError if it is not as it was written."""
        return read_verified(self.checkpoints / checkpoint, file)

    def readable_checkpoints(self) -> Iterator[Checkpoint]:
        """Those whose manifest is whole, newest first."""
        for name in self.checkpoint_folders():
            with suppress(DamagedError):
                yield self.checkpoint(name)

    def commit(self, checkpoint: Checkpoint) -> None:
        checkpoint.write(self.checkpoints / checkpoint.name / "manifest.json")

    def latest_checkpoint(self) -> Checkpoint:
        """Damage is an error here. Only training falls back, since it can make up for what was lost."""
        run_id = self.manifest().run_id
        for checkpoint in map(self.checkpoint, self.checkpoint_names()):
            if checkpoint.job.run_id == run_id:
                return checkpoint
        raise InputError(f"{self.location} has no checkpoint yet")

    def has_finished(self, progress: Progress | None) -> bool:
        """A job may have been given more epochs since the checkpoint with this progress."""
        return bool(progress and progress.finished and progress.planned_epochs >= self.settings().epochs)

    def is_run_or_empty(self) -> bool:
        """Whether it is a run, or holds at most the claims of jobs that have not yet written run.json."""
        names = {name for name in self.location.children() if not name.startswith(".")}
        if self.manifest_file.name in names:
            with suppress(DamagedError):
                return bool(self.manifest())
        elif names == {self.claims.name} and self.claims.details()["type"] == "directory":
            return all(map(_CLAIM_NAME.fullmatch, self.claims.children()))
        return not names

    def discard(self) -> None:
        """Undo the start of a run that was refused."""
        self.data.remove()
        self.claims.remove()
        self.manifest_file.remove()
        if self.location.is_local:
            with suppress(OSError):
                Path(self.location.path).rmdir()

    def result(self) -> FinalEvaluation | None:
        """None also if it is damaged, since it can be worked out again."""
        try:
            return FinalEvaluation.read(self.result_file)
        except (FileNotFoundError, DamagedError):
            return None

    def result_of(self, checkpoint: str) -> FinalEvaluation | None:
        """None if the run's result is that of another checkpoint."""
        result = self.result()
        return result if result and result.checkpoint == checkpoint else None

    def new_token(self) -> "FencingToken":
        """Return a fencing token that has not been acquired yet. Nothing is written."""
        # A run may have been copied without its claims, and new checkpoints must still sort last.
        used = [int(name.partition("-")[0]) for name in self.checkpoint_folders()]
        used += [int(name) for name in self.claims.children() if _CLAIM_NAME.fullmatch(name)]
        return FencingToken(self, max(used, default=0), f"{time.time_ns():020d}-{uuid.uuid4().hex}")


@dataclass(frozen=True)
class FencingToken:
    """One attempt's fencing token. Its number is in its checkpoints' names, so attempts never mix files."""

    run: Run
    number: int
    job_id: str  # names the job, and sorts by when it began

    @property
    def file(self) -> Location:
        return self.run.claims / f"{self.number:06d}"

    def acquire(self) -> "FencingToken":
        """Take over, unless a job that began after this one has done so since this one arrived."""
        token = self._next()
        while not token.file.create(self.job_id.encode()):
            if token.file.read() > self.job_id.encode():
                self._give_way()
            token = token._next()
        return token

    def renew(self) -> "FencingToken":
        """For another attempt of the same job. It shuts out any frozen worker of the last attempt."""
        token = self._next()
        if not token.file.create(self.job_id.encode()):
            self._give_way()
        return token

    def check(self) -> None:
        # Numbers have no gaps, so this needs no listing.
        if self._next().file.exists():
            self._give_way()

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        """Whole each time: object storage cannot append, and a resumed run repeats some epochs."""
        self.check()
        lines = "".join(json.dumps(metrics) + "\n" for metrics in history)
        (self.run.location / "metrics.jsonl").write(lines.encode(), durable=False)

    def checkpoint_name(self, serial: int) -> str:
        return f"{self.number:06d}-{serial:09d}"

    def older_checkpoints(self) -> list[str]:
        """The folders, committed or not, that this or an earlier attempt made."""
        return [name for name in self.run.checkpoint_folders() if name < self._next().checkpoint_name(0)]

    def _next(self) -> "FencingToken":
        return replace(self, number=self.number + 1)

    def _give_way(self) -> NoReturn:
        raise SupersededError(f"a newer job has taken over {self.run.location}, so this one stops")
