"""The device that torch computes on, and parameter tables that can stay on a GPU between rounds."""

import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Device(NamedTuple):
    """A torch device, and how much of its memory the parameter tables may use.

    Tests use `Device("cpu", is_gpu=True)` to take every code path of a GPU on a machine that has none.
    """

    name: str
    is_gpu: bool = False  # if so, it has its own memory, and the host should avoid waiting for it
    table_bytes: int = 0  # how much of its memory the parameter tables may take

    @classmethod
    def named(cls, name: str) -> "Device":
        """Return the device "cpu" or "cuda". Tables may use half of a GPU's free memory."""
        if name == "cpu":
            return cls(name)
        if name != "cuda":
            raise NotImplementedError(f"there is no device {name}")
        torch.cuda.empty_cache()  # Otherwise memory that an earlier run has freed would count as used.
        return cls(name, True, torch.cuda.mem_get_info()[0] // 2)

    def receive(self, values: np.ndarray | Tensor) -> Tensor:
        """Return the values as a tensor on this device. On the CPU it shares their memory."""
        return torch.as_tensor(values).to(self.name, copy=self.is_gpu)


def numbers_at_once(device: torch.device | str) -> int:
    """Return how many elements a temporary tensor should have on this device.

    On a CPU temporaries should stay in cache, while a GPU is fastest with a few large calls.
    """
    return torch.get_num_threads() << 19 if str(device) == "cpu" else 1 << 26


class Tables(Mapping[str, Tensor]):
    """Parameter tables by name, which live in host memory but can be moved to a GPU.

    Indexing always returns the host's tensor, after copying the GPU's values back if they are newer.
    """

    def __init__(self, tables: dict[str, Tensor]) -> None:
        self._on_host, self._on_device = tables, dict[str, Tensor]()
        self._newer_on_device, self._lock = set[str](), threading.Lock()

    def __getitem__(self, name: str) -> Tensor:
        with self._lock:
            if name in self._newer_on_device:
                self._on_host[name].copy_(self._on_device[name])
                self._newer_on_device.remove(name)
        return self._on_host[name]

    def __contains__(self, name: object) -> bool:
        return name in self._on_host

    def __iter__(self) -> Iterator[str]:
        return iter(self._on_host)

    def __len__(self) -> int:
        return len(self._on_host)

    def move_to(self, device: Device, name: str) -> Tensor:
        """Return a table's copy on the device, which from now on holds the current values.

        Each call returns the same tensor. A tensor that `self[name]` returned earlier is out of date until it
        is asked for again.
        """
        if name not in self._on_device:
            self._on_device[name] = device.receive(self._on_host[name])
        elif name not in self._newer_on_device:
            self._on_device[name].copy_(self._on_host[name])
        self._newer_on_device.add(name)
        return self._on_device[name]

    def current(self, name: str) -> Tensor:
        """Return the tensor that has a table's current values, without copying it between devices."""
        return (self._on_device if name in self._newer_on_device else self._on_host)[name]
