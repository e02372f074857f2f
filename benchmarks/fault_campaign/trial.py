"""One run under faults, and what must hold after each."""

import hashlib
import re
import time
from dataclasses import dataclass
from typing import Any

import psutil

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_file
from dist_rte.storage import Location
from tests.fixtures.minio import MinioServer
from tests.fixtures.ray_driver import Driver
from tests.fixtures.ray_nodes import RayNodes

SAVED = r"Saved checkpoint (\S+) "
_SECONDS_TO_SEE_A_WRITE = 1


@dataclass(frozen=True)
class Stage:
    cluster: RayNodes
    minio: MinioServer
    settings: dict[str, Any]

    def train(self, out: str, **changes: Any) -> Driver:
        return Driver("train", out=out, environment=self.cluster.job_environment, **self.settings | changes)


class Trial:
    def __init__(self, stage: Stage, out: str) -> None:
        self.stage, self.run = stage, Run(Location.of(out))
        self.damaged: set[str] = set()
        self.driver = stage.train(out)
        self.workers: list[psutil.Process] = []
        self.nodes: list[Any] = []

    def aim(self, delay_seconds: float, at_a_write: bool) -> bool:
        """Find the victims first, since that takes longer than a write. Say whether one is under way."""
        self.workers, self.nodes = self.stage.cluster.workers(), self.stage.cluster.busy_nodes()
        time.sleep(delay_seconds)
        deadline = time.monotonic() + (_SECONDS_TO_SEE_A_WRITE if at_a_write else 0)
        while not (is_writing := self._is_writing()) and time.monotonic() < deadline:
            pass
        self.driver.skip_what_was_said()
        return is_writing

    def restart_driver(self) -> None:
        self._check_log()
        self.driver.close()
        self.driver = self.stage.train(self.run.location.url)

    def newest_whole_checkpoint(self) -> str:
        folders = (name for name in self.run.checkpoint_folders() if name not in self.damaged)
        return next(name for name in folders if (self.run.checkpoints / name / "manifest.json").exists())

    def _is_writing(self) -> bool:
        return not (self.run.checkpoints / self.run.checkpoint_folders()[0] / "manifest.json").exists()

    def is_near_the_end(self) -> bool:
        epochs = re.findall(r"^epoch (\d+) ", self.driver.log, re.MULTILINE)
        return bool(epochs) and int(epochs[-1]) > 0.8 * self.stage.settings["epochs"]

    def wait_until_resumed(self, committed: str) -> None:
        loaded = self.driver.wait_for(r"Loaded checkpoint (\S+)\n")[1]
        assert loaded >= committed, f"{committed} was committed, but the job went back to {loaded}"
        self.driver.wait_for(SAVED)

    def finish(self) -> str:
        self.driver.summary()
        self._check_log()
        return parameters_digest(self.run)

    def _check_log(self) -> None:
        lost = set(re.findall(r"Cannot use checkpoint (\S+),", self.driver.log)) - self.damaged
        assert not lost, f"committed checkpoints were lost: {lost}"
        assert "Traceback" not in self.driver.log, self.driver.log


def parameters_digest(run: Run) -> str:
    """Of the last checkpoint's values, whichever workers wrote them."""
    checkpoint, digest = run.latest_checkpoint(), hashlib.sha256()
    for file in sorted(checkpoint.shards, key=lambda file: (file.block, file.start)):
        digest.update(read_file(run.checkpoints / checkpoint.name, file)["values"].tobytes())
    return digest.hexdigest()
