"""How close a short run that grows from an old one comes to training from nothing.

    python -m benchmarks.growth fb15k-237 [--flags of train ...]

A tenth of the entities are held back from the old run, with their triples in every split.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import children_cpu_seconds, print_table, train_command
from dist_rte import load
from dist_rte.data.prepared import PreparedGraph, true_triples
from dist_rte.jobs.preparation import prepare_data
from dist_rte.settings import Settings

HELD_BACK_SHARE = 0.1


def write_parts(graph: PreparedGraph, folder: Path) -> None:
    """Write the old run's data, and the test triples with a new entity, into `folder`.

    `old-data` is the graph without the held-back entities, and `new-test.parquet` has their test triples.
    """
    is_new = np.random.default_rng(0).permutation(graph.entities) < HELD_BACK_SHARE * graph.entities
    splits = {
        "train": graph.read_train(np.array([[0, graph.triples]])),
        "valid": true_triples(graph.held_out("valid")),
        "test": true_triples(graph.held_out("test")),
    }
    (folder / "old-data").mkdir()
    for split, triples in splits.items():
        table, needs_new = graph.by_name(triples), is_new[triples[:, ::2]].any(1)
        pq.write_table(table.filter(pa.array(~needs_new)), folder / "old-data" / f"{split}.parquet")
        if split == "test":
            pq.write_table(table.filter(pa.array(needs_new)), folder / "new-test.parquet")


def measure(folder: Path, epochs: int | None, flags: list[str]) -> Iterator[list[str]]:
    """Yield a table row for each run. The full runs train `epochs` epochs, and the short ones a fifth."""
    whole, scratch = f"--data={folder / 'whole'}", {}
    full = [f"--epochs={epochs}"] if epochs else []

    def row(name: str, *options: str) -> list[str]:
        run, before = folder / name, children_cpu_seconds()
        summary, history = train_command(run, whole, *flags, *options)
        scratch.setdefault("summary", summary)
        mrr, valid = summary["test"]["mrr"], max(epoch.get("valid_mrr", 0) for epoch in history)
        return [
            name,
            str(summary["epochs"]),
            f"{children_cpu_seconds() - before:.0f}",
            f"{valid:.4f}",
            f"{mrr:.4f}",
            f"{mrr / scratch['summary']['test']['mrr'] - 1:+.1%}",
            f"{load(run).evaluate(folder / 'new-test.parquet')['mrr']:.4f}",
        ]

    yield row("from nothing", *full)
    train_command(folder / "old", f"--data={folder / 'old-data'}", *flags, *full)
    fifth, origin = f"--epochs={max(1, scratch['summary']['epochs'] // 5)}", f"--init-from={folder / 'old'}"
    yield row("from nothing, short", fifth)
    yield row("grown", fifth, origin)
    yield row("grown, frozen", fifth, origin, "--freeze-old")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        write_parts(prepare_data(arguments.data, Path(folder, "whole"), Settings()), Path(folder))
        header = ["run", "epochs", "CPU s", "valid MRR", "test MRR", "against the first", "new entities' MRR"]
        print_table(header, measure(Path(folder), arguments.epochs, flags))


if __name__ == "__main__":
    main()
