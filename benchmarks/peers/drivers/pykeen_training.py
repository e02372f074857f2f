"""Time PyKEEN's own sLCWA loop for a few batches of each model: self-adversarial loss, Adagrad.

It draws negatives for each positive, as it cannot share them. The first batch is not timed.
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any

import torch
from pykeen.models import model_resolver
from pykeen.training import SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import TriplesFactory


class TimeIsUpError(Exception):
    pass


class Clock(TrainingCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds, self.marks = seconds, []

    def pre_batch(self, **ignored: Any) -> None:
        self.marks.append(time.perf_counter())
        if len(self.marks) > 2 and self.marks[-1] - self.marks[1] > self.seconds:
            raise TimeIsUpError

    def batches_per_second(self) -> float:
        return (len(self.marks) - 2) / (self.marks[-1] - self.marks[1])


def sizes_of(model: str, dim: int) -> dict[str, int]:
    """An entity has `dim` real numbers, as ours has."""
    size = dim // 2 if model in ("RotatE", "TransD") else dim
    return {"embedding_dim": size} | ({"relation_dim": size} if model in ("TransR", "TransD") else {})


def positives_per_second(
    triples: TriplesFactory, model: str, dim: int, negatives: int, batch: int, seconds: float
) -> float:
    loop = SLCWATrainingLoop(
        model=model_resolver.make(
            model, triples_factory=triples, loss="nssa", random_seed=0, **sizes_of(model, dim)
        ),
        triples_factory=triples,
        optimizer="adagrad",
        negative_sampler_kwargs={"num_negs_per_pos": negatives},
        automatic_memory_optimization=False,
    )
    clock = Clock(seconds)
    with suppress(TimeIsUpError):
        loop.train(
            triples, num_epochs=10**6, batch_size=batch, use_tqdm=False, pin_memory=False, callbacks=[clock]
        )
    return min(batch, triples.num_triples) * clock.batches_per_second()


def sweep(dim: int, negatives: int, threads: int, batches: dict[str, list[int]], seconds: float) -> Any:
    torch.set_num_threads(threads)
    triples = TriplesFactory.from_path("train.tsv")
    return {
        model: [positives_per_second(triples, model, dim, negatives, batch, seconds) for batch in sizes]
        for model, sizes in batches.items()
    }


if __name__ == "__main__":
    print(json.dumps(sweep(**json.loads(sys.argv[1]))))
