"""Check the GPU path against the CPU, and time it: `python -m benchmarks.gpu`. It needs no Ray or data."""
