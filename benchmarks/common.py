"""What the benchmarks share."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyarrow import csv

from dist_rte.data.generate import write_power_law
from dist_rte.data.reading import read_triples
from dist_rte.storage import Location

_PLAIN_TSV = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


def train_command(run: Path, *options: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Train as a user does. Return the summary, and each epoch's metrics."""
    command = [sys.executable, "-m", "dist_rte.train", f"--out={run}", "--json", *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(finished.stderr)
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return json.loads(finished.stdout), epochs


def write_tsv_graph(
    folder: Path, entities: int, triples: int, relations: int = 50, held_out: int = 5_000
) -> int:
    """A power-law graph in the form that the peers read. Return the number of rows."""
    sizes = {"train": triples, "valid": held_out, "test": held_out}
    for seed, (split, size) in enumerate(sizes.items()):
        parts = Location.of(folder / "parts")
        write_power_law(parts, entities=entities, triples=size, relations=relations, seed=seed)
        with (folder / f"{split}.tsv").open("wb") as file:
            for table in read_triples(parts):
                csv.write_csv(table, file, _PLAIN_TSV)
        parts.remove()
    return sum(sizes.values())


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for cells in rows:
        print("|", " | ".join(cells), "|", flush=True)
    print()
