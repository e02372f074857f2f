"""The share of training time that checkpoints take at the default settings.

    python -m benchmarks.checkpoint_cost [--data DATA] [--minio]

The default graph is generated, with few triples for each entity, so its checkpoints are large for the work
between them. The share is of the time from the first round to the last checkpoint, without validation.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import cyclopts

from dist_rte.data.generate import write_power_law
from dist_rte.jobs.training import train
from dist_rte.storage import Location
from dist_rte.training.events import EpochEnded, Event, Saved
from harness.minio import BUCKET, running_minio

LARGEST_SHARE = 0.05


def measure(data: str, out: str, settings: dict[str, int]) -> float:
    """Train, print what the checkpoints cost, and return their share of the training time."""
    events: list[Event] = []
    # The final evaluation is no part of training.
    run, summary = train(data, out, settings | {"test_triples": 1}, events.append)
    saves = [event.seconds for event in events if isinstance(event, Saved)]
    training = sum(event.metrics["seconds"] for event in events if isinstance(event, EpochEnded))
    size = sum(file.bytes for file in run.latest_checkpoint().shards)
    share = sum(saves) / (training + sum(saves))
    print(
        f"{summary['entities']:,} entities, {summary['epochs']} epochs in {training:.1f} s. "
        f"{len(saves)} checkpoints of {size / 1e6:,.1f} MB took {sum(saves):.2f} s: {share:.2%}."
    )
    return share


def main(
    *,
    data: str | None = None,
    entities: int = 200_000,
    triples: int = 1_000_000,
    workers: int = 1,
    minio: bool = False,
) -> None:
    """Train with the defaults, on local disk or on a MinIO server of our own."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        if data is None:
            write_power_law(Location.of(data := f"{folder}/graph"), entities=entities, triples=triples)
        if minio:
            servers.enter_context(running_minio(Path(folder, "minio")))
        share = measure(data, f"s3://{BUCKET}/run" if minio else f"{folder}/run", {"workers": workers})
    assert share < LARGEST_SHARE


if __name__ == "__main__":
    cyclopts.run(main)
