"""Measure training speed by setting and by graph shape, and the time of each command and Python call.

    python -m benchmarks.breadth [--sections settings] [--folder KEPT]

All graphs are generated, and nothing was tuned on them. It needs 8 GB of memory and 5 GB of disk.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dist_rte
from benchmarks.common import print_table
from dist_rte.data.generate import write_power_law
from dist_rte.jobs.preparation import prepare_data
from dist_rte.jobs.training import train
from dist_rte.models import MODELS
from dist_rte.settings import Settings
from dist_rte.storage import Location
from harness import DIST_RTE

GRAPHS = {
    "tiny": {"entities": 500, "triples": 5_000},
    "ordinary": {"entities": 100_000, "triples": 1_000_000},
    "5,000 relations": {"entities": 100_000, "triples": 1_000_000, "relations": 5_000},
    "5 huge hubs": {"entities": 400_000, "triples": 1_000_000},
    "10 million entities": {"entities": 10_000_000, "triples": 10_000_000},
}
LIGHT = {"model": "rte", "manifold": "hyperbolic", "negatives": 1}
SETTINGS: list[dict[str, Any]] = [
    {},
    *({"manifold": name} for name in ("hyperbolic", "spherical", "product-hyperbolic", "product-spherical")),
    {"manifold": "H11xS8xE13"},
    *({"dim": dim} for dim in (8, 33, 100, 512)),
    *({"loss": name} for name in ("softmax", "margin")),
    *({"optimizer": name} for name in ("adagrad", "adam")),
    *({"sampler": name} for name in ("uniform", "degree", "relation")),
    *({"negatives": count} for count in (1, 6, 1024)),
    {"sharing": "none"},
    *({"chunk_size": size} for size in (8, 1024)),
    {"stretch_rate": 1},
    {"backend": "torch"},
    *({"model": name} for name in MODELS if name != "rte-rot"),
    {"model": "transe", "norm": "l1"},
    *(
        {"model": "transh", **change}
        for change in ({"negatives": 1}, {"sharing": "none"}, {"torch_compile": True})
    ),
]
QUICK = {"epochs": 2, "validate_every": 0, "test_triples": 1}


def raw_graph(folder: Path, name: str) -> Path:
    """Return the folder of the graph that `GRAPHS` has under this name, generating it if it is not there."""
    data = folder / name / "raw"
    if not data.exists():
        write_power_law(Location.of(data), **GRAPHS[name])
        for part in data.glob("*.parquet") if "hubs" in name else ():
            table = pq.read_table(part)
            tails = np.where(
                np.arange(len(table)) % 2, table["tail"], np.char.mod("hub %d", np.arange(len(table)) % 5)
            )
            pq.write_table(table.set_column(2, "tail", pa.array(tails)), part)
    return data


def speed(folder: Path, graph: str, given: dict[str, Any]) -> str:
    """Train with the given settings, and return millions of positives a second as a table cell."""
    prepared = folder / graph / "prepared"
    prepare_data(raw_graph(folder, graph), prepared, Settings())
    with tempfile.TemporaryDirectory(dir=folder) as out:
        return f"{train(prepared, out, QUICK | given)[1]['triples_per_second'] / 1e6:.2f}"


def settings(folder: Path) -> None:
    """Print the speed on the ordinary graph of the defaults with each change in `SETTINGS`."""
    names = (
        " ".join(f"`--{key.replace('_', '-')} {value}`" for key, value in given.items()) for given in SETTINGS
    )
    rows = (
        [name or "none", speed(folder, "ordinary", given)]
        for name, given in zip(names, SETTINGS, strict=True)
    )
    print_table(["settings", "M positives/s"], rows)


def graphs(folder: Path) -> None:
    """Print the speed of the default model and of the light workload on each graph."""
    rows = ([name, speed(folder, name, {}), speed(folder, name, LIGHT)] for name in GRAPHS)
    print_table(["M positives/s", "the default", "light `rte`"], rows)


def timed(action: Callable[[], Any]) -> str:
    started = time.perf_counter()
    action()
    return f"{time.perf_counter() - started:.3g}"


def time_each(folder: Path, graph: str) -> Iterator[tuple[str, str, str]]:
    """Yield each operation's name, its seconds as a whole command, and those of a second Python call."""
    data, ends = raw_graph(folder, graph), ("entity_1", "relation_1", "entity_2")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        prepared, run, triples = (Path(scratch, name) for name in ("prepared", "run", "triples.tsv"))
        triples.write_text("\t".join(ends))

        def command(*arguments: Any) -> str:
            line = [*DIST_RTE, *map(str, arguments)]
            return timed(partial(subprocess.run, line, check=True, capture_output=True))

        training = "train", "--data", prepared, "--out", run, "--validate-every=0", "--test-triples=1"
        yield "prepare", command("prepare", "--data", data, "--out", prepared), ""
        yield "inspect", command("inspect", "--data", prepared), ""
        yield "train an epoch, and save", command(*training, "--epochs=1"), ""
        yield "resume for another", command(*training, "--epochs=2"), ""
        yield "status", command("status", run), ""
        model, query = dist_rte.load(run), {"head": ends[0], "relation": ends[1]}
        uses = {
            "evaluate 200 triples": (
                ["evaluate", run, "--test-triples=200"],
                partial(model.evaluate, test_triples=200),
            ),
            "score": (["score", run, triples], partial(model.score, *ends)),
            "classify": (["classify", run, triples], partial(model.classify, *ends)),
            "predict": (
                ["predict", run, "--head", ends[0], "--relation", ends[1]],
                partial(model.predict, **query),
            ),
            "neighbors": (["neighbors", run, ends[0]], partial(model.neighbors, ends[0])),
        }
        for name, (arguments, call) in uses.items():
            call()
            yield name, command(*arguments), timed(call)
        yield "export", command("export", run, "--out", Path(scratch, "vectors")), ""
        yield "report", command("report", run, "--out", Path(scratch, "report.html")), ""


def commands(folder: Path) -> None:
    """Print the time of each command on the smallest graph and on the largest."""
    tiny, large = list(time_each(folder, "tiny")), time_each(folder, "10 million entities")
    header = ["seconds", "tiny: command", "call", "10 million entities: command", "call"]
    print_table(header, ([*small, *big[1:]] for small, big in zip(tiny, large, strict=True)))


SECTIONS = {section.__name__: section for section in (settings, graphs, commands)}


def main(*, sections: tuple[str, ...] = tuple(SECTIONS), folder: Path | None = None) -> None:
    """Print Markdown tables.

    Args:
        folder: Where to keep the graphs, or to find them again. By default a temporary folder.
    """
    with tempfile.TemporaryDirectory() as scratch:
        for name in sections:
            SECTIONS[name](folder or Path(scratch))


if __name__ == "__main__":
    cyclopts.run(main)
