"""Kernels that draw a round's plan on the host, and list the entities that it touches."""
