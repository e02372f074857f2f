"""A run's folder: what it holds, and which job may write to it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dist_rte.checkpoint.manifest import Checkpoint, Result, RunManifest
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError, SupersededError
from dist_rte.settings import Settings
from dist_rte.storage import Location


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

    def manifest(self) -> RunManifest:
        if not self.manifest_file.exists():
            raise InputError(
                f"{self.location} {'is not a run' if self.location.exists() else 'does not exist'}"
            )
        return RunManifest.read(self.manifest_file)

    def settings(self) -> Settings:
        return Settings.parse(self.manifest().settings)

    def graph(self) -> PreparedGraph:
        return PreparedGraph.open(self.data)

    def checkpoint_names(self) -> list[str]:
        """The committed checkpoints, newest first."""
        names = sorted(self.checkpoints.children(), reverse=True)
        return [name for name in names if (self.checkpoints / name / "manifest.json").exists()]

    def checkpoint(self, name: str) -> Checkpoint:
        try:
            return Checkpoint.read(self.checkpoints / name / "manifest.json")
        except FileNotFoundError:
            raise DamagedError(f"checkpoint {name} of {self.location} is missing") from None

    def commit(self, checkpoint: Checkpoint) -> None:
        checkpoint.write(self.checkpoints / checkpoint.name / "manifest.json")

    def latest_checkpoint(self) -> Checkpoint:
        self.manifest()
        for name in self.checkpoint_names():
            return self.checkpoint(name)
        raise InputError(f"{self.location} has no checkpoint yet")

    def discard(self) -> None:
        """Undo the start of a run that was refused."""
        self.data.remove()
        self.manifest_file.remove()
        if self.location.is_local:
            with suppress(OSError):
                Path(self.location.path).rmdir()

    def result(self) -> Result | None:
        """None also if it is damaged, since it can be worked out again."""
        try:
            return Result.read(self.result_file)
        except (FileNotFoundError, DamagedError):
            return None

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        """Whole each time: object storage cannot append, and a resumed run repeats some epochs."""
        (self.location / "metrics.jsonl").write("".join(json.dumps(line) + "\n" for line in history).encode())

    def claim(self) -> "Claim":
        """Take over from any job that has the run."""
        while True:
            claim = Claim(self, self.newest_claim() + 1, uuid.uuid4().hex)
            if claim.file.create(claim.token.encode()):
                return claim

    def newest_claim(self) -> int:
        return max((int(name) for name in (self.location / "claims").children() if name.isdigit()), default=0)


@dataclass(frozen=True)
class Claim:
    """One attempt's right to write. Its number is in its checkpoints' names, so attempts never mix files."""

    run: Run
    number: int
    token: str

    @property
    def file(self) -> Location:
        return self.run.location / "claims" / f"{self.number:06d}"

    def check(self) -> None:
        if self.run.newest_claim() > self.number:
            raise SupersededError(f"a newer job has taken over {self.run.location}, so this one stops")

    def renewed(self) -> "Claim":
        """For another attempt of the same job. It shuts out any frozen worker of the last attempt."""
        claim = Claim(self.run, self.number + 1, self.token)
        if not claim.file.create(claim.token.encode()):
            self.check()
        return claim

    def checkpoint_name(self, serial: int) -> str:
        return f"{self.number:06d}-{serial:06d}"

    def older_checkpoints(self) -> Iterator[str]:
        """The folders, committed or not, that this or an earlier attempt made."""
        for name in self.run.checkpoints.children():
            number, _, serial = name.partition("-")
            if number.isdigit() and serial.isdigit() and int(number) <= self.number:
                yield name
