"""Inject a series of faults into one run, and compare its parameters with those of an undisturbed run."""

import sys
import tempfile
from random import Random
from typing import Any, NamedTuple

from dist_rte.checkpoint.run import Run
from dist_rte.jobs.training import train
from dist_rte.storage import Location
from harness.digest import parameters_digest
from harness.faults.kinds import ON_MINIO
from harness.faults.trial import FaultSetup, FaultTrial
from harness.threads import Threads

NODES = 3
_LONGEST_DELAY_SECONDS = 0.3


class Recovery(NamedTuple):
    """One injected fault, and the seconds from it until the run saved a checkpoint again."""

    run: str
    kind: str
    during_a_write: bool
    seconds: float


def settings_for(stall_seconds: float) -> dict[str, Any]:
    """Return the settings of a run under faults. It saves every few rounds, so mostly within an epoch.

    A job of fixed length might end before the faults do, so this one is given its real length only after the
    last of them. A constant learning rate makes its parameters independent of that length.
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


def under_faults(stage: FaultSetup, out: str, kinds: list[str], random: Random) -> list[Recovery]:
    """Train a run in `out`, inject a fault of each of the `kinds`, and return how it recovered from each.

    This fails unless the run finishes, and loses no committed checkpoint on the way.
    """
    trial, recoveries = FaultTrial(stage, out), []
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


def equals_an_undisturbed_run(stage: FaultSetup, out: str) -> bool:
    """Return whether the run in `out` has exactly the parameters of an equally long run without faults."""
    run = Run(Location.of(out))
    settings = stage.settings | {"epochs": run.settings().epochs, "checkpoint_every_seconds": None}
    with tempfile.TemporaryDirectory() as scratch:
        undisturbed, _ = train(stage.data, scratch, settings, cluster=Threads())
        return parameters_digest(run) == parameters_digest(undisturbed)
