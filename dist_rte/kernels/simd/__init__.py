"""Explicit SIMD for numba: a register type (`lanes`), pointers (`memory`), and transposed rows (`tiles`)."""
