"""Time DGL-KE's own training command: logistic loss, no regulariser. Runs on Python 3.7.

Its sampler works several batches ahead, so the untimed first epoch does some of the timed work.
That errs in DGL-KE's favour, by less the more epochs there are.
"""

from __future__ import annotations

import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import dglke.train
import dglke.train_pytorch


class TimedSampler:
    """An iterator over a sampler's batches that counts their positives once the warm-up is over."""

    def __init__(self, batches: Iterator[Any], warm_up_steps: int) -> None:
        self.batches = batches
        self.warm_up_steps = warm_up_steps
        self.steps = 0

    def __next__(self) -> Any:
        if self.steps in (0, self.warm_up_steps):
            self.started, self.positives = time.perf_counter(), 0
        self.steps += 1
        positive_graph, negative_graph = next(self.batches)
        self.positives += positive_graph.number_of_edges()
        return positive_graph, negative_graph

    def rate(self) -> float:
        return self.positives / (time.perf_counter() - self.started)


def steps_for(triples_per_step: int, most_triples: int | None = None) -> int:
    """Return the number of steps in an epoch of at most `most_triples` triples."""
    with Path("train.tsv").open("rb") as lines:
        return max(1, round(sum(1 for _ in islice(lines, most_triples)) / triples_per_step))


def run_command(
    model: str, dim: int, negatives: int, processes: int, batch: int, steps: int, options: list[str]
) -> None:
    sys.argv[1:] = [
        f"--model_name={model}",
        "--dataset=graph",
        "--format=raw_udd_hrt",
        "--data_path=.",
        *("--data_files", "train.tsv", "valid.tsv", "test.tsv"),
        "--no_save_emb",
        "--regularization_coef=0",
        "--num_thread=1",
        f"--num_proc={processes}",
        # An entity has `dim` real numbers, as ours has.
        *([f"--hidden_dim={dim // 2}", "--double_ent"] if model == "RotatE" else [f"--hidden_dim={dim}"]),
        f"--neg_sample_size={negatives}",
        f"--batch_size={batch}",
        f"--max_step={steps}",
        *options,
    ]
    dglke.train.main()


def positives_per_second(
    model: str, dim: int, negatives: int, epochs: int, processes: int, batch: int, epoch_triples: int | None
) -> float:
    steps_per_epoch = steps_for(batch * processes, epoch_triples)
    rates = multiprocessing.SimpleQueue()
    train = dglke.train_pytorch.train

    def timed_train(options: Any, model: Any, batches: Iterator[Any], *rest: Any, **named: Any) -> None:
        sampler = TimedSampler(batches, steps_per_epoch)
        train(options, model, sampler, *rest, **named)
        rates.put(sampler.rate())

    # One process calls the first name; several are forked and call the second.
    dglke.train.train = dglke.train_pytorch.train = timed_train
    run_command(model, dim, negatives, processes, batch, steps_per_epoch * epochs, ["--lr=0.25"])

    total = 0.0
    for _ in range(processes):
        if rates.empty():
            sys.exit("a training process died")
        total += rates.get()
    return total


if __name__ == "__main__":
    print(positives_per_second(**json.loads(sys.argv[1])))
