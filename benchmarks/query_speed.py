"""The time and memory of one query on a large local run, as a whole command.

    python -m benchmarks.query_speed [--entities 20000000] [--folder KEPT]

The run has the default model, trained for one cheap epoch. It needs Linux, 8 GB of memory and 5 GB of disk.
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import cost_of_command, print_table, train_command

_RELATIONS = 20
_TRIPLES_IN_A_FILE = 1_000_000
_HELD_OUT_TRIPLES = 1000
_QUERIES = {
    "predict a tail": ["predict", "--head=entity 14", "--relation=relation 7"],
    "predict a head": ["predict", "--tail=entity 15", "--relation=relation 7"],
    "predict among a relation's types": [
        *("predict", "--head=entity 14", "--relation=relation 7", "--type-constrained")
    ],
    "predict a relation": ["predict", "--head=entity 14", "--tail=entity 15"],
    "neighbors": ["neighbors", "entity 14"],
    "close matches of an unknown name": ["neighbors", "Entty 123456"],
}


def write_pairs(file: Path, pairs: np.ndarray, gap: int) -> None:
    """Write a Parquet file with a triple from entity 2i to entity 2i + gap for each i in `pairs`."""

    def named(kind: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(kind, pa.array(numbers).cast(pa.string()), " ")

    file.parent.mkdir(parents=True, exist_ok=True)
    columns = {
        "head": named("entity", 2 * pairs),
        "relation": named("relation", pairs % _RELATIONS),
        "tail": named("entity", 2 * pairs + gap),
    }
    pq.write_table(pa.table(columns), file, use_dictionary=False)


def build_run(folder: Path, entities: int) -> Path:
    """Return a trained run in `folder`, making it if needed. Each entity is in one training triple."""
    data, run = folder / "data", folder / "run"
    if not (run / "result.json").exists():
        for start in range(0, entities // 2, _TRIPLES_IN_A_FILE):
            pairs = np.arange(start, min(start + _TRIPLES_IN_A_FILE, entities // 2))
            write_pairs(data / "train" / f"{start}.parquet", pairs, gap=1)
        write_pairs(data / "valid.parquet", np.arange(_HELD_OUT_TRIPLES), gap=3)
        write_pairs(data / "test.parquet", np.arange(_HELD_OUT_TRIPLES), gap=5)
        cheaply = "--epochs=1", "--negatives=2", "--validate-every=0", "--test-triples=1"
        train_command(run, f"--data={data}", *cheaply)
    return run


def measure(run: Path, name: str, *options: str) -> tuple[float, float, float]:
    """Run a query command, and return its wall seconds, CPU seconds and peak GB beyond mapped files."""
    cost = cost_of_command(name, run, *options, may_refuse_with="did you mean")
    return cost.seconds, cost.cpu_seconds, cost.peak_unmapped_bytes / 1e9


def main(*, entities: int = 20_000_000, folder: Path | None = None, repeats: int = 3) -> None:
    """Print the median of each query's figures.

    Args:
        folder: Where to keep the run, or to find it again. By default a temporary folder.
    """
    with tempfile.TemporaryDirectory() as scratch:
        run = build_run(folder or Path(scratch), entities)
        medians = (
            (title, np.median([measure(run, *query) for _ in range(repeats)], 0))
            for title, query in _QUERIES.items()
        )
        print_table(
            ["", "seconds", "CPU seconds", "GB beyond mapped files"],
            ([title, *(f"{figure:.2f}" for figure in figures)] for title, figures in medians),
        )


if __name__ == "__main__":
    cyclopts.run(main)
