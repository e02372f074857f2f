"""Tell whether two runs ended with the same bits."""

import hashlib

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_file


def parameters_digest(run: Run) -> str:
    """Of the last checkpoint's values, whichever workers wrote them."""
    checkpoint, digest = run.latest_checkpoint(), hashlib.sha256()
    for file in sorted(checkpoint.shards, key=lambda file: (file.block, file.start)):
        digest.update(read_file(run.checkpoints / checkpoint.name, file)["values"].tobytes())
    return digest.hexdigest()
