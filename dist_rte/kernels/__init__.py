"""The numba kernels that sample, train and rank on a CPU.

- `jit` compiles and caches every kernel, and `hashing` has their random numbers.
- `simd` is the vector type that kernels compute with, and moves table rows in and out of it.
- `transforms` and `metrics` are the parts from which a model declares its kernels, and `fused` joins them.
- `sampling` draws a round's plan, `training` trains it, and `ranking` ranks candidates.
"""
