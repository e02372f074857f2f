"""The command line of the GPU checks and timings."""

import sys
import tempfile
from pathlib import Path
from typing import Literal

import cyclopts
import torch

from benchmarks.common import print_table, write_tsv_graph
from benchmarks.gpu.agreement import check_model
from benchmarks.gpu.collectives import check_collectives
from benchmarks.gpu.sampling import check_sampler
from benchmarks.gpu.timing import print_speeds
from dist_rte.models import MODELS
from dist_rte.parameter_server.device import Device
from dist_rte.plan import SAMPLERS


def main(
    *,
    device: Literal["cuda", "cpu"] = "cuda",
    entities: int = 200_000,
    triples: int = 2_000_000,
    batches: tuple[int, ...] = (4096, 262_144),
    models: tuple[str, ...] = tuple(MODELS),
    compiled_models: tuple[str, ...] = ("rte-rot",),
) -> None:
    """Print Markdown tables, and fail if any check does.

    Parameters
    ----------
    device
        With cpu, the CPU takes the GPU's paths. That tests them, but its timings say nothing of a GPU.
    entities
        The number of entities in the generated graph that is timed.
    triples
        The number of triples in that graph.
    batches
        Triples in a step. Each trainer is timed at each.
    models
        The models to check.
    compiled_models
        The models to check with a compiled step too, which takes far longer.
    """
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. To test the same paths without one, give --device cpu")
    gpu = Device.named(device) if device == "cuda" else Device("cpu", True, sys.maxsize)
    print(
        f"On {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}, torch {torch.__version__}\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        for folder in (small, large):
            folder.mkdir()
        write_tsv_graph(small, 500, 3000, relations=6, held_out=200)
        cases = [*((name, False) for name in models), *((name, True) for name in compiled_models)]
        by_model = [
            [name + ", compiled" * compiles, *check_model(name, compiles, small, gpu)]
            for name, compiles in cases
        ]
        print_table(
            ["model", "resident: error in rows", "staged: error in rows", "error in mean rank", "verdict"],
            by_model,
        )
        by_sampler = [
            [name, sharing, *check_sampler(name, sharing == "chunk", gpu)]
            for name in SAMPLERS
            for sharing in ("chunk", "none")
        ]
        print_table(["sampler", "sharing", "error in shares", "verdict"], by_sampler)
        workers, verdict = check_collectives(device)
        print(f"Collectives on {device}, among {workers} worker(s): {verdict}\n", flush=True)
        write_tsv_graph(large, entities, triples)
        print_speeds(large, gpu, batches)
    if failures := sum(row[-1] != "ok" for row in [*by_model, *by_sampler, [verdict]]):
        sys.exit(f"{failures} checks failed")


if __name__ == "__main__":
    cyclopts.run(main)
