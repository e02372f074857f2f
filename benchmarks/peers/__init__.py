"""Time DGL-KE, PyTorch-BigGraph, PyKEEN and gensim, in environments of their own.

Install them once with `python -m benchmarks.peers`. They go under `$PEERS`, or else the user's cache folder.
"""

from benchmarks.peers.timing import (
    time_dglke,
    time_dglke_command,
    time_dglke_import,
    time_pbg,
    time_pbg_ranking,
    time_pykeen,
    train_gensim,
)

__all__ = [
    "time_dglke",
    "time_dglke_command",
    "time_dglke_import",
    "time_pbg",
    "time_pbg_ranking",
    "time_pykeen",
    "train_gensim",
]
