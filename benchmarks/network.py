"""Check the cost model's network time on two workers whose links are limited. It needs Linux.

python -m benchmarks.network
"""

import json
import sys

from benchmarks.common import print_table
from harness.minio import BUCKET
from harness.ray_hosts import RayHosts, ray_hosts

_WORKERS, _ENTITIES, _TRIPLES = 2, 200_000, 600_000
_MEGABITS = (20, 80)
# The default model at D = 32: its row, and the rows that a triple touches.
_ROW_BYTES, _ROWS_PER_TRIPLE = 132, 2 + 128 / 32
_DATA = f"s3://{BUCKET}/graph"
_GENERATE = f"""
from dist_rte.data.generate import write_power_law
from dist_rte.storage import Location
write_power_law(Location({_DATA!r}), entities={_ENTITIES}, triples={_TRIPLES}, relations=50, seed=0)
"""
_PRINT = "import sys; from dist_rte.storage import Location; print(Location(sys.argv[1]).read().decode())"


def measure(hosts: RayHosts, megabits: int) -> list[str]:
    """Train with links of this rate, and return the second epoch's bytes a triple and its times."""
    for host in hosts.workers:
        hosts.network.limit(host, megabits * 10**6)
    out = f"s3://{BUCKET}/{megabits}"
    flags = f"--workers={_WORKERS}", "--epochs=2", "--validate-every=0", "--test-triples=1"
    hosts.store.run(*hosts.submission("--data", _DATA, "--out", out, *flags))
    metrics = hosts.store.run(sys.executable, "-c", _PRINT, f"{out}/metrics.jsonl").stdout
    epoch = json.loads(metrics.splitlines()[1])
    rows = min(_ROWS_PER_TRIPLE, (2 * _WORKERS - 1) * _ENTITIES / epoch["triples"])
    figures = (
        2 * _ROW_BYTES * rows * (1 - 1 / _WORKERS),
        epoch["bytes_moved"] / epoch["triples"],
        8 * epoch["bytes_moved"] / _WORKERS / (megabits * 10**6),
        epoch["pulling_seconds"] + epoch["pushing_seconds"],
        epoch["seconds"],
    )
    return [str(megabits), *(f"{figure:.3g}" for figure in figures)]


def main() -> None:
    header = ["link, Mbit/s", "b, bound", "b, measured", "sending, s", "pulling and pushing, s", "epoch, s"]
    with ray_hosts(_WORKERS) as hosts:
        hosts.store.run(sys.executable, "-c", _GENERATE)
        print_table(header, (measure(hosts, megabits) for megabits in _MEGABITS))


if __name__ == "__main__":
    main()
