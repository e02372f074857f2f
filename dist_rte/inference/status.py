"""How far a run has come, and whether its checkpoints are whole."""

from typing import Any

from dist_rte.checkpoint.integrity import verify_stored
from dist_rte.checkpoint.manifest import Checkpoint
from dist_rte.checkpoint.run import Run
from dist_rte.errors import DamagedError


def status(run: Run) -> dict[str, Any]:
    """This reads every shard. Progress is that of the checkpoint which a resumed job would start from."""
    job, entries, latest = run.manifest(), [], None
    epochs = job.parsed_settings().epochs
    for name in run.checkpoint_names():
        checkpoint, damage = None, None
        try:
            checkpoint = run.checkpoint(name)
            checkpoint.require_lineage(job.lineage)
            verify_stored(run.checkpoints / name, checkpoint.shards)
            latest = latest or checkpoint
        except DamagedError as error:
            if name not in run.checkpoint_names():
                continue  # a running job has just deleted it
            damage = str(error)
        entries.append({"name": name, **_facts(checkpoint), "damage": damage, "verified": damage is None})
    progress = latest.progress if latest else None
    result = run.result_of(latest.model_checkpoint) if latest and run.has_finished(progress) else None
    return {
        "finished": result is not None,
        "epochs_done": progress.position.epoch if progress else 0,
        "epochs": epochs,
        "last_epoch": progress.history[-1] if progress and progress.history else None,
        "model_checkpoint": latest and latest.model_checkpoint,
        "test": result and result.test,
        "checkpoints": entries,
    }


def _facts(checkpoint: Checkpoint | None) -> dict[str, Any]:
    return {
        "epoch": checkpoint and checkpoint.progress.position.epoch,
        "written_at": checkpoint and checkpoint.written_at,
        "bytes": checkpoint and sum(file.bytes for file in checkpoint.shards),
    }
