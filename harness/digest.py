"""Tell whether two runs ended with the same bits."""

import hashlib

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_file


def parameters_digest(run: Run) -> str:
    """Return a SHA-256 of the parameter values in a run's last checkpoint, however many workers wrote it."""
    checkpoint, digest = run.latest_checkpoint(), hashlib.sha256()
    for file in sorted(checkpoint.shards, key=lambda file: (file.block, file.start)):
        digest.update(read_file(run.checkpoints / checkpoint.name, file)["values"].tobytes())
    return digest.hexdigest()
