"""Triples a CPU second at which each form is read, and the most memory that Arrow held for it.

python -m benchmarks.reading_speed
"""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cyclopts
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.common import print_table
from dist_rte.data.generate import write_power_law
from dist_rte.data.reading import read_triples
from dist_rte.storage import Location


def forms_of(table: pa.Table, folder: Path) -> Iterator[tuple[str, Any]]:
    """Write the triples in each input form in turn, and yield the form's name with its file or object."""
    for form, name, separator, quoting in (
        ("TSV", "graph.tsv", "\t", "none"),
        ("CSV", "plain.csv", ",", "none"),
        ("CSV, all quoted", "quoted.csv", ",", "all_valid"),
    ):
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        csv.write_csv(table, folder / name, options)
        yield form, folder / name
    pq.write_table(table, folder / "graph.parquet")
    yield "Parquet", folder / "graph.parquet"
    iri = "<http://example.org/{}>"
    for form, name, template in (
        ("JSON Lines", "graph.jsonl", json.dumps(dict.fromkeys(table.column_names, "{}"))),
        ("N-Triples", "graph.nt", f"{iri} {iri} {iri} ."),
        ("Turtle", "graph.ttl", f"{iri} {iri} {iri} ."),
    ):
        first, second, third, last = template.split("{}")
        lines = pc.binary_join_element_wise(
            first, table[0], second, table[1], third, table[2], last + "\n", ""
        )
        with (folder / name).open("w") as file:
            for chunk in lines.chunks:
                file.writelines(chunk.to_pylist())
        del lines
        yield form, folder / name
    yield "a list of tuples", list(zip(*table.to_pydict().values(), strict=True))


def main(*, triples: int = 2_000_000) -> None:
    """Print a row for each form."""

    def measured(form: str, data: Any) -> list[str]:
        started, held_before, held, rows = time.process_time(), pa.total_allocated_bytes(), 0, 0
        for batch in read_triples(data):
            rows, held = rows + len(batch), max(held, pa.total_allocated_bytes() - held_before)
        return [form, f"{rows / (time.process_time() - started) / 1e6:.2f} M", f"{held / 2**20:.0f}"]

    with tempfile.TemporaryDirectory() as scratch:
        parts = Location.of(scratch) / "parts"
        write_power_law(parts, entities=triples // 5, triples=triples, seed=0)
        forms = forms_of(pa.concat_tables(read_triples(parts)), Path(scratch))
        print_table(["form", "triples a CPU second", "MB held"], (measured(*form) for form in forms))


if __name__ == "__main__":
    cyclopts.run(main)
