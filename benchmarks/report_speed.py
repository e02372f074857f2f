"""The time, memory and size of a report, as the graph grows.

python -m benchmarks.report_speed [ENTITIES ...]
"""

import tempfile
from pathlib import Path

import cyclopts

from benchmarks.common import cost_of_command, print_table, train_command
from dist_rte.data.generate import write_power_law
from dist_rte.storage import Location

TRIPLES_PER_ENTITY = 5
_MODEL = "--model=rte", "--manifold=product-hyperbolic", "--dim=32"
_ONE_CHEAP_EPOCH = "--epochs=1", "--negatives=2", "--validate-every=0", "--test-triples=10"


def measure(entities: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        data, run, page = (Path(folder, name) for name in ("data", "run", "report.html"))
        write_power_law(Location.of(data), entities=entities, triples=TRIPLES_PER_ENTITY * entities, seed=0)
        summary, _ = train_command(run, f"--data={data}", *_MODEL, *_ONE_CHEAP_EPOCH)
        cost = cost_of_command("report", run, "--out", page)
        return [
            f"{summary['entities']:,}",
            f"{cost.seconds:.1f}",
            f"{cost.cpu_seconds:.1f}",
            f"{cost.peak_bytes / 2**20:,.0f}",
            f"{page.stat().st_size / 1e3:,.0f}",
        ]


def main(*entities: int) -> None:
    """Print a row for each number of entities: by default 20,000, 200,000 and 2,000,000."""
    sizes = entities or (20_000, 200_000, 2_000_000)
    print_table(["entities", "wall s", "CPU s", "peak MB", "page kB"], map(measure, sizes))


if __name__ == "__main__":
    cyclopts.run(main)
