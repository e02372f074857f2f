"""How far a run has come, whether its files are whole, and whether its model can be used."""

import zlib
from contextlib import suppress
from typing import Any

from dist_rte.checkpoint.manifest import Checkpoint, RunManifest
from dist_rte.checkpoint.run import FILES_AT_ONCE, Run, verify_stored
from dist_rte.data.manifest import StoredFile, read_manifest
from dist_rte.errors import DamagedError, InputError


def status(run: Run) -> dict[str, Any]:
    """Return the report of `dist-rte status`, after reading every shard and every file of the data.

    The progress is that of the checkpoint which a resumed job would start from.
    """
    job, entries, latest = run.manifest(), [], None
    epochs = job.parsed_settings().epochs
    for name in run.checkpoint_names():
        checkpoint, damage = None, None
        try:
            checkpoint = run.checkpoint(name)
            checkpoint.require_run_id(job.run_id)
            verify_stored(run.checkpoints / name, checkpoint.shards)
            latest = latest or checkpoint
        except DamagedError as error:
            if name not in run.checkpoint_names():
                continue  # a running job has just deleted it
            damage = str(error)
        entries.append({"name": name, **_facts(checkpoint), "damage": damage, "verified": damage is None})
    progress = latest.progress if latest else None
    result = run.result_of(latest.model_checkpoint) if latest and run.has_finished(progress) else None
    verified = {entry["name"] for entry in entries if entry["verified"]}
    problems = list(filter(None, [_model_problem(run, verified), _data_problem(run, job)]))
    return {
        "usable": not problems,
        "problem": "; ".join(problems) or None,
        "finished": result is not None,
        "epochs_done": progress.position.epoch if progress else 0,
        "epochs": epochs,
        "release": job.release,
        "last_epoch": progress.history[-1] if progress and progress.history else None,
        "model_checkpoint": latest and latest.model_checkpoint,
        "test": result and result.test,
        "checkpoints": entries,
    }


def _facts(checkpoint: Checkpoint | None) -> dict[str, Any]:
    """Return a checkpoint's epoch, time, release and size, each of them None if it could not be read."""
    return {
        "epoch": checkpoint and checkpoint.progress.position.epoch,
        "written_at": checkpoint and checkpoint.written_at,
        "release": checkpoint and checkpoint.job.release,
        "bytes": checkpoint and sum(file.bytes for file in checkpoint.shards),
    }


def _model_problem(run: Run, verified: set[str]) -> str | None:
    """Return what is wrong with the checkpoint that queries would read, or None if it is usable."""
    result, names = run.result(), run.checkpoint_names()
    if result and result.checkpoint > max(names, default=""):
        return f"checkpoint {result.checkpoint}, which held the trained model, is missing"
    try:
        name = run.latest_checkpoint().model_checkpoint
    except (DamagedError, InputError) as error:
        return str(error)
    try:
        if name not in verified:
            verify_stored(run.checkpoints / name, run.checkpoint(name).shards)
    except DamagedError as error:
        was_replaced_by_a_running_job = run.latest_checkpoint().model_checkpoint != name
        return None if was_replaced_by_a_running_job else str(error)
    return None


def _data_problem(run: Run, job: RunManifest) -> str | None:
    """Return what is wrong with the run's prepared graph, or None if all its files are intact."""
    if job.data_fingerprint is None:
        return "its data has not been prepared yet"
    try:
        manifest = read_manifest(run.data)
    except DamagedError as error:
        return str(error)
    if manifest is None:
        return f"its prepared graph is missing from {run.data}"
    if manifest.fingerprint != job.data_fingerprint:
        return f"{run.data} is not the run's own data"
    folder = run.data / manifest.folder

    def problem_of(file: StoredFile) -> str | None:
        with suppress(FileNotFoundError):
            if zlib.crc32((folder / file.name).read()) == file.crc32:
                return None
        return f"{folder / file.name} is missing or damaged"

    return next(filter(None, FILES_AT_ONCE.map(problem_of, manifest.files())), None)
