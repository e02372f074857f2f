"""How well a sample of a tenth keeps a graph's degrees and relations, beside triples drawn at random.

python -m benchmarks.sample_quality fb15k-237 wn18rr fb13
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np

from benchmarks.common import print_table
from dist_rte.jobs.preparation import prepare_data
from dist_rte.settings import Settings
from dist_rte.tuning.sample import sample_triples


def measure(data: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        graph = prepare_data(data, folder, Settings())
        whole, sample = (sample_triples(graph, graph.triples // part, seed=0) for part in (1, 10))
    drawn = np.random.default_rng(0).choice(whole, len(sample), replace=False)
    degrees = (2 * len(triples) / len(np.unique(triples[:, ::2])) for triples in (whole, sample, drawn))
    shares = [np.bincount(triples[:, 1]) / len(triples) for triples in (whole, sample)]
    return [Path(data).name, *(f"{degree:.1f}" for degree in degrees), f"{np.minimum(*shares).sum():.0%}"]


def main(*graphs: str) -> None:
    """Print a row for each graph, which may be anything that `--data` takes."""
    header = ["graph", "mean degree", "in the sample", "in random triples", "overlap of relations' shares"]
    print_table(header, map(measure, graphs))


if __name__ == "__main__":
    cyclopts.run(main)
