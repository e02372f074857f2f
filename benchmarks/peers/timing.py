"""Run a peer's driver on a graph: a folder of train, valid and test TSV files, plain or gzipped."""

import gzip
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.environments import DGLKE, GENSIM, PBG, PYKEEN, Peer
from dist_rte.hierarchy import Hierarchy

_DRIVERS = Path(__file__).parent / "drivers"
# DGL-KE and PyTorch-BigGraph spread over processes; thread pools inside those would fight for the cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def time_dglke(
    folder: Path | str,
    dim: int,
    negatives: int,
    epochs: int,
    threads: int,
    batch: int,
    model: str = "TransE_l2",
    epoch_triples: int | None = None,
) -> float:
    """Return the positives a second of DGL-KE on `threads` processes, after the first epoch."""
    shape = _training_shape(dim, negatives, epochs, threads, batch)
    return _run_driver(DGLKE, "dglke_training.py", folder, **shape, model=model, epoch_triples=epoch_triples)


def time_dglke_command(folder: Path | str, processes: int) -> tuple[float, float]:
    """Return the seconds from DGL-KE's start to the end of its training, and its test MRR."""
    with _plain_copy(folder) as plain:
        started = time.time()
        ended, mrr = _run_driver(DGLKE, "dglke_command.py", plain, processes=processes)
    return ended - started, mrr


def time_pykeen(
    folder: Path | str,
    dim: int,
    negatives: int,
    threads: int,
    batches: Mapping[str, Sequence[int]],
    seconds: float,
) -> dict[str, dict[int, float]]:
    """Return the positives a second for each of PyKEEN's models at each of its batch sizes."""
    shape = {"dim": dim, "negatives": negatives, "threads": threads}
    rates = _run_driver(PYKEEN, "pykeen_training.py", folder, **shape, batches=batches, seconds=seconds)
    return {model: dict(zip(sizes, rates[model], strict=True)) for model, sizes in batches.items()}


def time_pbg_ranking(folder: Path | str, dim: int, workers: int, batches: Sequence[int]) -> dict[int, float]:
    """Return the queries a second of PyTorch-BigGraph's filtered ranking, by batch size."""
    rates = _run_driver(PBG, "pbg_ranking.py", folder, dim=dim, processes=workers, batches=batches)
    return dict(zip(batches, rates, strict=True))


def time_pbg(folder: Path | str, dim: int, negatives: int, epochs: int, workers: int, batch: int) -> float:
    """Return PyTorch-BigGraph's TransE positives a second on `workers` processes, after the first epoch."""
    shape = _training_shape(dim, negatives, epochs, workers, batch)
    return _run_driver(PBG, "pbg_training.py", folder, **shape)


def time_dglke_import(folder: Path | str) -> float:
    """Return the triples a second at which DGL-KE turns the names in all three splits into ids."""
    return _run_driver(DGLKE, "dglke_import.py", folder)


def _training_shape(dim: int, negatives: int, epochs: int, processes: int, batch: int) -> dict[str, int]:
    if epochs < 2:
        raise ValueError("the first epoch is not timed, so at least two are needed")
    return {"dim": dim, "negatives": negatives, "epochs": epochs, "processes": processes, "batch": batch}


def train_gensim(hierarchy: Hierarchy, dim: int, epochs: int) -> tuple[np.ndarray, float]:
    """Return the points that gensim's PoincareModel learns from a closure, by id, and its CPU seconds."""
    entities = np.arange(hierarchy.entities)
    pairs = np.stack([entities.repeat(hierarchy.ancestor_counts), hierarchy.closure_of(entities)[1]], 1)
    with tempfile.TemporaryDirectory(prefix="dist-rte-peer-") as scratch:
        np.savetxt(Path(scratch, "closure.tsv"), pairs, "%d", "\t")
        seconds = _run_in(scratch, GENSIM, "gensim_poincare.py", dim=dim, epochs=epochs)
        saved = np.load(Path(scratch, "gensim.npz"))
        return saved["points"][saved["names"].astype(int).argsort()], seconds


def _run_driver(peer: Peer, driver: str, graph: Path | str, **arguments: Any) -> Any:
    """Run a driver in a temporary folder with the graph's uncompressed splits, and return its result."""
    with _plain_copy(graph) as scratch:
        return _run_in(scratch, peer, driver, **arguments)


def _run_in(folder: str, peer: Peer, driver: str, **arguments: Any) -> Any:
    """Run a script from `drivers/` in a peer's environment, and return the JSON on its last line."""
    if not peer.python.exists():
        raise FileNotFoundError(f"{peer.name} is not in {peer.folder}: run `python -m benchmarks.peers`")
    homes = dict.fromkeys(("DGL_DOWNLOAD_DIR", "PYSTOW_HOME"), folder)
    finished = subprocess.run(
        [peer.python, _DRIVERS / driver, json.dumps(arguments)],
        cwd=folder,
        env=os.environ | ({} if peer is PYKEEN else _ONE_THREAD) | homes | {"DGLBACKEND": "pytorch"},
        capture_output=True,
        text=True,
    )
    if finished.returncode != 0:
        raise RuntimeError(f"{peer.name} failed:\n{finished.stderr}")
    return json.loads(finished.stdout.splitlines()[-1])


@contextmanager
def _plain_copy(graph: Path | str) -> Iterator[str]:
    """Yield a temporary folder with the graph's splits as uncompressed TSV files."""
    with tempfile.TemporaryDirectory(prefix="dist-rte-peer-") as scratch:
        for split in ("train", "valid", "test"):
            _place_plain(Path(graph) / f"{split}.tsv", Path(scratch))
        yield scratch


def _place_plain(split: Path, folder: Path) -> None:
    if split.exists():
        (folder / split.name).symlink_to(split.resolve())
        return
    with gzip.open(f"{split}.gz") as packed, (folder / split.name).open("wb") as plain:
        shutil.copyfileobj(packed, plain)
