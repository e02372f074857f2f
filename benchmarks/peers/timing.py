"""Run a peer's driver on a graph: a folder of train, valid and test TSV files, plain or gzipped."""

import gzip
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.peers.environments import DGLKE, PBG, Peer

_DRIVERS = Path(__file__).parent / "drivers"
# Both peers spread over processes; thread pools inside those would only fight for the same cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def time_dglke(folder: Path | str, dim: int, negatives: int, epochs: int, threads: int, batch: int) -> float:
    """Positives a second of DGL-KE's TransE on `threads` processes, after the first epoch."""
    return _time_training(DGLKE, "dglke_training.py", folder, dim, negatives, epochs, threads, batch)


def time_pbg(folder: Path | str, dim: int, negatives: int, epochs: int, workers: int, batch: int) -> float:
    """Positives a second of PyTorch-BigGraph's TransE on `workers` processes, after the first epoch."""
    return _time_training(PBG, "pbg_training.py", folder, dim, negatives, epochs, workers, batch)


def time_dglke_import(folder: Path | str) -> float:
    """Triples a second at which DGL-KE turns the names in all three splits into ids."""
    return _run_driver(DGLKE, "dglke_import.py", folder)


def _time_training(
    peer: Peer, driver: str, folder: Path | str, dim: int, negatives: int, epochs: int, cores: int, batch: int
) -> float:
    if epochs < 2:
        raise ValueError("the first epoch is not timed, so at least two are needed")
    return _run_driver(
        peer, driver, folder, dim=dim, negatives=negatives, epochs=epochs, processes=cores, batch=batch
    )


def _run_driver(peer: Peer, driver: str, graph: Path | str, **arguments: int) -> float:
    """A driver runs in a scratch folder that holds the plain splits, and prints its rate last."""
    if not peer.python.exists():
        raise FileNotFoundError(f"{peer.name} is not in {peer.folder}: run `python -m benchmarks.peers`")
    with tempfile.TemporaryDirectory(prefix="dist-rte-peer-") as scratch:
        for split in ("train", "valid", "test"):
            _place_plain(Path(graph) / f"{split}.tsv", Path(scratch))
        finished = subprocess.run(
            [peer.python, _DRIVERS / driver, json.dumps(arguments)],
            cwd=scratch,
            env=os.environ | _ONE_THREAD | {"DGLBACKEND": "pytorch", "DGL_DOWNLOAD_DIR": scratch},
            capture_output=True,
            text=True,
        )
    if finished.returncode != 0:
        raise RuntimeError(f"{peer.name} failed:\n{finished.stderr}")
    return float(finished.stdout.splitlines()[-1])


def _place_plain(split: Path, folder: Path) -> None:
    if split.exists():
        (folder / split.name).symlink_to(split.resolve())
        return
    with gzip.open(f"{split}.gz") as packed, (folder / split.name).open("wb") as plain:
        shutil.copyfileobj(packed, plain)
