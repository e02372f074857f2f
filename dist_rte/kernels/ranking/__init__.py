"""Kernels for link prediction, whose entry points are in `sweep`."""
