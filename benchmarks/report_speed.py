"""The time, memory and size of a report, as the graph grows.

python -m benchmarks.report_speed [ENTITIES ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_table, train_command
from dist_rte.data.generate import write_power_law
from dist_rte.storage import Location

TRIPLES_PER_ENTITY = 5
_MODEL = "--model=rte", "--manifold=product-hyperbolic", "--dim=32"


def measure(entities: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        data, run, page = (Path(folder, name) for name in ("data", "run", "report.html"))
        write_power_law(Location.of(data), entities=entities, triples=TRIPLES_PER_ENTITY * entities, seed=0)
        summary, _ = train_command(
            run,
            f"--data={data}",
            *_MODEL,
            "--epochs=1",
            "--negatives=2",
            "--validate-every=0",
            "--test-triples=10",
        )
        command = [
            sys.executable,
            "-c",
            "from dist_rte.cli import main; main()",
            "report",
            run,
            "--out",
            page,
        ]
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"the report failed, with wait status {status}")
        return [
            f"{summary['entities']:,}",
            f"{time.perf_counter() - started:.1f}",
            f"{usage.ru_utime + usage.ru_stime:.1f}",
            f"{usage.ru_maxrss / 1024:,.0f}",
            f"{page.stat().st_size / 1e3:,.0f}",
        ]


if __name__ == "__main__":
    sizes = [int(argument) for argument in sys.argv[1:]] or [20_000, 200_000, 2_000_000]
    print_table(["entities", "wall s", "CPU s", "peak MB", "page kB"], map(measure, sizes))
