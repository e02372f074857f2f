"""Each model's training and ranking on the device, against the same on the CPU."""

import tempfile
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import dist_rte
from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.parameter_server.device import Device
from dist_rte.training.autograd.sampler import DeviceSampler
from dist_rte.training.autograd.step import TorchStep

# Small steps of SGD do not magnify rounding.
_SETTINGS = {
    **{"dim": 16, "negatives": 16, "sampler": "mixed", "optimizer": "sgd", "lr": 0.01, "epochs": 2},
    **{"backend": "torch", "torch_batch": 512, "validate_every": 0, "test_triples": 1, "threads": 1},
}
# As shares of the rows' norm and of the mean rank.
_ROW_TOLERANCE, _RANK_TOLERANCE = 1e-3, 1e-4


@contextmanager
def running_on(device: Device) -> Iterator[None]:
    """Make every run use this device, whatever its settings say, and clear torch's compiled graphs."""
    torch.compiler.reset()
    with mock.patch.object(Device, "named", return_value=device):
        yield


def check_model(name: str, compiles: bool, graph: Path, device: Device) -> list[str]:
    """Compare a model on the device with the CPU, and return table cells of three errors and a verdict.

    The relative errors are in the rows with resident and with staged tables, and in the mean rank. An
    exception becomes a failed verdict, so that the other checks still run.
    """
    try:
        rows, ranks = _errors(name, compiles, graph, device)
    except Exception as error:
        traceback.print_exc()
        return ["", "", "", f"FAILED: {type(error).__name__}"]
    agrees = all(error <= _ROW_TOLERANCE for error in rows) and ranks <= _RANK_TOLERANCE
    return [*(f"{error:.1e}" for error in (*rows, ranks)), "ok" if agrees else "FAILED"]


def _errors(name: str, compiles: bool, graph: Path, device: Device) -> tuple[list[float], float]:
    with tempfile.TemporaryDirectory() as scratch:
        reference = dist_rte.fit(graph, Path(scratch, "cpu"), model=name, **_SETTINGS)
        expected, rank, errors = _entities(reference), reference.evaluate(backend="torch")["mean_rank"], []
        for table_bytes in (device.table_bytes, 0):
            # To compile and to record a graph, the host has to wait.
            strictness = _refusing_to_wait() if device.name == "cuda" and not compiles else nullcontext()
            given = {"model": name, "device": device.name, "torch_compile": compiles, **_SETTINGS}
            with running_on(device._replace(table_bytes=table_bytes)), _drawing_on_the_host(), strictness:
                found = dist_rte.fit(graph, Path(scratch, str(table_bytes)), **given)
            errors.append(float((_entities(found) - expected).norm() / expected.norm()))
        return errors, abs(reference.evaluate(backend="torch", device=device.name)["mean_rank"] / rank - 1)


def _entities(model: Any) -> torch.Tensor:
    return torch.cat(list(model.parameters.entities(np.arange(model.graph.entities)).values()), 1)


def _drawing_on_the_host() -> AbstractContextManager[Any]:
    """Replace the device's sampler with the host's, so that both runs train on the same negatives."""
    return mock.patch.object(
        DeviceSampler, "plan", lambda self, *arguments: HostSampler(self.sampling).plan(*arguments)
    )


def _refusing_to_wait() -> AbstractContextManager[Any]:
    """Let CUDA raise an error if a step synchronises with the host."""
    train, set_mode = TorchStep.train, torch.cuda.set_sync_debug_mode

    def strictly(*arguments: Any) -> torch.Tensor:
        set_mode("error")
        try:
            return train(*arguments)
        finally:
            set_mode("default")

    return mock.patch.object(TorchStep, "train", strictly)
