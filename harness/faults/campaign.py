"""Strike one run with fault after fault, and compare it with an undisturbed one."""

import sys
import tempfile
from random import Random
from typing import Any, NamedTuple

from dist_rte.checkpoint.run import Run
from dist_rte.jobs.training import train
from dist_rte.storage import Location
from harness.digest import parameters_digest
from harness.faults.kinds import ON_MINIO
from harness.faults.trial import Stage, Trial
from harness.threads import Threads

NODES = 3
_LONGEST_DELAY_SECONDS = 0.3


class Recovery(NamedTuple):
    run: str
    kind: str
    during_a_write: bool
    seconds: float


def settings_for(stall_seconds: float) -> dict[str, Any]:
    """Checkpoints come every few rounds, so most lie within an epoch.

    A job of fixed length would race the faults to its end. So it has no end until the last of them, and
    a constant rate makes its bits independent of the length that it is then given.
    """
    return {
        "model": "rte",
        "workers": 2,
        "threads": 1,
        "epochs": 10**6,
        "lr_decay": "none",
        "validate_every": 0,
        "checkpoint_every_seconds": 0.1,
        "stall_seconds": stall_seconds,
    }


def under_faults(stage: Stage, out: str, kinds: list[str], random: Random) -> list[Recovery]:
    """Fails unless the run finishes, and loses no committed checkpoint on the way."""
    trial, recoveries = Trial(stage, out), []
    try:
        # One checkpoint to damage, and one to fall back on.
        for _ in range(2):
            trial.wait_until_saved()
        for kind in kinds:
            is_writing = trial.aim(random.uniform(0, _LONGEST_DELAY_SECONDS), random.random() < 0.5)
            seconds = ON_MINIO[kind](trial, random)
            print(f"{out}: {kind}, saving again after {seconds:.1f} s", file=sys.stderr)
            recoveries.append(Recovery(out, kind, is_writing, seconds))
        trial.finish()
    finally:
        trial.driver.close()
    return recoveries


def equals_an_undisturbed_run(stage: Stage, out: str) -> bool:
    """Of the same length, bit for bit."""
    run = Run(Location.of(out))
    settings = stage.settings | {"epochs": run.settings().epochs, "checkpoint_every_seconds": None}
    with tempfile.TemporaryDirectory() as scratch:
        undisturbed, _ = train(stage.data, scratch, settings, cluster=Threads())
        return parameters_digest(run) == parameters_digest(undisturbed)
