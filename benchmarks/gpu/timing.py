"""Time both workloads on the device, beside a plain torch trainer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pyarrow import csv

from benchmarks.common import print_table
from benchmarks.gpu.agreement import running_on
from benchmarks.gpu.plain import CHUNK_SIZE, time_plain
from benchmarks.limits import memory_bandwidth, row_bytes
from benchmarks.workloads import HEAVY, LIGHT, Workload, train_ours
from dist_rte.parameter_server.device import Device

EPOCHS = 3
_MODELS = {"transe": {"model": "transe"}, "rte, hyperbolic": {"model": "rte", "manifold": "hyperbolic"}}
OURS = _MODELS | {f"{name}, compiled": given | {"torch_compile": True} for name, given in _MODELS.items()}


def print_speeds(graph: Path, device: Device, batches: tuple[int, ...]) -> None:
    bandwidth = memory_bandwidth(torch.get_num_threads(), device.name)
    print(f"Millions of positives a second, by batch. Memory moves {bandwidth / 1e9:.0f} GB/s.\n")
    header = [
        "workload",
        "trainer",
        *map(str, batches),
        "best × plain's best",
        "share of bandwidth",
    ]
    triples = device.receive(_train_triples(graph)).long()

    def ours(workload: Workload, **settings: Any) -> float:
        common = {"device": device.name, "backend": "torch", "sharing": "chunk", "epochs": EPOCHS}
        with running_on(device):
            return float(train_ours(graph, workload, **common, **settings)["triples_per_second"])

    def rows(workload: Workload) -> Iterator[list[str]]:
        plain = [time_plain(triples, workload, batch, EPOCHS) for batch in batches]
        least_bytes = row_bytes(workload.dim, 2 + workload.negatives / CHUNK_SIZE)

        def cells(name: str, rates: list[float]) -> list[str]:
            ratio, share = max(rates) / max(plain), max(rates) * least_bytes / bandwidth
            return [
                workload.name,
                name,
                *(f"{rate / 1e6:.2f}" for rate in rates),
                f"{ratio:.2f}",
                f"{share:.1%}",
            ]

        yield cells("plain TransE", plain)
        for name, settings in OURS.items():
            yield cells(name, [ours(workload, torch_batch=size, **settings) for size in batches])

    print_table(header, (row for workload in (LIGHT, HEAVY) for row in rows(workload)))


def _train_triples(graph: Path) -> np.ndarray:
    options = csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(delimiter="\t")
    heads, relations, tails = csv.read_csv(graph / "train.tsv", *options).columns
    ends = np.split(_numbered(pa.chunked_array(heads.chunks + tails.chunks)), 2)
    return np.stack([ends[0], _numbered(relations), ends[1]], 1)


def _numbered(names: pa.ChunkedArray) -> np.ndarray:
    return names.combine_chunks().dictionary_encode().indices.to_numpy()
