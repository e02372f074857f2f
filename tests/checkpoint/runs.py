"""Tiny runs, trained in this process and interrupted at chosen moments."""

import numpy as np
import pytest

from dist_rte.checkpoint.run import Run
from dist_rte.errors import StoppedError
from dist_rte.jobs.training import train
from dist_rte.storage import Location
from dist_rte.training.events import Advanced
from harness.threads import Threads

TINY = {"dim": 8, "negatives": 8, "epochs": 4, "threads": 1, "round_triples": 150, "validate_every": 0}


def write_graph(folder, seed=0, entities=96, triples=700):
    random = np.random.default_rng(seed)
    heads, relations = random.integers(entities, size=triples), random.integers(3, size=triples)
    tails = (heads + 1 + 4 * relations + random.integers(4, size=triples)) % entities
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"graph-{seed}.tsv"
    file.write_text("".join(f"e{h}\tr{r}\te{t}\n" for h, r, t in zip(heads, relations, tails, strict=True)))
    return file


def run_at(out):
    return Run(Location.of(out))


def trained(data, out, watch=None, **settings):
    """The job's summary."""
    return train(data, out, TINY | settings, watch, Threads())[1]


class Stopping(Threads):
    def __init__(self, epochs):
        self._epochs = epochs

    def run(self, job, check, settings, channel):
        def emit(event):
            if isinstance(event, Advanced) and event.epochs_done >= self._epochs:
                channel.stop.set()
            channel.emit(event)

        return super().run(job, check, settings, channel._replace(emit=emit))


def stopped_after(done, data, out, **settings):
    """Stop one round after `done` epochs, and return the position that was saved."""
    with pytest.raises(StoppedError, match="saved"):
        train(data, out, TINY | settings, None, Stopping(done))
    return run_at(out).latest_checkpoint().progress.position


def once(kind, action, when=lambda event: True):
    """A watcher that acts at the first such event."""
    pending = [action]

    def watch(event):
        if pending and isinstance(event, kind) and when(event):
            pending.pop()()

    return watch


def flip_a_bit(file):
    content = bytearray(file.read())
    content[len(content) // 2] ^= 1
    file.write(content)


def shard_of(run, checkpoint):
    return run.checkpoints / checkpoint / run.checkpoint(checkpoint).shards[-1].name
