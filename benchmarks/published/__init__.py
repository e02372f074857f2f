"""Our figures beside the published ones.

    python -m benchmarks.published FOLDER_OF_GRAPHS --out runs/published

Stop it at any time. The same command goes on from where it was, since each experiment is a run in `--out`.
"""
