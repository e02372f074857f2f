"""Pure functions that update a run's progress: each epoch's metrics, the best epoch, and early stopping."""

import math
from typing import Any

from dist_rte.checkpoint.manifest import (
    SCHEDULE_VERSION,
    BestValidation,
    Checkpoint,
    FinishedModel,
    Position,
    Progress,
)
from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.training.loop.rounds import PHASES

# An epoch within this much of the best validation accuracy becomes the best. Accuracy levels off long before
# ranks do, and chance should not then pick an early epoch.
ACCURACY_NOISE = 0.005


def continued(progress: Progress, settings: Settings) -> Progress:
    """Return stored progress adapted to this job's settings, or refuse fewer epochs than have begun.

    A run that is given more epochs starts counting towards early stopping again. With validation turned off,
    an unfinished run forgets its best epoch.
    """
    begun = progress.position.epoch + (progress.position.schedule is not None)
    if settings.epochs < begun:
        raise InputError(f"the run has reached epoch {begun}, so epochs cannot be {settings.epochs}")
    changes: dict[str, Any] = {"planned_epochs": settings.epochs}
    if settings.epochs > progress.planned_epochs:
        changes |= {"stopped_early": False, "validations_since_best": 0}
    schedule = progress.position.schedule
    if schedule and schedule.schedule_version != SCHEDULE_VERSION:
        # Another release ordered the epoch's triples differently, so start it again and miss none.
        changes |= {"position": Position(epoch=progress.position.epoch), "epoch_totals": {}}
    progress = progress.model_copy(update=changes)
    return (
        progress
        if settings.validate_every != 0 or progress.finished
        else progress.model_copy(update={"best": None})
    )


def resumed_from(checkpoint: Checkpoint, settings: Settings) -> Progress:
    """Return the progress with which to continue from a checkpoint.

    If a finished run is given more epochs, its model is recorded, and stays the run's model until the longer
    run validates better or finishes.
    """
    stored = checkpoint.progress
    progress = continued(stored, settings)
    if progress.finished or not stored.finished:
        return progress
    model = FinishedModel(
        checkpoint=checkpoint.model_checkpoint, epoch=(stored.chosen_model or stored.position).epoch
    )
    return progress.model_copy(update={"finished_model": model})


def with_finished_model_as_best(progress: Progress, name: str, value: float) -> Progress:
    """Return the progress with this validation figure recorded for the model that the run had finished with.

    That model becomes the best so far, which the epochs of the extended run must beat.
    """
    model = progress.finished_model
    assert model is not None
    history = [each | {name: value} if each["epoch"] == model.epoch else each for each in progress.history]
    best = BestValidation(checkpoint=model.checkpoint, epoch=model.epoch, value=value)
    return progress.model_copy(update={"history": history, "best": best})


def after_round(progress: Progress, position: Position, sums: dict[str, float], attempt: int) -> Progress:
    """Return the progress after a round that ended at `position`. The end of an epoch adds its metrics.

    `sums` has the round's loss, triples and bytes summed over the workers, and its times averaged over them.
    """
    totals = {name: progress.epoch_totals.get(name, 0) + value for name, value in sums.items()}
    if position.epoch == progress.position.epoch:
        return progress.model_copy(update={"position": position, "epoch_totals": totals})
    metrics = {
        "epoch": position.epoch,
        "attempt": attempt,
        "loss": totals["loss"] / totals["triples"],
        "triples": round(totals["triples"]),
        "seconds": round(totals["seconds"], 6),
        **{f"{phase}_seconds": round(totals[phase], 6) for phase in PHASES},
        "bytes_moved": round(totals["bytes_moved"]),
    }
    progress = progress.model_copy(
        update={"position": position, "epoch_totals": {}, "history": [*progress.history, metrics]}
    )
    return _replacing_finished_model(progress) if progress.finished else progress


def after_validation(progress: Progress, name: str, value: float, checkpoint: str, patience: int) -> Progress:
    """Return the progress after the last epoch scored `value` on the validation metric `name`.

    If that makes it the best epoch, the caller must save it as `checkpoint`. After `patience` validations
    without a gain, the run is marked as stopped early.
    """
    history = [*progress.history[:-1], progress.history[-1] | {name: value}]
    sign = -1 if name.endswith("mean_rank") else 1
    record = max((sign * epoch[name] for epoch in progress.history if name in epoch), default=-math.inf)
    noise = ACCURACY_NOISE if name == "valid_accuracy" else 0
    # The history may hold a higher figure, of a model that was dropped when validation was turned off.
    gain = sign * value - min(record, sign * progress.best.value + noise) if progress.best else math.inf
    waited = 0 if gain > 0 else progress.validations_since_best + 1
    stop = 0 < patience <= waited and not progress.finished
    changes: dict[str, Any] = {"history": history, "validations_since_best": waited, "stopped_early": stop}
    if gain > (0 if isinstance(progress.chosen_model, FinishedModel) else -noise):
        changes["best"] = BestValidation(checkpoint=checkpoint, epoch=progress.position.epoch, value=value)
        progress = _replacing_finished_model(progress)
    return progress.model_copy(update=changes)


def _replacing_finished_model(progress: Progress) -> Progress:
    """Return the progress with the model from before the run was extended, if any, marked as replaced."""
    model = progress.finished_model
    replaced = model and model.model_copy(update={"replaced": True})
    return progress.model_copy(update={"finished_model": replaced})


def triples_per_second(history: list[dict[str, Any]]) -> float:
    """Return the training speed of the latest attempt in a run's per-epoch metrics.

    Its first epoch includes warming up, so it is left out unless it is the only one.
    """
    epochs = [metrics for metrics in history if metrics["attempt"] == history[-1]["attempt"]]
    epochs = epochs[1:] or epochs
    return float(
        sum(metrics["triples"] for metrics in epochs) / sum(metrics["seconds"] for metrics in epochs)
    )
