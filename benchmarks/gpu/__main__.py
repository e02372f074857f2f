"""The command."""

import sys
import tempfile
from pathlib import Path
from typing import Literal

import cyclopts
import torch

from benchmarks.common import print_table, write_tsv_graph
from benchmarks.gpu.agreement import check_model
from benchmarks.gpu.collectives import check_collectives
from benchmarks.gpu.timing import print_speeds
from dist_rte.models import MODELS
from dist_rte.store.device import Device


def main(
    *,
    device: Literal["cuda", "cpu"] = "cuda",
    entities: int = 200_000,
    triples: int = 2_000_000,
    batches: tuple[int, ...] = (4096, 32_768, 262_144),
    models: tuple[str, ...] = tuple(MODELS),
) -> None:
    """Print Markdown tables, and fail if any check does.

    Parameters
    ----------
    device
        With cpu, the CPU takes the GPU's paths. That tests them, but its timings say nothing of a GPU.
    entities
        Of the generated graph that is timed.
    triples
        Of the same.
    batches
        Triples in a step. Each trainer is timed at each.
    models
        Those to check.
    """
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. To test the same paths without one, give --device cpu")
    apart = Device.named(device) if device == "cuda" else Device("cpu", True, sys.maxsize)
    print(
        f"On {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}, torch {torch.__version__}\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        for folder in (small, large):
            folder.mkdir()
        write_tsv_graph(small, 500, 3000, relations=6, held_out=200)
        verdicts = []

        def check(model: str) -> list[str]:
            verdicts.append((cells := check_model(model, small, apart))[-1])
            return [model, *cells]

        header = [
            "model",
            "resident: error in rows",
            "staged: error in rows",
            "error in mean rank",
            "verdict",
        ]
        print_table(header, map(check, models))
        workers, verdict = check_collectives(device)
        print(f"Collectives on {device}, among {workers} worker(s): {verdict}\n", flush=True)
        write_tsv_graph(large, entities, triples)
        print_speeds(large, apart, batches)
    if failures := sum(outcome != "ok" for outcome in [*verdicts, verdict]):
        sys.exit(f"{failures} checks failed")


if __name__ == "__main__":
    cyclopts.run(main)
