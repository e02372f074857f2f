"""The two workloads by which training speed is measured, and our trainer on them."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from dist_rte.jobs.training import train


class Workload(NamedTuple):
    name: str
    dim: int
    negatives: int


LIGHT, HEAVY = Workload("light", 32, 1), Workload("heavy", 128, 64)


def train_ours(graph: Path, workload: Workload, **settings: Any) -> dict[str, Any]:
    """Train dist-rte on a workload, and return the run's summary.

    Its speed leaves out the first epoch. The loss is logistic, as DGL-KE's is.
    """
    given = {"dim": workload.dim, "negatives": workload.negatives, "loss": "logistic"}
    with tempfile.TemporaryDirectory() as scratch:
        return train(
            graph, Path(scratch) / "run", given | {"validate_every": 0, "test_triples": 1} | settings
        )[1]
