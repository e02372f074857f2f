"""Fused CPU steps and ranking, in numba."""
