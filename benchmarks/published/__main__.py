"""The command line of the comparison with published results."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cyclopts

from benchmarks.common import print_table
from benchmarks.published import default_model, papers, structure
from benchmarks.published.experiments import Experiments

TABLES = default_model.TABLES | papers.TABLES | structure.TABLES


def main(
    graphs: Path, *, out: Path, tables: tuple[str, ...] = tuple(TABLES), processes: int | None = None
) -> None:
    """Print Markdown tables of our figures on the test splits, with the published ones in brackets."""
    pool = ProcessPoolExecutor(processes, get_context("spawn"))
    try:
        started = {name: TABLES[name](Experiments(graphs, out, pool)) for name in tables}
        for name, table in started.items():
            print(f"### {name}\n")
            print_table(*table)
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    cyclopts.run(main)
