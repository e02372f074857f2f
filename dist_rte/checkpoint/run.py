"""A run's folder: reading and verifying its files, and the fencing token that lets one job write to it."""

import hashlib
import json
import logging
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from dist_rte.checkpoint.manifest import Checkpoint, FinalEvaluation, Progress, RunManifest, ShardFile
from dist_rte.errors import DamagedError, InputError, SupersededError
from dist_rte.executor import LocalExecutor
from dist_rte.settings import Settings
from dist_rte.storage import Location

if TYPE_CHECKING:
    from dist_rte.data.prepared import PreparedGraph

logger = logging.getLogger(__name__)

FILES_AT_ONCE = LocalExecutor(slots=3)  # reads and writes shard files

_TOKEN_NAME = re.compile(r"\d{6}")
_CHECKPOINT_NAME = re.compile(r"\d{6}-\d{9}")


@dataclass(frozen=True)
class Run:
    """The folder of a training run, on disk or at a URL. Each method reads the folder as it is now."""

    location: Location

    @property
    def manifest_file(self) -> Location:
        return self.location / "run.json"

    @property
    def result_file(self) -> Location:
        return self.location / "result.json"

    @property
    def data(self) -> Location:
        """The folder of the run's own prepared graph."""
        return self.location / "data"

    @property
    def checkpoints(self) -> Location:
        return self.location / "checkpoints"

    @property
    def tokens(self) -> Location:
        """The folder with a numbered file for each fencing token that was acquired on this run."""
        return self.location / "claims"

    def manifest(self) -> RunManifest:
        """Return the content of run.json, or the copy in a checkpoint if that file is lost or damaged."""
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
        """Open the run's prepared graph. Raise a DamagedError if another graph has replaced it."""
        from dist_rte.data.prepared import PreparedGraph  # status does not need numba

        graph = PreparedGraph.open(self.data)
        if self.manifest().data_fingerprint not in (None, graph.fingerprint):
            raise DamagedError(f"{self.data} is not the run's own data: train again to restore it")
        return graph

    def checkpoint_folders(self) -> list[str]:
        """Return the names of all checkpoint folders, committed or not, newest first."""
        return sorted(filter(_CHECKPOINT_NAME.fullmatch, self.checkpoints.children()), reverse=True)

    def checkpoint_names(self) -> list[str]:
        """Return the names of the checkpoints that have a manifest, newest first."""
        names = self.checkpoint_folders()
        return [name for name in names if (self.checkpoints / name / "manifest.json").exists()]

    def checkpoint(self, name: str) -> Checkpoint:
        """Return the named checkpoint's manifest. Raise a DamagedError if it is missing or damaged."""
        try:
            return Checkpoint.read(self.checkpoints / name / "manifest.json")
        except FileNotFoundError:
            raise DamagedError(f"checkpoint {name} of {self.location} is missing") from None

    def read_shard_file(self, checkpoint: str, file: ShardFile) -> bytes:
        """Return the bytes of a shard file. Raise a DamagedError if they are not as they were written."""
        return read_verified(self.checkpoints / checkpoint, file)

    def readable_checkpoints(self) -> Iterator[Checkpoint]:
        """Yield each checkpoint manifest that is whole, newest first. Shard files are not verified."""
        for name in self.checkpoint_folders():
            with suppress(DamagedError):
                yield self.checkpoint(name)

    def commit(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint's manifest, which makes the checkpoint count. Its shards must be written."""
        checkpoint.write(self.checkpoints / checkpoint.name / "manifest.json")

    def latest_checkpoint(self) -> Checkpoint:
        """Return the manifest of the run's newest committed checkpoint.

        A damaged manifest raises a DamagedError. Only training falls back to an older checkpoint, since only
        training can make up for what was lost.
        """
        run_id = self.manifest().run_id
        for checkpoint in map(self.checkpoint, self.checkpoint_names()):
            if checkpoint.job.run_id == run_id:
                return checkpoint
        raise InputError(f"{self.location} has no checkpoint yet")

    def has_finished(self, progress: Progress | None) -> bool:
        """Return whether a checkpoint's progress is finished, and no later job asked for more epochs."""
        return bool(progress and progress.finished and progress.planned_epochs >= self.settings().epochs)

    def is_run_or_empty(self) -> bool:
        """Return whether a job may train in this folder: it holds a run, or none of the user's files.

        The fencing tokens of jobs that have not yet written run.json, and hidden files, do not count.
        """
        names = {name for name in self.location.children() if not name.startswith(".")}
        if self.manifest_file.name in names:
            with suppress(DamagedError):
                return bool(self.manifest())
        elif names == {self.tokens.name} and self.tokens.details()["type"] == "directory":
            return all(map(_TOKEN_NAME.fullmatch, self.tokens.children()))
        return not names

    def discard(self) -> None:
        """Delete what a new run wrote before its input was refused: data, fencing tokens and run.json."""
        self.data.remove()
        self.tokens.remove()
        self.manifest_file.remove()
        if self.location.is_local:
            with suppress(OSError):
                Path(self.location.path).rmdir()

    def result(self) -> FinalEvaluation | None:
        """Return the content of result.json, or None if it is missing or damaged and must be computed."""
        try:
            return FinalEvaluation.read(self.result_file)
        except (FileNotFoundError, DamagedError):
            return None

    def result_of(self, checkpoint: str) -> FinalEvaluation | None:
        """Return the content of result.json if it evaluates the named checkpoint, and otherwise None."""
        result = self.result()
        return result if result and result.checkpoint == checkpoint else None

    def new_token(self) -> "FencingToken":
        """Return a fencing token that has not been acquired yet. Nothing is written."""
        # A run may have been copied without its fencing tokens, and new checkpoints must still sort last.
        used = [int(name.partition("-")[0]) for name in self.checkpoint_folders()]
        used += [int(name) for name in self.tokens.children() if _TOKEN_NAME.fullmatch(name)]
        return FencingToken(self, max(used, default=0), f"{time.time_ns():020d}-{uuid.uuid4().hex}")


@dataclass(frozen=True)
class FencingToken:
    """The right of one attempt at training to write to a run, until a later attempt takes over.

    An attempt acquires a token by creating the file with the next number, and stops when it sees a higher
    one. The number is in the names of its checkpoints, so two attempts never write the same files.
    """

    run: Run
    number: int
    job_id: str  # unique to the job, and sorts by the time at which it began

    @property
    def file(self) -> Location:
        """The file whose creation acquires this token. It holds the job's id."""
        return self.run.tokens / f"{self.number:06d}"

    def acquire(self) -> "FencingToken":
        """Take over the run, and return the acquired token, which has the next free number.

        Raise a SupersededError if a job that began later has acquired a token since this one was made.
        """
        token = self._next()
        while not token.file.create(self.job_id.encode()):
            if token.file.read() > self.job_id.encode():
                self._raise_superseded()
            token = token._next()
        return token

    def renew(self) -> "FencingToken":
        """Return the next token, for a retry of the same job. It shuts out the last attempt's workers.

        Raise a SupersededError if another job has acquired that token.
        """
        token = self._next()
        if not token.file.create(self.job_id.encode()):
            self._raise_superseded()
        return token

    def check(self) -> None:
        """Raise a SupersededError if a later attempt has taken over the run."""
        # Numbers have no gaps, so this needs no listing.
        if self._next().file.exists():
            self._raise_superseded()

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        """Replace the run's metrics.jsonl with a line for each epoch, unless the run was taken over.

        The whole file is written, because object storage cannot append and a resumed run repeats epochs.
        """
        self.check()
        lines = "".join(json.dumps(metrics) + "\n" for metrics in history)
        (self.run.location / "metrics.jsonl").write(lines.encode(), durable=False)

    def checkpoint_name(self, serial: int) -> str:
        """Return the folder name of this attempt's checkpoint number `serial`. Names sort by age."""
        return f"{self.number:06d}-{serial:09d}"

    def older_checkpoints(self) -> list[str]:
        """Return the names of the checkpoint folders that this or an earlier attempt made, newest first."""
        return [name for name in self.run.checkpoint_folders() if name < self._next().checkpoint_name(0)]

    def _next(self) -> "FencingToken":
        return replace(self, number=self.number + 1)

    def _raise_superseded(self) -> NoReturn:
        raise SupersededError(f"a newer job has taken over {self.run.location}, so this one stops")


def verify(content: bytes | memoryview, location: Location, file: ShardFile) -> None:
    """Raise a DamagedError unless `content`, read from `location`, has the shard file's checksum."""
    _require_checksum(hashlib.sha256(content).hexdigest(), location, file)


def read_verified(folder: Location, file: ShardFile) -> bytes:
    """Return the bytes of a shard file in `folder`. Raise a DamagedError if it is missing or damaged."""
    with missing_as_damage(folder / file.name) as location:
        content = location.read()
    verify(content, location, file)
    return content


def verify_stored(folder: Location, files: list[ShardFile]) -> None:
    """Raise a DamagedError if a shard file in `folder` is missing or damaged. None is kept in memory."""

    def check(file: ShardFile) -> None:
        with missing_as_damage(folder / file.name) as location:
            _require_checksum(location.sha256(), location, file)

    list(FILES_AT_ONCE.map(check, files))


@contextmanager
def missing_as_damage(location: Location) -> Iterator[Location]:
    """Yield `location`, and turn a FileNotFoundError in the block into a DamagedError that names it."""
    try:
        yield location
    except FileNotFoundError:
        raise DamagedError(f"{location} is missing") from None


def _require_checksum(sha256: str, location: Location, file: ShardFile) -> None:
    if sha256 != file.sha256:
        raise DamagedError(f"{location} is damaged: its checksum does not match")
