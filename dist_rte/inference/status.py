"""How far a run has come, and whether its checkpoints are whole."""

from typing import Any

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.shards import read_file
from dist_rte.errors import DamagedError


def status(run: Run) -> dict[str, Any]:
    """This reads every shard. Progress is that of the checkpoint which a resumed job would start from."""
    epochs, names = run.settings().epochs, run.checkpoint_names()
    checkpoints, progress, model = [], None, None
    for name in names:
        entry: dict[str, Any] = {
            "name": name,
            "epoch": None,
            "written_at": None,
            "bytes": None,
            "damage": None,
        }
        try:
            checkpoint = run.checkpoint(name)
            size = sum(file.bytes for file in checkpoint.shards)
            entry |= {
                "epoch": checkpoint.progress.position.epoch,
                "written_at": checkpoint.written_at,
                "bytes": size,
            }
            for file in checkpoint.shards:
                read_file(run.checkpoints / name, file)
            progress, model = progress or checkpoint.progress, model or checkpoint.model_checkpoint
        except DamagedError as error:
            if name not in run.checkpoint_names():
                continue  # a running job has just deleted it
            entry["damage"] = str(error)
        checkpoints.append(entry | {"verified": entry["damage"] is None})
    result = run.result()
    is_finished = bool(
        progress
        and progress.finished
        and progress.planned_epochs >= epochs
        and result
        and result.checkpoint == model
    )
    return {
        "finished": is_finished,
        "epochs_done": progress.position.epoch if progress else 0,
        "epochs": epochs,
        "last_epoch": progress.history[-1] if progress and progress.history else None,
        "model_checkpoint": model,
        "test": result.test if result and is_finished else None,
        "checkpoints": checkpoints,
    }
