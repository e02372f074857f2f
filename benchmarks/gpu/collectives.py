"""Check the workers' collectives, with a process for each GPU. With one GPU the group has one member."""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.distributed import FileStore

from dist_rte.parameter_server.group import GROUPS

_SECONDS = 90


def check_collectives(device: str) -> tuple[int, str]:
    """Run all-gather, all-reduce and all-to-all, and return the number of workers and a verdict."""
    size = torch.cuda.device_count() if device == "cuda" else 2
    with tempfile.TemporaryDirectory() as scratch:
        spawn = multiprocessing.get_context("spawn").Process
        workers = [spawn(target=_work, args=(device, Path(scratch), rank, size)) for rank in range(size)]
        for worker in workers:
            worker.start()
        deadline = time.monotonic() + _SECONDS
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
            worker.kill()
        return size, "ok" if len(list(Path(scratch).glob("passed-*"))) == size else "FAILED"


def _work(device: str, folder: Path, rank: int, size: int) -> None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if device == "cuda":  # as Ray does for an actor
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[rank] if visible else str(rank)
    group = GROUPS[device](FileStore(str(folder / "rendezvous"), size), rank, size, "127.0.0.1")
    assert group.all_gather({"rank": rank}) == [{"rank": other} for other in range(size)]
    for dtype in (np.int32, np.int64, np.float32, np.float64):
        assert group.sum(np.array([1, rank], dtype)).tolist() == [size, sum(range(size))]
        for scale in (0, 1, 50_000):
            messages = [_message(rank, other, scale, dtype) for other in range(size)]
            received, _ = group.all_to_all(np.concatenate(messages), [len(rows) for rows in messages])
            assert np.array_equal(
                received, np.concatenate([_message(other, rank, scale, dtype) for other in range(size)])
            )
    (folder / f"passed-{rank}").touch()


def _message(sender: int, receiver: int, scale: int, dtype: type) -> np.ndarray:
    """Return the rows that one rank sends another. Messages differ in length, and some are empty."""
    rows = scale * ((1 + sender + 2 * receiver) % 3)
    return (np.arange(3 * rows).reshape(rows, 3) + 100 * sender + receiver).astype(dtype)
