"""Time DGL-KE and PyTorch-BigGraph, each in an environment of its own.

Install them once with `python -m benchmarks.peers`. They go under `$PEERS`, or else the user's cache folder.
"""

from benchmarks.peers.timing import time_dglke, time_dglke_import, time_pbg

__all__ = ["time_dglke", "time_dglke_import", "time_pbg"]
