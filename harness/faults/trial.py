"""A training run into which faults are injected, and the checks that must hold after each."""

import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dist_rte.checkpoint.run import Run
from dist_rte.errors import StoppedError
from dist_rte.storage import Location
from harness.driver import SAVED, DriverProcess
from harness.minio import MinioServer
from harness.ray_nodes import RayNodes

_SECONDS_TO_SEE_A_WRITE = 1


@dataclass(frozen=True)
class FaultSetup:
    """The Ray cluster, the MinIO server, the data and the settings that runs under faults share."""

    cluster: RayNodes
    minio: MinioServer
    data: Path
    settings: dict[str, Any]

    def train(self, out: str, **changes: Any) -> DriverProcess:
        """Start `dist-rte train` as a job on the cluster, and return its process."""
        settings = self.settings | changes
        return DriverProcess(
            "train", data=self.data, out=out, environment=self.cluster.job_environment, **settings
        )


class FaultTrial:
    """A running training job, with the means to time a fault and to check the recovery from it."""

    def __init__(self, stage: FaultSetup, out: str) -> None:
        self.stage, self.run = stage, Run(Location.of(out))
        self.damaged: set[str] = set()
        self.driver = stage.train(out)
        self.workers: list[psutil.Process] = []
        self.nodes: list[Any] = []
        self._attempt = ""  # the number of the attempt that last saved, which begins its checkpoints' names

    def aim(self, delay_seconds: float, at_a_write: bool) -> bool:
        """Find the job's workers and nodes, wait, and return whether a checkpoint is being written.

        With `at_a_write`, it waits a little longer for a write to begin. The workers are found first, because
        that takes longer than a write does.
        """
        self.workers, self.nodes = self.stage.cluster.workers(), self.stage.cluster.busy_nodes()
        time.sleep(delay_seconds)
        deadline = time.monotonic() + (_SECONDS_TO_SEE_A_WRITE if at_a_write else 0)
        while not (is_writing := self._is_writing()) and time.monotonic() < deadline:
            pass
        self.driver.skip_what_was_said()
        return is_writing

    def restart_driver(self, **changes: Any) -> None:
        """Check the job's log, kill its driver, and start the command again with these changed flags."""
        self._check_log()
        self.driver.close()
        self.driver = self.stage.train(self.run.location.url, **changes)

    def newest_whole_checkpoint(self) -> str:
        """Return the name of the newest undamaged checkpoint that the job has committed.

        Attempts after the one that was last seen to save may already be saving too, and do not count.
        """
        whole = set(self.run.checkpoint_names()) - self.damaged
        return max((name for name in whole if name.partition("-")[0] <= self._attempt), default="")

    def wait_until_saved(self) -> None:
        """Wait until the job logs its next checkpoint, and note which attempt saved it."""
        self._attempt = self.driver.wait_for(SAVED)[1].partition("-")[0]

    def wait_until_resumed(self, committed: str) -> None:
        """Wait until the job resumes and saves again. Fail if it went back to before `committed`."""
        loaded = self.driver.wait_for(r"Loaded checkpoint (\S+)\n")[1]
        assert loaded >= committed, f"{committed} was committed, but the job went back to {loaded}"
        self.wait_until_saved()

    def finish(self) -> None:
        """Stop the job, and run it again to the end of the epoch that it is in."""
        self.driver.process.terminate()
        assert self.driver.exit_status() == StoppedError.exit_status, self.driver.log
        self.restart_driver(epochs=self.run.latest_checkpoint().progress.position.epoch + 1)
        self.driver.summary()
        self._check_log()

    def _is_writing(self) -> bool:
        return not (self.run.checkpoints / self.run.checkpoint_folders()[0] / "manifest.json").exists()

    def _check_log(self) -> None:
        """Fail if the log has a traceback, or reports damage to a checkpoint that no fault has touched."""
        lost = set(re.findall(r"Cannot use checkpoint (\S+),", self.driver.log)) - self.damaged
        assert not lost, f"committed checkpoints were lost: {lost}"
        assert "Traceback" not in self.driver.log, self.driver.log
