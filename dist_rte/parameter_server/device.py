"""Where torch works, and the tables that may stay there."""

import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Device(NamedTuple):
    """`Device("cpu", True, room)` takes every path that a GPU takes, which is how those are tested."""

    name: str
    is_gpu: bool = False  # it has memory of its own, and the host must not wait for it
    table_bytes: int = 0  # bytes of it that tables may take

    @classmethod
    def named(cls, name: str) -> "Device":
        if name == "cpu":
            return cls(name)
        torch.cuda.empty_cache()  # or what an earlier run in this process has freed would count as taken
        return cls(name, True, torch.cuda.mem_get_info()[0] // 2)

    def receive(self, values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values).to(self.name, copy=self.is_gpu)


def numbers_at_once(device: torch.device | str) -> int:
    """A size for temporaries. On a CPU they should stay in cache, while a GPU wants few, large calls."""
    return torch.get_num_threads() << 19 if str(device) == "cpu" else 1 << 26


class Tables(Mapping[str, Tensor]):
    """Tables in host memory. One that is lent to a device comes home when the host next asks for it."""

    def __init__(self, tables: dict[str, Tensor]) -> None:
        self._at_home, self._on_device = tables, dict[str, Tensor]()
        self._lent, self._lock = set[str](), threading.Lock()

    def __getitem__(self, name: str) -> Tensor:
        with self._lock:
            if name in self._lent:
                self._at_home[name].copy_(self._on_device[name])
                self._lent.remove(name)
        return self._at_home[name]

    def __contains__(self, name: object) -> bool:
        return name in self._at_home

    def __iter__(self) -> Iterator[str]:
        return iter(self._at_home)

    def __len__(self) -> int:
        return len(self._at_home)

    def move_to(self, device: Device, name: str) -> Tensor:
        """Always the same tensor. What `self[name]` gave before is out of date from now on: ask again."""
        if name not in self._on_device:
            self._on_device[name] = device.receive(self._at_home[name])
        elif name not in self._lent:
            self._on_device[name].copy_(self._at_home[name])
        self._lent.add(name)
        return self._on_device[name]

    def current(self, name: str) -> Tensor:
        """The current values, without a journey."""
        return (self._on_device if name in self._lent else self._at_home)[name]
