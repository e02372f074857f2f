"""Our speed beside that of DGL-KE, PyTorch-BigGraph and PyKEEN.

    python -m benchmarks.peers  # once
    python -m benchmarks.training_speed GRAPH_FOLDER [--sections light heavy threads models ranking command]

Use an idle machine: under load the peers slow down far more than we do.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import cyclopts

import dist_rte
from benchmarks import peers
from benchmarks.common import on_one_core, print_table, train_command
from benchmarks.limits import memory_bandwidth, product_flops, row_bytes, scoring_flops
from benchmarks.workloads import HEAVY, LIGHT, Workload, train_ours

THREADS = 2
WANTED_MRR = 0.29
EPOCHS_TO_TRY = (1, 2, 3, 4, 6, 8, 12, 16, 24, 40)
FAST_BATCHES = {LIGHT: (8192, 16384, 34015), HEAVY: (2048, 4096, 8192)}
# The peers copy a relation's matrix for each triple or each negative, so a large batch would fill the memory.
MATRIX_MODELS = {"TransR", "RESCAL", "SE"}

HYPERBOLIC = {"model": "rte", "manifold": "hyperbolic"}
SPHERICAL = {"model": "rte", "manifold": "spherical"}
# Our settings, and the model of DGL-KE's that they are compared with.
FUSED: dict[Workload, list[tuple[dict[str, Any], str]]] = {
    LIGHT: [
        (HYPERBOLIC, "TransE_l2"),
        (SPHERICAL, "TransE_l2"),
        ({"model": "rte", "manifold": "product-hyperbolic"}, "TransE_l2"),
        ({"model": "rte", "manifold": "product-spherical"}, "TransE_l2"),
        ({"model": "rte-rot", "manifold": "euclidean"}, "TransE_l2"),
        ({"model": "rte-rot", "manifold": "hyperbolic"}, "TransE_l2"),
    ],
    HEAVY: [
        (HYPERBOLIC, "TransE_l2"),
        (SPHERICAL, "TransE_l2"),
        ({"model": "transe"}, "TransE_l2"),
        ({"model": "distmult", "regularisation": 0}, "DistMult"),
        ({"model": "complex", "regularisation": 0}, "ComplEx"),
    ],
}
# PyKEEN's model for each of ours. Where it has none, a cheaper one of its own stands in.
IN_PYKEEN = {
    **{"transh": "TransH", "transr": "TransR", "transd": "TransD", "toruse": "TorusE", "rotate": "RotatE"},
    **{"rescal": "RESCAL", "hole": "HolE", "unstructured": "UM", "se": "SE"},
    **{"analogy": "DistMult", "sme": "DistMult", "sme-bilinear": "DistMult", "murp": "MuRE", "roth": "MuRE"},
}
IN_DGLKE = {"transr": "TransR", "rescal": "RESCAL", "rotate": "RotatE"}

Section = Literal["light", "heavy", "threads", "models", "ranking", "command"]


class Row(NamedTuple):
    """One comparison with a peer. The figures are speeds, or seconds if `is_time`."""

    name: str
    ours: float
    peer: str
    theirs: float
    share: str = ""
    is_time: bool = False

    def cells(self) -> list[str]:
        ratio = self.theirs / self.ours if self.is_time else self.ours / self.theirs
        ours, theirs = (
            f"{value:.1f} s" if self.is_time else f"{value:,.0f}" for value in (self.ours, self.theirs)
        )
        return [self.name, ours, self.peer, theirs, f"{ratio:.2f}", self.share]


@dataclass(frozen=True)
class Comparison:
    """The benchmark's sections, each a method that yields the rows of one table."""

    graph: Path
    epochs: int
    repeats: int
    peer_seconds: float

    def fused(self, workload: Workload) -> Iterator[Row]:
        """Compare the fused models' positives a second with those of DGL-KE and PyTorch-BigGraph."""
        rows, shape = FUSED[workload], (self.graph, workload.dim, workload.negatives, self.epochs, THREADS)
        trainers: dict[str, Callable[[], float]] = {}
        labels = {}
        for model in dict.fromkeys(model for _, model in rows):
            time_batch = partial(peers.time_dglke, *shape, model=model)
            batch, _ = _best(f"DGL-KE {model}", {size: time_batch(size) for size in FAST_BATCHES[workload]})
            trainers[model], labels[model] = partial(time_batch, batch), f"DGL-KE {model}, batch {batch}"
        for settings, _ in rows:
            trainers[_name(settings)] = partial(self._ours, workload, **settings)
        rates = _medians_in_turn(trainers, self.repeats)
        for settings, model in rows:
            rate = rates[_name(settings)]
            yield Row(_name(settings), rate, labels[model], rates[model], _share(workload, rate))
        name = _name(HYPERBOLIC)
        time_batch = partial(peers.time_pbg, self.graph, workload.dim, workload.negatives, 3, THREADS)
        batch, rate = _best(
            "PyTorch-BigGraph", {size: time_batch(size) for size in FAST_BATCHES[workload][:2]}
        )
        yield Row(name, rates[name], f"PyTorch-BigGraph TransE, batch {batch}", rate)

    def threads(self) -> Iterator[Row]:
        """Compare two threads with one. These runs are short and noisy, so they are repeated more."""
        for workload in FUSED:
            train = partial(self._ours, workload, **HYPERBOLIC)
            alone = partial(train, threads=1)
            trainers = {"both": train, "1 thread": alone, "1 thread, held to one core": on_one_core()(alone)}
            rates = _medians_in_turn(trainers, 5 * self.repeats)
            ours = rates.pop("both")
            for name, rate in rates.items():
                yield Row(workload.name, ours, name, rate)

    def models(self) -> Iterator[Row]:
        """Compare the other models' positives a second with PyKEEN and DGL-KE, on the heavy workload."""
        shape = self.graph, HEAVY.dim, HEAVY.negatives
        sweeps = {
            model: (4, 16, 64) if model in MATRIX_MODELS else (64, 256, 1024) for model in IN_PYKEEN.values()
        }
        in_pykeen = peers.time_pykeen(*shape, THREADS, sweeps, self.peer_seconds)
        for name, model in IN_PYKEEN.items():
            ours = self._ours(HEAVY, model=name, epochs=2)
            batch, rate = _best(f"PyKEEN {model}", in_pykeen[model])
            yield Row(name, ours, f"PyKEEN {model}, batch {batch}", rate, _share(HEAVY, ours))
            if name in IN_DGLKE:
                model, is_slow = IN_DGLKE[name], IN_DGLKE[name] in MATRIX_MODELS
                triples = round(self.peer_seconds * (8192 if is_slow else 32768))
                time_batch = partial(peers.time_dglke, *shape, 2, THREADS, model=model, epoch_triples=triples)
                sizes = (64, 256, 1024) if is_slow else (128, 512, 2048)
                batch, rate = _best(f"DGL-KE {model}", {size: time_batch(size) for size in sizes})
                yield Row(name, ours, f"DGL-KE {model}, batch {batch}", rate)

    def ranking(self) -> Iterator[Row]:
        """Compare filtered ranking among all entities with PyTorch-BigGraph's, in queries a second.

        Only our time includes finding the triples to filter out.
        """
        rates = peers.time_pbg_ranking(self.graph, HEAVY.dim, THREADS, (100, 250, 1000))
        batch, theirs = _best("PyTorch-BigGraph", rates)
        for settings in (HYPERBOLIC, {"model": "transe"}):
            # The validation loads the kernels.
            whole = {"epochs": 1, "validate_every": 1, "test_triples": None, "threads": THREADS}
            runs = [train_ours(self.graph, HEAVY, **settings, **whole) for _ in range(self.repeats)]
            ours = statistics.median(run["test"]["queries_per_second"] for run in runs)
            share = _of_products(ours * 2 * HEAVY.dim * runs[0]["entities"])
            yield Row(_name(settings), ours, f"PyTorch-BigGraph, batch {batch}", theirs, share)

    def command(self) -> Iterator[Row]:
        """Compare the seconds from TSV files to a model of `WANTED_MRR` with DGL-KE's.

        Our time is with compiled kernels, and includes saving the model and ranking the test split.
        """
        for epochs in EPOCHS_TO_TRY:
            with tempfile.TemporaryDirectory() as scratch:
                model = dist_rte.fit(self.graph, scratch, epochs=epochs, validate_every=0, test_triples=1)
                mrr = model.evaluate(split="valid")["mrr"]
            print(f"validation MRR after {epochs} epochs: {mrr:.3f}", file=sys.stderr)
            if mrr >= WANTED_MRR:
                break
        options = f"--data={self.graph}", f"--epochs={epochs}", "--validate-every=0", f"--threads={THREADS}"
        times = []
        for _ in range(self.repeats):
            with tempfile.TemporaryDirectory() as scratch:
                started = time.perf_counter()
                summary, _ = train_command(Path(scratch) / "run", *options)
                times.append(time.perf_counter() - started)
        seconds, their_mrr = peers.time_dglke_command(self.graph, THREADS)
        name = f"the defaults, {epochs} epochs, test MRR {summary['test']['mrr']:.3f}"
        peer = f"DGL-KE TransE_l2, MRR {their_mrr:.3f} on a quarter of the test split"
        yield Row(name, statistics.median(times), peer, seconds, is_time=True)

    def _ours(self, workload: Workload, **settings: Any) -> float:
        # Our epochs are so short that more are needed for a steady figure.
        settings = {"epochs": 3 * self.epochs, "threads": THREADS} | settings
        return train_ours(self.graph, workload, **settings)["triples_per_second"]


def _name(settings: dict[str, Any]) -> str:
    return ", ".join(settings[key] for key in ("model", "manifold") if key in settings)


def _best(peer: str, rates: dict[int, float]) -> tuple[int, float]:
    """Log a peer's speed at each batch size, and return the best size with its speed."""
    print(
        f"{peer}, by batch size: { {batch: round(rate) for batch, rate in rates.items()} }", file=sys.stderr
    )
    return max(rates.items(), key=lambda item: item[1])


def _medians_in_turn(trainers: dict[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """Return each trainer's median speed. They take turns, so that drift in the machine affects all alike."""
    rates: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(repeats):
        for name, train in trainers.items():
            rates[name].append(train())
            print(f"{name}: {rates[name][-1]:,.0f}", file=sys.stderr)
    return {name: statistics.median(values) for name, values in rates.items()}


def _share(workload: Workload, rate: float) -> str:
    """Return a training speed as a share of the machine's limit on arithmetic (heavy) or memory (light)."""
    if workload == HEAVY:
        return _of_products(rate * scoring_flops(workload.dim, workload.negatives))
    return (
        f"{rate * row_bytes(workload.dim, 2 + workload.negatives) / memory_bandwidth(THREADS):.0%} of memory"
    )


def _of_products(flops: float) -> str:
    return f"{flops / product_flops(THREADS):.0%} of products"


def _print_section(title: str, rows: Iterable[Row]) -> None:
    started = time.perf_counter()
    print(f"### {title}\n")
    header = ["dist-rte", "ours", "against", "theirs", "ratio", "hardware limit"]
    print_table(header, (row.cells() for row in rows))
    print(f"That took {time.perf_counter() - started:.0f} seconds.", file=sys.stderr)


def main(
    graph: Path,
    *,
    sections: Annotated[list[Section] | None, cyclopts.Parameter(consume_multiple=True)] = None,
    epochs: int = 5,
    repeats: int = 3,
    peer_seconds: float = 1,
) -> None:
    """Print a Markdown table for each section, a row at a time.

    Parameters
    ----------
    graph
        A folder of train, valid and test TSV files, plain or gzipped.
    sections
        The tables to print. By default all.
    epochs
        DGL-KE's epochs in the light and heavy sections. The first is not timed.
    repeats
        The number of runs whose median is given. The models section has one, and threads five times as many.
    peer_seconds
        Roughly how long a peer is timed at each batch size in the models section.
    """
    comparison = Comparison(graph, epochs, repeats, peer_seconds)
    flops, bandwidth = product_flops(THREADS) / 1e9, memory_bandwidth(THREADS) / 1e9
    print(f"Limits on {THREADS} threads: {flops:.0f} GFLOP/s of products, {bandwidth:.0f} GB/s of memory\n")
    tables = {
        "light": ("Light: positives a second at D = 32, with 1 negative", comparison.fused(LIGHT)),
        "heavy": ("Heavy: positives a second at D = 128, with 64 negatives", comparison.fused(HEAVY)),
        "threads": (f"Hyperbolic rte on {THREADS} threads: positives a second", comparison.threads()),
        "models": ("The other models: positives a second, heavy", comparison.models()),
        "ranking": ("Full filtered ranking: queries a second at D = 128", comparison.ranking()),
        "command": (f"The whole command, from TSV to MRR {WANTED_MRR}", comparison.command()),
    }
    for section in sections or tables:
        _print_section(*tables[section])


if __name__ == "__main__":
    cyclopts.run(main)
