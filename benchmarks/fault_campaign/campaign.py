"""Deal the faults out to as many runs as they need."""

import sys
import uuid
from collections.abc import Iterator
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple

from benchmarks.fault_campaign.faults import ON_MINIO
from benchmarks.fault_campaign.trial import SAVED, Stage, Trial, parameters_digest
from dist_rte.checkpoint.run import Run
from dist_rte.storage import Location

NODES = 3
_LONGEST_DELAY_SECONDS = 0.3


class Recovery(NamedTuple):
    run: str
    kind: str
    during_a_write: bool
    seconds: float


def settings_for(epochs: int, stall_seconds: float) -> dict[str, Any]:
    """Checkpoints come every few rounds, so most lie within an epoch."""
    return {
        "model": "rte",
        "workers": 2,
        "epochs": epochs,
        "validate_every": 0,
        "checkpoint_every_seconds": 0.1,
        "stall_seconds": stall_seconds,
    }


def dealt(kinds: list[str], count: int, random: Random) -> list[str]:
    return random.sample(list(islice(cycle(kinds), count)), count)


def undisturbed(stage: Stage, folder: str) -> tuple[str, float]:
    """Its parameters' digest, and its MRR."""
    with stage.train(out := f"{folder}/undisturbed") as driver:
        mrr = driver.summary()["test"]["mrr"]
    return parameters_digest(Run(Location.of(out))), mrr


def under_faults(
    stage: Stage, folder: str, kinds: list[str], expected: str, random: Random
) -> Iterator[Recovery]:
    pending = kinds[::-1]
    while pending:
        trial = Trial(stage, out := f"{folder}/{uuid.uuid4().hex[:8]}")
        try:
            # One checkpoint to damage, and one to fall back on.
            for _ in range(2):
                trial.driver.wait_for(SAVED)
            while True:
                kind = pending.pop()
                is_writing = trial.aim(random.uniform(0, _LONGEST_DELAY_SECONDS), random.random() < 0.5)
                recovery = Recovery(out, kind, is_writing, ON_MINIO[kind](trial, random))
                print(f"{out}: {kind}, saving again after {recovery.seconds:.1f} s", file=sys.stderr)
                yield recovery
                if not pending or trial.is_near_the_end():
                    break
            assert trial.finish() == expected, f"{out} differs from the undisturbed run"
        finally:
            trial.driver.close()


def mrr_across_worker_counts(stage: Stage, folder: str) -> float:
    """A third of the epochs each on 2, 3 and 1 workers, with the driver killed in between."""
    out = f"{folder}/resharded"
    for third, workers in enumerate((2, 3), 1):
        with stage.train(out, workers=workers) as driver:
            driver.wait_for(f"epoch {stage.settings['epochs'] * third // 3} ")
    with stage.train(out, workers=1) as driver:
        return driver.summary()["test"]["mrr"]
